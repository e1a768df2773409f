"""Observed state and the time in; writes, status and the next wake-up out. Pure."""
