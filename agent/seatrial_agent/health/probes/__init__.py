"""One health check a file."""
