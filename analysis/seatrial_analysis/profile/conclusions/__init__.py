"""What follows from a profile's inputs (see docs/profile-conclusions.md)."""
