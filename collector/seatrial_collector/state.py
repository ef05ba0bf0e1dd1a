"""The collector's state. The store keeps all of it, so that a restart resumes.

A run has stages. A stage has tasks, in waves: the first measures, later ones try again or confirm.
A task has one assignment for each of its nodes, and an assignment one worker for each device.
"""

from dataclasses import dataclass, field
from typing import Any

from seatrial_analysis.evidence import NodeRecord, Retest
from seatrial_analysis.findings import Finding
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.models.evidence import Rank, Refusal
from seatrial_analysis.outcomes import Ending, Outcome
from seatrial_analysis.results import Purpose, RunState, TaskState
from seatrial_analysis.storage.results import StorageTrial
from seatrial_collector.plans import Plan, StagePlan

MAX_TRIES = 3
MAX_DEVICES_PER_NODE = 256


@dataclass(eq=False, slots=True)
class Node:
    name: str
    inventory: Inventory = field(default_factory=Inventory)
    former_devices: tuple[Device, ...] = ()
    cluster: str | None = None  # the one that its agent names
    agent_version: str = ""
    last_seen_at: float = 0.0
    dropped_frames: int = 0
    most_gpus: int = 0  # that it has ever had at once
    shut_down: bool = False  # its agent said goodbye


@dataclass(eq=False, slots=True)
class PeerGroup:
    """Workers with the same hardware and settings."""

    hardware: str
    device_kind: DeviceKind
    title: str
    settings: dict[str, Any]
    floor: float | None
    floor_source: str
    steps_per_iteration: int | None = None  # fixed when the first of them are warm
    # In a model stage, a group is one of the plan's models at one count.
    model: int = 0
    gpus: int = 0
    stands_in_for: int | None = None  # a count that did not fit
    probe: bool = False  # of a bisection
    nodes: list[str] = field(default_factory=list)  # in a link stage, those that are paired with each other


@dataclass(frozen=True, slots=True)
class Worker:
    rank: int
    device_uuid: str
    group: int  # in the stage's groups


@dataclass(eq=False, slots=True)
class Assignment:
    id: int  # random, so that a report spooled for another store matches nothing here
    node: str
    workers: list[Worker]
    start_delay_s: float = 0.0
    session: str = ""  # of the agent that was given it
    ready: tuple[str, int] | None = None  # to meet the other nodes; from rank 0's, its host and port
    step_seconds: dict[int, float] | None = None  # by rank, once warm
    began_at: float | None = None  # when its node acted on the word go, in a storage trial
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    iterations: int = 0  # received, over all ranks
    ended: bool = False

    def end(self, ending: Ending, message: str) -> None:
        for worker in self.workers:
            self.outcomes.setdefault(worker.rank, Outcome(worker.rank, ending, message))
        self.ended = True


@dataclass(eq=False, slots=True)
class Task:
    number: int
    stage: int
    wave: int
    purpose: Purpose
    assignments: list[Assignment]
    state: TaskState = TaskState.PENDING
    started_at: float | None = None
    go_at: float | None = None
    ended_at: float | None = None
    stopped_by_operator: bool = False
    deleted: bool = False
    # The rest is a job's, in a model stage. It has no assignments until it gets its nodes.
    group: int | None = None
    node_count: int = 1
    pinned: list[str] = field(default_factory=list)  # a retest's nodes
    meeting: tuple[str, int] | None = None
    aborted: bool = False
    culprits: list[str] = field(default_factory=list)
    message: str = ""  # why it never started
    # Of a pair, in a link stage.
    level: int = 0  # as in a `Pairing`
    steps_per_iteration: int | None = None  # its own, so that a slow link takes no longer to measure

    @property
    def go(self) -> bool:
        return self.go_at is not None


@dataclass(frozen=True, slots=True)
class Omission:
    """A node or a device that a stage does not run on."""

    node: str
    device_uuid: str | None
    reason: str
    unsupported: bool = False  # else it was found faulty


