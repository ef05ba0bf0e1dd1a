"""Version 1 of the protocol. `make proto` generates the Python files."""
