"""From job history, traces and telemetry to the profile of a workload."""
