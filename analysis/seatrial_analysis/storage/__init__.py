"""Judges a storage stage."""
