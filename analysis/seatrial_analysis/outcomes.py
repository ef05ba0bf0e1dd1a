"""How one worker's part in a task ended."""

from dataclasses import dataclass, field
from enum import StrEnum

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.findings import Kind
from seatrial_analysis.readings import DEFECT


class Scope(StrEnum):
    """What a workload measures, and so what the unit of its stage is."""

    DEVICE = "device"
    NODE = "node"
    CLUSTER = "cluster"  # one job over many nodes


class Ending(StrEnum):
    FINISHED = "finished"
    # Held against the hardware.
    CRASHED = "crashed"
    HUNG = "hung"
    DEVICE_ERROR = "device_error"
    # Plainly not the hardware's doing.
    SETUP = "setup"  # a missing library, torch without CUDA, too little memory, a software error
    UNSUPPORTED = "unsupported"
    BUSY = "busy"
    UNREACHABLE = "unreachable"  # it could not join the other nodes of its job
    PEER_FAILED = "peer_failed"  # another rank of the same job failed first
    INTERRUPTED = "interrupted"  # the agent restarted, or its lease lapsed
    OFFLINE = "offline"
    STOPPED = "stopped"


# Figures that the agent adds to an outcome: from the card's energy counter, and the worker's last pulse.
MEAN_POWER_W = "mean_power_w"
POSITION, COMPUTING, PULSE_AGE_S = "position", "computing", "pulse_age_s"
# A detail that the agent adds: the worker raised an exception, and did not just die.
RAISED = "raised"

HARDWARE_ENDINGS = frozenset({Ending.CRASHED, Ending.HUNG, Ending.DEVICE_ERROR})


@dataclass(frozen=True, slots=True)
class Outcome:
    rank: int
    ending: Ending
    message: str = ""
    log: str = ""  # the end of the worker's output, kept when it did not finish
    details: dict[str, str] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    conditions: Conditions | None = None


def defect_of(outcome: Outcome) -> Kind | None:
    """The kind of wrong result that ended it, if one did."""
    named = outcome.details.get(DEFECT) if outcome.ending is Ending.DEVICE_ERROR else None
    return Kind(named) if named in (Kind.CORRUPT, Kind.MEMORY) else None
