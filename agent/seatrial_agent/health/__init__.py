"""The node's passive health checks: `watch` runs the probes that `catalogue` lists."""
