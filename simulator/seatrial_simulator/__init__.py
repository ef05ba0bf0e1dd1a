"""Pretend hardware, with injectable faults, under the real agent code."""
