"""A job's typical step, from its ranks' profiler traces."""
