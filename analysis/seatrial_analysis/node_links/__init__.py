"""Judges the links inside a node."""
