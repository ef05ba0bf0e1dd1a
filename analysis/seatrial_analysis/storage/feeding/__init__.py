"""Judges training that is fed from storage."""
