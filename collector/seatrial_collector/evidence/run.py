"""Gathers a stored run into the evidence that analysis judges."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from seatrial_analysis.evidence import Attempt, Group, RunEvidence, StageEvidence, Unit
from seatrial_analysis.findings import FLEET, Note
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Device
from seatrial_analysis.models.culprits import find_culprits
from seatrial_analysis.models.evidence import Rank, Values
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, RAISED, Ending, Outcome, Scope, defect_of
from seatrial_analysis.results import Purpose, RunState
from seatrial_analysis.stats.outliers import Rule
from seatrial_collector.evidence.links import gather_links
from seatrial_collector.evidence.models import gather_jobs
from seatrial_collector.evidence.storage import gather_storage
from seatrial_collector.state import Assignment, Run, Stage, Task, Worker
from seatrial_collector.store.iterations import Block
from seatrial_collector.store.reader import Reader
from seatrial_workloads.catalogue import LINKS, WORKLOADS

Devices = dict[tuple[str, str], Device]  # by node and UUID


def gather(reader: Reader, run: Run, rule: Rule, *, in_progress: bool) -> RunEvidence:
    devices = {
        (name, device.uuid): device
        for name, record in run.nodes.items()
        for device in (record.inventory.devices if record.inventory else ())
    }
    stages = []
    for index, plan in enumerate(run.plan.stages):
        workload = WORKLOADS[plan.workload]
        if index >= len(run.stages):
            stages.append(StageEvidence(plan.name, workload.scope, workload.unit, begun=False))
            continue
        stage = run.stages[index]
        tasks = [task for task in run.tasks if task.stage == index]
        refused, left_out = _omissions(stage, devices, plan.name)
        evidence = StageEvidence(
            plan.name, workload.scope, workload.unit, True, (), refused, left_out, stage.unselected_nodes
        )
        evidence = replace(evidence, workload=workload.name)
        if stage.needless:
            notes = [Note(FLEET, f"{plan.name} does not apply: {stage.needless}", plan.name)]
            evidence = replace(evidence, notes=notes, needless=not tasks)
        blocks = reader.iteration_blocks(run.id, index)
        if workload is LINKS:
            stages.append(replace(evidence, links=gather_links(run, index, blocks)))
        elif stage.clients:
            stages.append(replace(evidence, storage=gather_storage(run, index, blocks)))
        elif stage.pool:
            unlike = f"{plan.name} left out {fold(stage.pool.unlike)}, whose devices differ from most nodes'"
            notes = [Note(FLEET, unlike, plan.name)] if stage.pool.unlike else []
            used = {each.node for task in tasks for each in task.assignments}
            idle = [node for node in (*stage.pool.nodes, *stage.pool.unlike) if node not in used]
            stages.append(
                replace(evidence, jobs=gather_jobs(run, index, blocks), notes=notes, idle_nodes=idle)
            )
        else:
            groups = _groups(stage, tasks, _Series(stage, tasks, blocks), devices, workload.scope)
            stages.append(replace(evidence, groups=groups))
    stopped = run.state in (RunState.STOPPING, RunState.STOPPED)
    deleted = [
        Note(FLEET, f"task {task.number} was deleted; what it showed still counts in the verdict")
        for task in run.tasks
        if task.deleted
    ]
    return RunEvidence(
        rule, run.nodes, stages, stopped, in_progress, run.simulated, deleted, run.health, run.retest
    )


class _Series:
    """The values of a stage's workers, scattered into one array as the store yields them."""

    def __init__(self, stage: Stage, tasks: Sequence[Task], blocks: Iterable[Block]) -> None:
        assignments = [assignment for task in tasks for assignment in task.assignments]
        planned = [group.settings["iterations"] for group in stage.groups]
        # An assignment has a slot for each of its ranks, and one of length 0 for any other rank.
        self._places = {assignment.id: place for place, assignment in enumerate(assignments)}
        ranks = [[worker.rank for worker in assignment.workers] for assignment in assignments]
        self._first_ranks = np.array([*map(min, ranks), 0], np.uint32)
        self._strays_slot = max((max(each) - min(each) + 1 for each in ranks), default=0)
        # A last place takes what belongs to no assignment.
        self._lengths = np.zeros((len(assignments) + 1) * (self._strays_slot + 1), np.int64)
        for assignment in assignments:
            for worker in assignment.workers:
                self._lengths[self._slot(assignment, worker)] = planned[worker.group]
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._values = np.full(int(self._lengths.sum()), np.nan, np.float32)
        for block in blocks:
            self._scatter(block)

    def of(self, assignment: Assignment, worker: Worker) -> Values:
        slot = self._slot(assignment, worker)
        start = int(self._starts[slot])
        values = self._values[start : start + int(self._lengths[slot])]
        # The minimum is NaN if any is, and costs less than a mask.
        return values if values.min() > 0 else values[values > 0]

    def _slot(self, assignment: Assignment, worker: Worker) -> int:
        place = self._places[assignment.id]
        return place * (self._strays_slot + 1) + worker.rank - int(self._first_ranks[place])

    def _scatter(self, block: Block) -> None:
        strays_place = repeat(len(self._places))
        places = np.fromiter(map(self._places.get, block.assignments.tolist(), strays_place), np.int64)
        # An agent is not trusted. A rank that is too low wraps round, and so is too high as well.
        offsets = block.records["rank"] - np.repeat(self._first_ranks[places], block.counts)
        slots = np.repeat(places * (self._strays_slot + 1), block.counts)
        slots += np.minimum(offsets, self._strays_slot)
        index, value = block.records["index"].astype(np.int64), block.records["value"].copy()
        sound = (index < self._lengths.take(slots)) & np.isfinite(value)
        index += self._starts.take(slots)
        if not sound.all():
            index, value = index[sound], value[sound]
        self._values[index] = value


