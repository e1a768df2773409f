"""Stand-ins, for faults and for GPUs that the test machine lacks."""
