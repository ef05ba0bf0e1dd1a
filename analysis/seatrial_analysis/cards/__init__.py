"""Judges single cards and nodes: their speed, answers, memory and endurance, and the likely cause."""
