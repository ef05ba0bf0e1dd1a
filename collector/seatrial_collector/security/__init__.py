"""Who may talk to the collector, and how they know that it is the collector."""
