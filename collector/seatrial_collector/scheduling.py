"""What to do next, as a pure function of the runs and of who is connected."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import RunState, TaskState
from seatrial_collector.packing import Want, pack
from seatrial_collector.state import Assignment, Run, Task

# In leases. Past ABANDON, the agent has surely stopped its load.
_START_PATIENCE = 0.25
_ABANDON = 1.25
PENDING_PATIENCE = 2.0
# An agent that said goodbye comes back at once, as in a restart, or not at all.
_GOODBYE_PATIENCE_S = 3.0
_STOP_PATIENCE_S = 15.0
# How long warm nodes wait when no other becomes warm. Late ones then start by themselves.
BARRIER_PATIENCE_S = 120.0
_MAX_STEPS_PER_ITERATION = 10_000_000


@dataclass(frozen=True, slots=True)
class Presence:
    online: bool
    silent_s: float  # since it was heard, or since the collector began to listen; infinite if unknown
    said_goodbye: bool = False


@dataclass(frozen=True, slots=True)
class Start:
    run: Run


@dataclass(frozen=True, slots=True)
class Place:
    run: Run
    task: Task
    nodes: Sequence[str] = ()  # for a job


@dataclass(frozen=True, slots=True)
class Drop:
    """A job that will not start."""

    run: Run
    task: Task
    message: str


@dataclass(frozen=True, slots=True)
class Meet:
    run: Run
    task: Task


@dataclass(frozen=True, slots=True)
class Go:
    run: Run
    tasks: list[Task]
    steps_by_group: dict[int, int]
    steps_by_task: dict[int, int] = field(default_factory=dict)  # for pairs


@dataclass(frozen=True, slots=True)
class Abandon:
    run: Run
    task: Task
    assignment: Assignment
    ending: Ending
    message: str


@dataclass(frozen=True, slots=True)
class Review:
    """No task is open: judge the evidence, then start the next wave or stage, or end."""

    run: Run


Decision = Start | Place | Drop | Meet | Go | Abandon | Review


def step(
    runs: Sequence[Run],
    presence: Callable[[str], Presence],
    quiet_s: Mapping[int, float],
    lease_s: float,
) -> list[Decision]:
    """`runs` have not ended, oldest first. `quiet_s` is the time since each last moved towards go or stop."""
    decisions: list[Decision] = []
    waits = blockers(runs)
    for run in runs:
        if run.state is RunState.QUEUED:
            if run.id not in waits and not awaited_nodes(run, presence, lease_s):
                decisions.append(Start(run))
        elif not (tasks := run.open_tasks()):
            decisions.append(Review(run))
        elif run.state is RunState.STOPPING:
            decisions += _wind_down(run, tasks, presence, quiet_s[run.id])
        elif run.stages[-1].pool:
            started = [task for task in tasks if task.assignments]
            decisions += _place_or_abandon(run, started, presence, lease_s)
            decisions += _place_jobs(run, tasks, presence, lease_s)
            decisions += _meet(run, started, presence)
            decisions += _start_measuring(run, started)
        else:
            decisions += _place_or_abandon(run, tasks, presence, lease_s)
            decisions += _meet(run, [task for task in tasks if len(task.assignments) > 1], presence)
            decisions += _open_barrier(run, tasks, quiet_s[run.id])
    return decisions


def blockers(runs: Sequence[Run]) -> dict[int, int]:
    """For each queued run that must wait, the run that it waits for.

    A run holds its nodes until it ends, and none overtakes an older one that it overlaps.
    """
    waits: dict[int, int] = {}
    if all(run.state is not RunState.QUEUED for run in runs):
        return waits
    holders = {node: run.id for run in runs if run.started_at is not None for node in run.node_names}
    for run in runs:
        if run.state is RunState.QUEUED:
            if held := [holders[node] for node in run.node_names if node in holders]:
                waits[run.id] = max(held)
            holders.update(dict.fromkeys(run.node_names, run.id))
    return waits


def awaited_nodes(run: Run, presence: Callable[[str], Presence], lease_s: float) -> list[str]:
    """Nodes that are offline, but only just: they are probably reconnecting."""
    return [
        node
        for node in run.node_names
        if not (seen := presence(node)).online and not _given_up(seen, _START_PATIENCE * lease_s)
    ]


def _given_up(seen: Presence, patience_s: float) -> bool:
    return seen.silent_s > (min(patience_s, _GOODBYE_PATIENCE_S) if seen.said_goodbye else patience_s)


def _place_or_abandon(
    run: Run, tasks: Sequence[Task], presence: Callable[[str], Presence], lease_s: float
) -> Iterator[Decision]:
    for task in tasks:
        pending = task.state is TaskState.PENDING
        if pending and task.aborted:  # one of a pair never came
            for assignment in (each for each in task.assignments if not each.ended):
                yield Abandon(run, task, assignment, Ending.STOPPED, "its partner is offline")
            continue
        if pending and all(presence(assignment.node).online for assignment in task.assignments):
            yield Place(run, task)
            continue
        patience_s = lease_s * (PENDING_PATIENCE if pending else _ABANDON)
        for assignment in task.assignments:
            if not assignment.ended and _given_up(seen := presence(assignment.node), patience_s):
                how = "its agent was shut down" if seen.said_goodbye else "its agent went silent"
                yield Abandon(run, task, assignment, Ending.OFFLINE, f"{how} during the run")


def _place_jobs(
    run: Run, tasks: Sequence[Task], presence: Callable[[str], Presence], lease_s: float
) -> Iterator[Decision]:
    pool = run.stages[-1].pool
    if pool is None or all(task.assignments for task in tasks):
        return
    seen = {node: presence(node) for node in run.usable_nodes()}
    hoped_for = {node for node, each in seen.items() if not _given_up(each, PENDING_PATIENCE * lease_s)}
    fitting = []
    for task in tasks:
        if task.assignments or (task.node_count <= len(hoped_for) and hoped_for.issuperset(task.pinned)):
            fitting.append(task)
        else:
            gone = [node for node in (*pool.lost, *pool.nodes) if node not in hoped_for]
            yield Drop(run, task, f"{fold(gone)} had to be left out")
    wants = [Want(task.node_count, [each.node for each in task.assignments], task.pinned) for task in fitting]
    online = [node for node, each in seen.items() if each.online]
    for index, nodes in pack(wants, online, set(pool.slow), one_at_a_time=run.stage_plan.one_at_a_time):
        yield Place(run, fitting[index], nodes)


def _meet(run: Run, tasks: Sequence[Task], presence: Callable[[str], Presence]) -> Iterator[Meet]:
    for task in tasks:
        # A node's address is known only while it is connected.
        ready = all(each.ready and presence(each.node).online for each in task.assignments)
        if ready and task.meeting is None and not task.aborted:
            yield Meet(run, task)


def _start_measuring(run: Run, tasks: Sequence[Task]) -> Iterator[Go]:
    """Each job when its own nodes are warm."""
    for task in tasks:
        if not (task.aborted or task.go) and all(each.step_seconds for each in task.assignments):
            yield Go(run, [task], _steps_by_group(run, [task]))


def _wind_down(
    run: Run, tasks: Sequence[Task], presence: Callable[[str], Presence], quiet_s: float
) -> Iterator[Decision]:
    """Agents that can be reached get time to send their last results."""
    for task in tasks:
        if not task.assignments:
            yield Drop(run, task, "the run was stopped")
        for assignment in task.assignments:
            waiting = task.state is TaskState.RUNNING and presence(assignment.node).online
            if not assignment.ended and not (waiting and quiet_s < _STOP_PATIENCE_S):
                yield Abandon(run, task, assignment, Ending.STOPPED, "the run was stopped")


def _open_barrier(run: Run, tasks: Sequence[Task], quiet_s: float) -> Iterator[Go]:
    waiting = [task for task in tasks if not (task.go or task.aborted)]
    warm = [task for task in waiting if all(each.step_seconds is not None for each in task.assignments)]
    if not warm:
        return
    if len(warm) < len(waiting):
        if run.stages[-1].clients:  # a total counts only if all load the target at once
            return
        wave = run.tasks[-1].stage, run.tasks[-1].wave
        already_open = any(task.go for task in run.tasks if (task.stage, task.wave) == wave)
        ramp_s = max(each.start_delay_s for task in waiting for each in task.assignments)
        if not already_open and quiet_s < BARRIER_PATIENCE_S + ramp_s:
            return
    if len(warm[0].assignments) == 1:
        yield Go(run, warm, _steps_by_group(run, warm))
    else:
        own = {task.number: max(_steps_by_group(run, [task]).values(), default=1) for task in warm}
        yield Go(run, warm, {}, own)


def _steps_by_group(run: Run, tasks: Sequence[Task]) -> dict[int, int]:
    """Peers all get the count that makes a typical one's iteration as long as the plan asks."""
    groups = run.stages[-1].groups
    seconds: dict[int, list[float]] = defaultdict(list)
    for task in tasks:
        for assignment in task.assignments:
            for worker in assignment.workers:
                step_s = (assignment.step_seconds or {}).get(worker.rank)
                if step_s and groups[worker.group].steps_per_iteration is None:
                    seconds[worker.group].append(step_s)
    counts = {g: groups[g].settings["iteration_seconds"] / statistics.median(s) for g, s in seconds.items()}
    return {group: max(1, round(min(steps, _MAX_STEPS_PER_ITERATION))) for group, steps in counts.items()}
