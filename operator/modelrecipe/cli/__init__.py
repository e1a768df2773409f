"""The modelrecipe command."""
