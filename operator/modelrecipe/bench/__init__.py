"""Benchmarks: variants, loads, evidence, the search, the verdict and the report. Pure."""
