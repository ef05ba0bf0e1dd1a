"""What the collector tells its clients about nodes and runs. Times are Unix seconds."""

from dataclasses import dataclass, field
from enum import StrEnum

from seatrial_analysis.findings import Finding, Note, State, Verdict
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.links.results import LinkMatrix, Pairing, SweepPoint
from seatrial_analysis.models.results import ModelResult
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.storage.results import StorageResult, StorageTrial
from seatrial_analysis.telemetry import Frame


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    STOPPING = "stopping"
    COMPLETED = "completed"
    STOPPED = "stopped"

    @property
    def ended(self) -> bool:
        return self in (RunState.COMPLETED, RunState.STOPPED)


class StageState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    COMPLETED = "completed"
    STOPPED = "stopped"


class TaskState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def ended(self) -> bool:
        return self not in (TaskState.PENDING, TaskState.RUNNING)


class Purpose(StrEnum):
    MEASURE = "measure"
    CONFIRM = "confirm"


@dataclass(frozen=True, slots=True)
class Switch:
    """Or a rack: whatever its members share one way out of."""

    name: str
    hosts: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()  # those below it


@dataclass(frozen=True, slots=True)
class Cluster:
    """A named group of nodes, and what was ordered for each."""

    name: str
    hosts: tuple[str, ...] = ()
    gpu_model: str | None = None
    gpus_per_node: int | None = None
    switches: tuple[Switch, ...] = ()


@dataclass(frozen=True, slots=True)
class NodeStatus:
    name: str
    online: bool
    last_seen_at: float | None = None  # None for a declared host that never registered
    clusters: tuple[str, ...] = ()
    run: int | None = None
    agent_version: str | None = None
    inventory: Inventory | None = None
    frame: Frame | None = None
    dropped_frames: int = 0


@dataclass(frozen=True, slots=True)
class UnitResult:
    subject: str
    median: float | None
    iterations: int
    state: State | None = None
    retest_median: float | None = None
    uuid: str | None = None
    serial: str | None = None
    figures: dict[str, float] = field(default_factory=dict)  # what else it showed, such as its coverage


@dataclass(frozen=True, slots=True)
class GroupResult:
    """Units that are compared with each other: the same hardware under the same settings."""

    title: str
    hardware: str
    peers: int
    median: float | None = None
    low: float | None = None
    high: float | None = None
    floor: float | None = None
    units: tuple[UnitResult, ...] = ()
    facts: tuple[str, ...] = ()  # what was checked beside its speed, a sentence each
    sweep: tuple[SweepPoint, ...] = ()
    links: tuple[LinkMatrix, ...] = ()


@dataclass(frozen=True, slots=True)
class StageResult:
    name: str
    scope: Scope
    unit: str
    verdict: Verdict
    groups: tuple[GroupResult, ...] = ()
    unconfirmed_nodes: tuple[str, ...] = ()  # with a warning that no retest has yet settled
    models: tuple[ModelResult, ...] = ()  # of a model stage, which has no groups
    unconfirmed_tasks: tuple[int, ...] = ()  # with a straggler that no retest has yet settled
    next_round: tuple[Pairing, ...] = ()  # of a link stage that has more to find out
    storage: tuple[StorageResult, ...] = ()  # of a storage stage, by target
    next_trials: tuple[StorageTrial, ...] = ()  # that it has yet to run, if they find nothing

    @property
    def caveat(self) -> str:
        """To follow the verdict of a stage that did not apply, which must not read as a test passed."""
        has_figures = self.groups or self.models or self.storage
        return " (nothing measured)" if self.verdict is Verdict.PASS and not has_figures else ""


class Resolution(StrEnum):
    """What a retest made of an earlier finding."""

    REMAINS = "remains"
    UNTESTED = "untested"
    REPLACED = "replaced"  # by a new card, which passed
    CLEARED = "cleared"


@dataclass(frozen=True, slots=True)
class FollowUp:
    earlier: Finding
    resolution: Resolution
    text: str


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    summary: str
    rule: str
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    stages: tuple[StageResult, ...] = ()
    retest_of: int | None = None
    follow_ups: tuple[FollowUp, ...] = ()


@dataclass(frozen=True, slots=True)
class StageProgress:
    name: str
    workload: str
    state: StageState
    activity: str = ""  # such as "warming up"
    tasks: int = 0
    tasks_ended: int = 0
    fraction: float = 0.0


@dataclass(frozen=True, slots=True)
class RunSummary:
    id: int
    plan: str
    state: RunState
    created_at: float
    started_at: float | None = None
    ended_at: float | None = None
    verdict: Verdict | None = None
    cluster: str | None = None
    nodes: int = 0
    gpus: int = 0
    cpu_devices: int = 0
    simulated: bool = False
    waiting_for: str = ""
    stages: tuple[StageProgress, ...] = ()
    estimated_s: float | None = None  # for the whole run, as it stood when it was submitted
    remaining_s: float | None = None


@dataclass(frozen=True, slots=True)
class PlannedTasks:
    """Tasks that are alike."""

    stage: str
    title: str
    tasks: int
    nodes: int  # of each
    devices: int  # of each
    seconds: float  # for all of them


@dataclass(frozen=True, slots=True)
class RunPreview:
    """What a run would do, if every test that it makes were passed."""

    run: RunSummary
    tasks: tuple[PlannedTasks, ...] = ()
    notes: tuple[Note, ...] = ()  # on what cannot run
    learned: bool = False  # whether earlier runs went into the estimate


@dataclass(frozen=True, slots=True)
class RunUpdate:
    run: RunSummary
    events: tuple[str, ...] = ()  # failures since the last update, as they were reported


@dataclass(frozen=True, slots=True)
class TaskStatus:
    number: int
    stage: str
    purpose: Purpose
    state: TaskState
    nodes: tuple[str, ...] = ()
    started_at: float | None = None
    ended_at: float | None = None
    message: str = ""
    log: str = ""
    title: str = ""
    devices: int = 0


@dataclass(frozen=True, slots=True)
class RunDetail:
    run: RunSummary
    judgement: Judgement
    plan_text: str = ""
    tasks: tuple[TaskStatus, ...] = ()
