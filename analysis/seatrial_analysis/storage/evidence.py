"""The evidence of a storage stage, whose waves are trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from seatrial_analysis.findings import Remarks
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Outcome
from seatrial_analysis.results import GroupResult
from seatrial_analysis.storage.results import StorageResult, StorageTrial

if TYPE_CHECKING:  # the workloads' catalogue loads without numpy
    from seatrial_analysis.models.evidence import Values

READ, CHECKPOINT, TRAIN = "storage-read", "checkpoint", "storage-train"  # the workloads
DEFAULT_TOLERANCE = 0.03


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    location: str  # a folder, or s3://BUCKET/PREFIX
    storage_nodes: int | None = None
    local: bool = False  # each node has its own

    @property
    def is_bucket(self) -> bool:
        return self.location.startswith("s3://")


@dataclass(frozen=True, slots=True)
class StorageSetup:
    """What the plan asks of the stage, and the nodes that it has."""

    workload: str
    targets: Sequence[Target]
    ranks_by_node: Mapping[str, int]  # the most that each can play, in the order in which they are added
    hardware: str
    device_kind: DeviceKind
    settings: Mapping[str, Any]  # as the workload resolved them, before a trial's own
    reference: Target | None = None
    gpus: Sequence[int] = ()  # the plan's counts; by default they double
    tolerance: float = DEFAULT_TOLERANCE
    needed_gpus: int | None = None
    minimum_gb_s: float | None = None  # of all nodes together


@dataclass(frozen=True, slots=True)
class Client:
    """One worker in a trial: it plays all its node's ranks, but for real training, where each has one."""

    node: str
    device: Device
    ranks: int
    task: int
    outcome: Outcome
    values: "Values"  # of its iterations, in order: GB/s or images a second. Zero is a stall
    seconds: "Values"


@dataclass(frozen=True, slots=True)
class Tried:
    """A trial that has ended."""

    trial: StorageTrial
    clients: Sequence[Client]
    together: bool = True  # else some nodes were late, and measured after the rest had begun


@dataclass(frozen=True, slots=True)
class StorageEvidence:
    setup: StorageSetup
    tried: Sequence[Tried] = ()


@dataclass(slots=True)
class TargetJudgement:
    """What a workload's judge makes of one target."""

    result: StorageResult
    remarks: Remarks = field(default_factory=Remarks)
    groups: list[GroupResult] = field(default_factory=list)  # each node's own figure
    trials: list[StorageTrial] = field(
        default_factory=list
    )  # still to run if nothing more is found, next first
