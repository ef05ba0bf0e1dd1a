"""What a profile's inputs show (see docs/profile-figures.md)."""
