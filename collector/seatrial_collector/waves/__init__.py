"""Which tasks come next in a run."""