def _omissions(stage: Stage, devices: Devices, name: str) -> tuple[list[Unit], list[Note]]:
    refused, left_out = [], []
    for omission in stage.omissions:
        device = devices.get((omission.node, omission.device_uuid or ""))
        unit = Unit(omission.node, device, [Attempt(Ending.UNSUPPORTED, message=omission.reason)])
        if omission.unsupported:
            refused.append(unit)
        else:
            left_out.append(Note(unit.subject, f"was left out of {name}: {omission.reason}", name))
    return refused, left_out


def _groups(
    stage: Stage, tasks: Sequence[Task], series: _Series, devices: Devices, scope: Scope
) -> list[Group]:
    tries: dict[tuple[int, str, str], dict[Purpose, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        for assignment in task.assignments:
            by_device = scope is Scope.DEVICE
            for workers in [[each] for each in assignment.workers] if by_device else [assignment.workers]:
                first = workers[0]
                planned = stage.groups[first.group].settings["iterations"]
                if attempt := _attempt(
                    task, assignment, workers, series.of(assignment, first), planned, devices
                ):
                    key = first.group, assignment.node, first.device_uuid if by_device else ""
                    tries[key][task.purpose].append(attempt)
    units: dict[int, list[Unit]] = defaultdict(list)
    for (group, node, uuid), attempts in tries.items():
        unit = Unit(node, devices.get((node, uuid)), attempts[Purpose.MEASURE], attempts[Purpose.CONFIRM])
        units[group].append(unit)
    return [
        Group(g.title, g.hardware, g.device_kind, g.floor, g.floor_source, units[index], g.settings)
        for index, g in enumerate(stage.groups)
    ]


def _attempt(
    task: Task,
    assignment: Assignment,
    workers: Sequence[Worker],
    values: Values,
    planned: int,
    devices: Devices,
) -> Attempt | None:
    """None while it is under way."""
    if any(worker.rank not in assignment.outcomes for worker in workers):
        return None
    outcomes = [(devices[assignment.node, w.device_uuid].label, assignment.outcomes[w.rank]) for w in workers]
    label, deciding = min(outcomes, key=lambda each: blame_order(each[1]))
    ending, message = deciding.ending, deciding.message
    if ending is Ending.PEER_FAILED:
        # Each rank blames another. Before they ever worked together, that is a port or a firewall.
        ending = Ending.CRASHED if assignment.step_seconds else Ending.SETUP
    elif ending is Ending.HUNG and len(workers) > 1:
        ranks = [
            Rank(assignment.node, devices[assignment.node, w.device_uuid], assignment.outcomes[w.rank])
            for w in workers
        ]
        if len(awaited := find_culprits(ranks).ranks) == 1:
            return Attempt(
                ending, values, f"the others waited for {awaited[0].device.label}: {message}", task.number
            )
    if len(workers) > 1 and message and any(each.message != message for _, each in outcomes):
        message = f"{label}: {message}"
    if ending is Ending.FINISHED and 2 * len(values) < planned:
        values, message = values[:0], f"only {len(values)} of {planned} iterations have a usable value"
    conditions = tuple((name, each.conditions) for name, each in outcomes if each.conditions)
    raised = RAISED in deciding.details
    return Attempt(
        ending, values, message, task.number, conditions, raised, tuple(outcomes), defect_of(deciding)
    )


def blame_order(outcome: Outcome) -> int:
    """The lowest speaks for workers that ran together."""
    if outcome.ending in HARDWARE_ENDINGS:
        return 0
    return {Ending.STOPPED: 2, Ending.PEER_FAILED: 3, Ending.FINISHED: 4}.get(outcome.ending, 1)
