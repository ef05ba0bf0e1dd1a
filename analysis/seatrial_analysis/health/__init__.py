"""Judges the fleet's health between runs."""
