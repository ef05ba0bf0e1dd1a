"""Every health probe."""

from seatrial_agent.health.probe import Probe

PROBES: tuple[type[Probe], ...] = ()
