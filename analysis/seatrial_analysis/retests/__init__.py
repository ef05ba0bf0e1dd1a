"""What a retest takes, and what it makes of the earlier findings."""
