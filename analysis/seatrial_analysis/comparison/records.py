"""A run with all that is needed to compare it with another: its results, and what they were measured on."""

from dataclasses import dataclass, field

from seatrial_analysis.inventory import DeviceKind, Inventory
from seatrial_analysis.results import Judgement, RunSummary


@dataclass(frozen=True, slots=True)
class RecordedNode:
    name: str
    inventory: Inventory | None = None  # None: it was absent


@dataclass(frozen=True, slots=True)
class GroupSetup:
    title: str
    hardware: str
    device_kind: DeviceKind
    settings: dict[str, str] = field(default_factory=dict)  # resolved
    tasks: tuple[int, ...] = ()  # in a model stage


@dataclass(frozen=True, slots=True)
class StageSetup:
    name: str
    workload: str
    options: dict[str, str] = field(default_factory=dict)  # the plan's, beside the workload's parameters
    groups: tuple[GroupSetup, ...] = ()
    # By subject: how far its median might stray by chance, as a share of it.
    noise: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RunRecord:
    run: RunSummary
    judgement: Judgement
    nodes: tuple[RecordedNode, ...] = ()
    stages: tuple[StageSetup, ...] = ()
    network: dict[str, str] = field(default_factory=dict)  # the plan's interface and NCCL variables
