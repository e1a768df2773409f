"""Benchmarks: `make bench`. docs/performance.md holds their figures."""
