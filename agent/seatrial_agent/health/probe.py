"""What a health probe is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from seatrial_agent.hardware import DriverState
from seatrial_agent.health.log_source import LogRecord
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.findings import Finding, Note
from seatrial_analysis.health.records import LogEvent, Port
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.telemetry import Frame, Traffic

# Findings and notes have this subject, but for a port's. A card's finding carries its UUID or address.
THIS_NODE = ""
_BOOT_S = 300.0  # for drivers to load, links to train and their managers to start


@dataclass(slots=True)
class Memory:
    """A probe's own, in JSON's types. It outlives the agent, and each `seatrial check`."""

    of_boot: dict[str, Any] = field(default_factory=dict)  # emptied by a reboot
    lasting: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Look:
    now_s: float  # on the monotonic clock, which all processes of one boot share
    wall_s: float
    root: Path  # of sys, proc and dev
    inventory: Inventory
    frames: Sequence[Frame] = ()  # the last two or three, oldest first; none while the driver is silent
    cards: Mapping[str, CardVitals] = field(default_factory=dict)  # by UUID, of those that answered
    log: Sequence[LogRecord] = ()  # new since the last look; only for probes that do not block
    log_error: str | None = None  # why the kernel log cannot be read
    driver: DriverState = field(default_factory=DriverState)

    @property
    def is_booting(self) -> bool:
        return self.now_s < _BOOT_S


@dataclass(slots=True)
class Sight:
    """All that holds now, in place of the probe's last sight. Only `events` are news.

    A finding is known by its subject, card, kind and part. It travels whenever its words change,
    so they hold no age and no reading that wavers.
    """

    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    traffic: list[Traffic] = field(default_factory=list)
    events: list[LogEvent] = field(default_factory=list)


class Probe(ABC):
    name: ClassVar[str]  # as a user reads it: "kernel log"
    # It may hang, so it runs in a thread of its own, and is reported as unchecked once it is overdue.
    blocks: ClassVar[bool] = False
    period_s: ClassVar[float] = 0.0  # by default, every look
    patience_s: ClassVar[float] = 10.0
    lists_ports: ClassVar[bool] = False
    # Too slow for `seatrial check`, which leaves it out and says so.
    slow: ClassVar[bool] = False

    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    @abstractmethod
    def look(self, look: Look) -> Sight:
        """Faulty is for a hardware fault that holds now: it drains the node."""
