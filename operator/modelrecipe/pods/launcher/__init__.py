"""Starts an engine and proves it. Standard library only: it runs in the engine's image."""
