"""The GPU table and the memory arithmetic."""
