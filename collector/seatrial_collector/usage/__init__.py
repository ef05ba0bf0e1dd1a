"""Sums up stored telemetry, for a profile."""
