"""A scheduler's history, from sacct's output or from tables."""
