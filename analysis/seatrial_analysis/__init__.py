"""Pure functions: evidence in, findings out. No I/O and no clock."""
