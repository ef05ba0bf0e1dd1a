"""Benchmarks. The catalogue and the worker protocol load without torch."""
