"""The terminal dashboard. It is handed a client, and draws what the collector computed."""
