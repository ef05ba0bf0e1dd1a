"""All that a verdict rests on. The collector reads it from its store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.findings import Finding, Kind, Note
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.links.evidence import LinksEvidence
from seatrial_analysis.models.evidence import JobsEvidence, Values
from seatrial_analysis.outcomes import Ending, Outcome, Scope
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage.evidence import StorageEvidence


@dataclass(frozen=True, slots=True)
class NodeRecord:
    """A node as it was when the run began."""

    name: str
    inventory: Inventory | None = None  # None: absent
    absence: str = ""
    # Cards that it once registered and no other has replaced.
    former_devices: tuple[Device, ...] = ()
    declared_by: str | None = None
    declared_model: str | None = None
    declared_gpus: int | None = None
    switches: tuple[str, ...] = ()  # its own, and then those above that


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at measuring a unit."""

    ending: Ending
    values: Values = field(default_factory=lambda: np.empty(0, np.float32))
    message: str = ""
    task: int | None = None
    conditions: tuple[tuple[str, Conditions], ...] = ()  # by device label
    raised: bool = False  # the worker raised an exception, and did not just die
    outcomes: tuple[tuple[str, Outcome], ...] = ()  # by device label, in the order of their ranks
    defect: Kind | None = None  # it found its own results wrong


@dataclass(frozen=True, slots=True)
class Unit:
    node: str
    device: Device | None  # None where the unit is the node
    attempts: Sequence[Attempt]
    retests: Sequence[Attempt] = ()

    @property
    def subject(self) -> str:
        return f"{self.node}/{self.device.label}" if self.device else self.node


@dataclass(frozen=True, slots=True)
class Group:
    """Like with like: the same hardware under the same settings."""

    title: str
    hardware: str
    device_kind: DeviceKind
    floor: float | None
    floor_source: str
    units: Sequence[Unit]
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class StageEvidence:
    name: str
    scope: Scope
    unit: str
    begun: bool = True
    groups: Sequence[Group] = ()
    refused: Sequence[Unit] = ()  # their hardware cannot run the workload
    left_out: Sequence[Note] = ()  # for faults found before
    unselected_nodes: Sequence[str] = ()  # the plan asked for fewer nodes
    jobs: JobsEvidence | None = None  # of a model stage, in place of groups
    notes: Sequence[Note] = ()
    idle_nodes: Sequence[str] = ()  # that none of its jobs took
    workload: str = ""
    needless: bool = False  # there is nothing of the kind to test, such as links on a lone device
    links: LinksEvidence | None = None  # of a link stage, in place of groups
    storage: StorageEvidence | None = None  # of a storage stage, likewise


@dataclass(frozen=True, slots=True)
class Retest:
    """What a run that follows up another has to settle."""

    run: int
    findings: tuple[Finding, ...]
    nodes_by_stage: dict[str, list[str]]  # with the good peers


@dataclass(frozen=True, slots=True)
class RunEvidence:
    rule: Rule
    nodes: Mapping[str, NodeRecord]
    stages: Sequence[StageEvidence]
    stopped: bool = False
    in_progress: bool = False
    simulated: bool = False
    notes: Sequence[Note] = ()
    health: Sequence[Finding] = ()  # that held on its nodes while it ran
    retest: Retest | None = None


def first_finished(attempts: Sequence[Attempt]) -> Attempt | None:
    for attempt in attempts:
        if attempt.ending is Ending.FINISHED and len(attempt.values):
            return attempt
    return None