@dataclass(eq=False, slots=True)
class Pool:
    """The nodes of a model stage, which all have the same devices."""

    nodes: list[str] = field(default_factory=list)
    device: Device | None = None
    per_node: int = 0
    lost: list[str] = field(default_factory=list)  # absent, or ruled out by an earlier stage
    slow: list[str] = field(default_factory=list)
    unlike: list[str] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Clients:
    """The nodes of a storage stage."""

    ranks_by_node: dict[str, int]
    hardware: str
    device_kind: DeviceKind
    settings: dict[str, Any]
    later_s: list[float] = field(default_factory=list)  # the planned length of each trial still to come


@dataclass(eq=False, slots=True)
class Stage:
    groups: list[PeerGroup] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    unselected_nodes: list[str] = field(default_factory=list)
    wave: int = 0
    ramp_s: float = 0.0  # of this wave
    pool: Pool | None = None
    refusals: list[Refusal] = field(default_factory=list)
    needless: str = ""  # why some or all of its nodes have nothing of the kind to test
    isolated: list[str] = field(default_factory=list)  # by bisection
    clients: Clients | None = None
    trials: list[StorageTrial] = field(default_factory=list)  # of a storage stage, one a wave


@dataclass(eq=False, slots=True)
class Run:
    id: int
    plan: Plan
    plan_text: str
    node_names: list[str]
    cluster: str | None
    created_at: float
    automatic: bool = False  # made on an automatic collector
    simulated: bool = False
    estimated_s: float | None = None
    state: RunState = RunState.QUEUED
    started_at: float | None = None
    ended_at: float | None = None
    stages: list[Stage] = field(default_factory=list)  # those begun
    health: list[Finding] = field(default_factory=list)  # of the health checks, on its nodes while it ran
    retest: Retest | None = None
    # These two are stored apart: they are large, and change at another pace.
    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)

    @property
    def stage_plan(self) -> StagePlan:
        return self.plan.stages[len(self.stages) - 1]

    def stage_nodes(self) -> list[str]:
        """Those that the stage under way is for."""
        wanted = set(self.retest.nodes_by_stage[self.stage_plan.name]) if self.retest else self.nodes
        return [name for name in self.nodes if name in wanted]

    def sound_devices(self, node: str) -> list[Device]:
        inventory = self.nodes[node].inventory
        return [device for device in inventory.devices if not device.problem] if inventory else []

    def known_devices(self, node: str) -> list[Device]:
        """Of a node that is present: also those that have a problem, or are gone."""
        record = self.nodes[node]
        return [*record.inventory.devices, *record.former_devices] if record.inventory else []

    def device(self, node: str, uuid: str) -> Device:
        return next(device for device in self.known_devices(node) if device.uuid == uuid)

    def subject(self, node: str, device_uuid: str) -> str:
        return f"{node}/{self.device(node, device_uuid).label}"

    def group_index(self, task: Task) -> int:
        return task.assignments[0].workers[0].group if task.group is None else task.group

    def devices_in(self, task: Task) -> int:
        group = self.stages[task.stage].groups[self.group_index(task)]
        return group.gpus or sum(len(each.workers) for each in task.assignments)

    def title_of(self, task: Task) -> str:
        return self.stages[task.stage].groups[self.group_index(task)].title

    def ranks(self, task: Task) -> list[Rank]:
        """Of a task that has ended."""
        return [
            Rank(each.node, self.device(each.node, worker.device_uuid), each.outcomes[worker.rank])
            for each in task.assignments
            for worker in each.workers
        ]

    def usable_nodes(self) -> list[str]:
        """Of the model stage under way: its pool, less the nodes that have failed a job."""
        pool, index = self.stages[-1].pool, len(self.stages) - 1
        culprits = {node for task in self.tasks if task.stage == index for node in task.culprits}
        culprits.update(self.stages[-1].isolated)
        return [node for node in pool.nodes if node not in culprits] if pool else []

    def planned_iterations(self, task: Task, assignment: Assignment) -> int:
        """Over all its ranks."""
        # A node's devices are all of one kind, and so have one count.
        group = self.stages[task.stage].groups[assignment.workers[0].group]
        return len(assignment.workers) * int(group.settings["iterations"])

    def open_tasks(self) -> list[Task]:
        return [task for task in self.tasks if task.state in _OPEN]


_OPEN = (TaskState.PENDING, TaskState.RUNNING)
