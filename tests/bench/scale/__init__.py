"""1,000 recipes against the real API server, beside two other writers of the same objects."""
