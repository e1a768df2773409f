"""Repository facts from Hugging Face."""
