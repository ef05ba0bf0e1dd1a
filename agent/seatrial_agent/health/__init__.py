"""The node's passive health checks: `watch` runs the health probes that `catalogue` lists."""
