"""Judges the links between nodes."""
