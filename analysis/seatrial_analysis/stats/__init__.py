"""Statistics that know nothing of hardware."""
