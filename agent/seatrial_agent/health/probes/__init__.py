"""Health probes, one a file. Each is a check that judges; the readers are in `seatrial_agent.probes`."""
