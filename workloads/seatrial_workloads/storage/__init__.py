"""Workloads that load a file system or an object store."""
