"""The fleet's health between runs: its findings, and where they are sent."""
