"""Which tasks come next in a run: a stage's first wave, another try, or a confirming retest."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence

from seatrial_analysis.findings import State, node_of
from seatrial_analysis.inventory import Device
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending, Scope
from seatrial_analysis.results import Judgement, Purpose
from seatrial_collector.plans import StagePlan
from seatrial_collector.state import MAX_TRIES, Assignment, Omission, PeerGroup, Run, Stage, Task, Worker
from seatrial_collector.waves.links import first_round, round_of
from seatrial_collector.waves.models import first_jobs, further_jobs
from seatrial_collector.waves.storage import choose_clients, next_trial
from seatrial_workloads.catalogue import LINKS, STORAGE, WORKLOADS, Needless, Unsupported

_RAMP_S_PER_NODE = 0.25
_LONGEST_DEFAULT_RAMP_S = 30.0
# An agent reports STOPPED in a live run only if the collector withdrew the work and then crashed.
_WORTH_ANOTHER_TRY = {Ending.INTERRUPTED, Ending.OFFLINE, Ending.STOPPED}

Placement = dict[str, list[Worker]]  # by node


def next_wave(run: Run, judgement: Judgement, is_online: Callable[[str], bool]) -> list[Task] | None:
    """Moves the run on to its next wave, which may be empty, and returns its tasks. None: all is done."""
    if run.stages and run.stages[-1].pool:
        if jobs := further_jobs(run, judgement, is_online):
            return jobs
    elif run.stages and run.stage_plan.workload == LINKS.name:
        if pairings := judgement.stages[-1].next_round:
            return round_of(run, pairings)
    elif run.stages and run.stage_plan.workload in STORAGE:
        if tasks := next_trial(run, judgement.stages[-1].next_trials):
            return tasks
    elif run.stages:
        if retries := _retries(run, is_online):
            return _add_wave(run, Purpose.MEASURE, retries)
        if retests := _retests(run, judgement.stages[-1].unconfirmed_nodes, is_online):
            return _add_wave(run, Purpose.CONFIRM, retests)
    if len(run.stages) == len(run.plan.stages):
        return None
    run.stages.append(Stage())
    if run.stage_plan.workload in STORAGE:
        # The judge names every trial, even the first: it knows which targets and nodes are ruled out.
        choose_clients(run, judgement)
        return []
    return first_tasks(run, judgement)


def first_tasks(run: Run, judgement: Judgement) -> list[Task]:
    """Of the stage that has just been added to the run, which is not one of storage."""
    if run.stage_plan.workload == LINKS.name:
        return first_round(run, judgement)
    if WORKLOADS[run.stage_plan.workload].scope is Scope.CLUSTER:
        return first_jobs(run, judgement)
    return _add_wave(run, Purpose.MEASURE, _first_wave(run, judgement))


def _add_wave(run: Run, purpose: Purpose, placement: Placement) -> list[Task]:
    stage = run.stages[-1]
    stage.wave += 1
    ramp_s = run.stage_plan.ramp_seconds
    if ramp_s is None:
        ramp_s = min(_RAMP_S_PER_NODE * (len(placement) - 1), _LONGEST_DEFAULT_RAMP_S)
    stage.ramp_s, tasks = ramp_s if len(placement) > 1 else 0.0, []
    for index, (node, workers) in enumerate(placement.items()):
        delay_s = ramp_s * index / max(1, len(placement) - 1)
        assignment = Assignment(secrets.randbits(63), node, workers, delay_s)
        tasks.append(Task(len(run.tasks) + index + 1, len(run.stages) - 1, stage.wave, purpose, [assignment]))
    run.tasks += tasks
    return tasks


def _first_wave(run: Run, judgement: Judgement) -> Placement:
    stage, plan = run.stages[-1], run.stage_plan
    by_device = WORKLOADS[plan.workload].scope is Scope.DEVICE
    faulty: dict[str, list[str]] = defaultdict(list)
    for finding in judgement.findings:
        if finding.state is State.FAULTY:
            faulty[node_of(finding.subject)].append(finding.subject)
    grouper = _Grouper(stage, plan)
    placement: Placement = {}
    for name in run.stage_nodes():
        record = run.nodes[name]
        # Absent nodes, and cards with a problem, have their findings from the inventory.
        devices = run.sound_devices(name)
        if not devices:
            continue
        if len(placement) == plan.nodes:
            stage.unselected_nodes.append(name)
            continue
        workers: list[Worker] = []
        for unit in [[device] for device in devices] if by_device else [devices]:
            uuid = unit[0].uuid if by_device else None
            culprits = [each for each in faulty[name] if not by_device or each == f"{name}/{unit[0].label}"]
            if culprits:
                stage.omissions.append(Omission(name, uuid, f"{culprits[0]} is faulty"))
                continue
            try:
                whole = by_device or not record.inventory or len(devices) == len(record.inventory.devices)
                group = grouper.group_of(unit, by_device, whole)
            except Needless as error:
                stage.needless = str(error)
            except Unsupported as error:
                stage.omissions.append(Omission(name, uuid, str(error), unsupported=True))
            else:
                workers += [Worker(len(workers) + i, device.uuid, group) for i, device in enumerate(unit)]
        if workers:
            placement[name] = workers
    return placement


class _Grouper:
    def __init__(self, stage: Stage, plan: StagePlan) -> None:
        self._stage, self._plan = stage, plan
        self._known: dict[tuple[object, ...], int] = {}

    def group_of(self, devices: Sequence[Device], by_device: bool, whole: bool) -> int:
        """A node that is not `whole` works without some of its cards, so the plan's minimum is not for it."""
        models = sorted(device.model for device in devices)
        key = (*models, devices[0].compute_capability, whole)
        if key not in self._known:
            workload = WORKLOADS[self._plan.workload]
            settings = workload.resolve(self._plan.parameters, devices)
            counted = " + ".join(f"{models.count(model)} x {model}" for model in dict.fromkeys(models))
            floor, source = self._plan.minimum if whole else None, "the plan's minimum"
            if floor is None:
                floor, source = workload.default_floor(settings, devices[0]), "the catalogue's floor"
            hardware = models[0] if by_device else counted
            self._known[key] = len(self._stage.groups)
            self._stage.groups.append(
                PeerGroup(
                    hardware, devices[0].kind, workload.title(settings), settings, floor or None, source
                )
            )
        return self._known[key]


