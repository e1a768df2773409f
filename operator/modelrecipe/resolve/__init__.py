"""A recipe and facts in, settings or findings out: the preflight. Pure."""
