"""Readers of a node's hardware. They judge nothing: the health probes in `health/probes/` do."""
