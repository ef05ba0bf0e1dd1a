"""Judges a model stage, whose tasks are training jobs over many nodes."""