def _history(run: Run) -> dict[str, list[tuple[Task, Assignment]]]:
    history = defaultdict(list)
    for task in run.tasks:
        if task.stage == len(run.stages) - 1:
            for assignment in task.assignments:
                history[assignment.node].append((task, assignment))
    return history


def _may_try_again(tries: Sequence[tuple[Task, Assignment]], is_online: Callable[[str], bool]) -> bool:
    task, assignment = tries[-1]
    cut_off = any(outcome.ending in _WORTH_ANOTHER_TRY for outcome in assignment.outcomes.values())
    # A task that never started has already waited for its node.
    return (
        cut_off
        and not task.stopped_by_operator
        and len(tries) < MAX_TRIES
        and (task.started_at is not None or is_online(assignment.node))
    )


def _sound_workers(run: Run, tries: Sequence[tuple[Task, Assignment]]) -> list[Worker]:
    """The whole node is loaded again, as it was for its peers, but for cards that have failed."""
    broken = {o.rank for _, each in tries for o in each.outcomes.values() if o.ending in HARDWARE_ENDINGS}
    if broken and WORKLOADS[run.stage_plan.workload].scope is not Scope.DEVICE:
        return []
    return [worker for worker in tries[0][1].workers if worker.rank not in broken]


def _retries(run: Run, is_online: Callable[[str], bool]) -> Placement:
    return {
        node: workers
        for node, tries in _history(run).items()
        if tries[-1][0].purpose is Purpose.MEASURE
        and _may_try_again(tries, is_online)
        and (workers := _sound_workers(run, tries))
    }


def _retests(run: Run, nodes: Sequence[str], is_online: Callable[[str], bool]) -> Placement:
    history = _history(run)
    placement = {}
    for node in nodes:
        retests = [each for each in history[node] if each[0].purpose is Purpose.CONFIRM]
        if (not retests or _may_try_again(retests, is_online)) and (
            workers := _sound_workers(run, history[node])
        ):
            placement[node] = workers
    return placement
