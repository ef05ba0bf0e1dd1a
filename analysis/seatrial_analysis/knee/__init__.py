"""The most GPUs that a storage target feeds, from a run or from a user's table."""
