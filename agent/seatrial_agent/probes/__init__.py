"""Readers of a node's hardware, one a file."""
