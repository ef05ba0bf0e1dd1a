"""The daemon that schedules runs, stores their evidence and judges it."""
