"""A cluster of plain processes, with no root and no Docker. docs/testing.md describes it."""
