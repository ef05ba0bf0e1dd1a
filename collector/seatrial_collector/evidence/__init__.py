"""Reads the store into the evidence that analysis judges."""
