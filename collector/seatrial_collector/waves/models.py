"""Which jobs come next in a model stage: each model at each count, then other tries and stand-ins."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from seatrial_analysis.findings import SWITCH, Finding, Kind, State, node_of
from seatrial_analysis.inventory import Device
from seatrial_analysis.models.bisection import bisection_of
from seatrial_analysis.models.culprits import find_all_culprits, find_culprits
from seatrial_analysis.models.evidence import Job, Refusal
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import Judgement, Purpose, TaskState
from seatrial_collector.state import MAX_TRIES, Omission, PeerGroup, Pool, Run, Task
from seatrial_workloads.catalogue import SCALING, Unsupported

_SMALLEST_USUAL_COUNT = 8
_FEW = (1, 2, 4)
# A node with one of these would fail every job that it is in.
_UNREADY = (Kind.BUSY, Kind.SETUP, Kind.DRIVER)
_PASSING = (Ending.OFFLINE, Ending.INTERRUPTED, Ending.STOPPED)
_NOT_WORTH_ANOTHER_TRY = (Ending.SETUP, Ending.UNSUPPORTED, Ending.UNREACHABLE)
_MOST_BISECTIONS = 24

Wanted = tuple[int, Purpose, list[str]]  # a group, and the nodes that it is pinned to


def device_counts(asked: Sequence[int] | None, size: int) -> list[int]:
    """For a cluster of that many devices. Where none is asked for, they double from 8."""
    if asked is None:
        asked = [_SMALLEST_USUAL_COUNT << shift for shift in range(size.bit_length())]
    counts = sorted({count for count in asked if count <= size})
    return counts or [count for count in _FEW if count <= size < _SMALLEST_USUAL_COUNT]


def first_jobs(run: Run, judgement: Judgement) -> list[Task]:
    stage, plan = run.stages[-1], run.stage_plan
    stage.pool = pool = _choose_pool(run, judgement)
    if pool.device is None:
        return []
    size = pool.per_node * (len(pool.nodes) + len(pool.lost))
    counts = device_counts(plan.gpus, size)
    if not counts:
        reason = f"the plan asks for at least {min(plan.gpus or [0]):,} devices, and the run has {size:,}"
        stage.refusals.append(Refusal(plan.name, reason))
    for model, parameters in enumerate(plan.model_parameters()):
        plans = SCALING.plan_counts(parameters, pool.device, pool.per_node, counts) if counts else {}
        refused = {gpus: each for gpus, each in plans.items() if isinstance(each, Unsupported)}
        if refused:
            title = f"{plan.model_name(model)} on {', '.join(map(str, refused))} devices"
            asked_for = len(refused) == len(plans) or any(gpus in (plan.gpus or ()) for gpus in refused)
            stage.refusals.append(Refusal(title, str(refused[max(refused)]), asked_for))
        for gpus, settings in plans.items():
            if not isinstance(settings, Unsupported):
                stage.groups.append(_group(run, pool.device, model, gpus, settings))
    return _tasks(run, [(group, Purpose.MEASURE, []) for group in range(len(stage.groups))])


def further_jobs(run: Run, judgement: Judgement, is_online: Callable[[str], bool]) -> list[Task]:
    stage = run.stages[-1]
    history: dict[int, list[Task]] = defaultdict(list)
    for task in run.tasks:
        if (
            task.stage == len(run.stages) - 1
            and task.group is not None
            and not stage.groups[task.group].probe
        ):
            history[task.group].append(task)
    usable = [node for node in run.usable_nodes() if is_online(node)]
    wanted: list[Wanted] = []
    for group, tries in sorted(history.items()):
        last = tries[-1]
        if last.purpose is Purpose.CONFIRM or last.stopped_by_operator or last.wave != stage.wave:
            continue
        if last.state is TaskState.SUCCEEDED:
            if last.number in judgement.stages[-1].unconfirmed_tasks:
                wanted.append((group, Purpose.CONFIRM, [each.node for each in last.assignments]))
        elif last.state is not TaskState.FAILED:
            continue
        elif not last.assignments and last.node_count <= len(usable) and len(tries) < MAX_TRIES:
            wanted.append((group, Purpose.MEASURE, []))  # its nodes have come back
        elif not last.assignments:
            wanted += [(each, Purpose.MEASURE, []) for each in _stand_in(run, group, len(usable))]
        elif len(tries) < MAX_TRIES and _worth_another_try(run, last, len(tries)):
            wanted.append((group, Purpose.MEASURE, []))
    wanted = wanted or _bisect(run, history, usable)
    return _tasks(run, wanted) if wanted else []


def _bisect(run: Run, history: Mapping[int, Sequence[Task]], usable: Sequence[str]) -> list[Wanted]:
    """For jobs that have had their tries. Once a node is singled out, they run again without it."""
    stage = run.stages[-1]
    tasks = [task for task in run.tasks if task.stage == len(run.stages) - 1 and task.assignments]
    unfinished = {
        group: tries[-1]
        for group, tries in sorted(history.items())
        if tries[-1].assignments and all(task.state is TaskState.FAILED for task in tries)
    }
    probes = [task for task in tasks if stage.groups[run.group_index(task)].probe]
    searching = len({task.wave for task in probes}) < _MOST_BISECTIONS and not any(
        task.stopped_by_operator for task in probes
    )
    for model, group in {stage.groups[group].model: group for group in unfinished}.items():
        own = [task for task in tasks if stage.groups[run.group_index(task)].model == model]
        bisection = bisection_of([Job(task.number, task.state, 0, ranks=run.ranks(task)) for task in own])
        nodes = [node for node in usable if node not in stage.isolated]
        if searching and bisection.failed:
            fitting = _fitting(run, stage.groups[group], max(len(job.nodes) for job in bisection.failed))
            if sets := bisection.next_sets(nodes, list(fitting)):
                return [
                    (_probe_group(run, model, len(each), fitting), Purpose.CONFIRM, each) for each in sets
                ]
        # Only now, since a later job of the search may clear a node.
        stage.isolated += [node for node in bisection.culprits if node not in stage.isolated]
    left = set(run.usable_nodes())
    return [
        (group, Purpose.MEASURE, [])
        for group, last in unfinished.items()
        if probes and not last.culprits and not left.issuperset(each.node for each in last.assignments)
    ]


def _fitting(run: Run, original: PeerGroup, most_nodes: int) -> dict[int, dict[str, object]]:
    """The settings for each number of nodes that the model fits, with the same load on each device."""
    pool = run.stages[-1].pool
    assert pool and pool.device
    kept = {name: original.settings[name] for name in ("batch_size", "activation_checkpointing")}
    parameters = run.stage_plan.model_parameters()[original.model] | kept
    counts = [nodes * pool.per_node for nodes in range(1, most_nodes + 1)]
    plans = SCALING.plan_counts(parameters, pool.device, pool.per_node, counts) if counts else {}
    return {gpus // pool.per_node: each for gpus, each in plans.items() if not isinstance(each, Unsupported)}


def _probe_group(run: Run, model: int, nodes: int, fitting: Mapping[int, dict[str, object]]) -> int:
    stage = run.stages[-1]
    assert stage.pool and stage.pool.device
    gpus = nodes * stage.pool.per_node
    for index, group in enumerate(stage.groups):
        if group.probe and (group.model, group.gpus) == (model, gpus):
            return index
    stage.groups.append(group := _group(run, stage.pool.device, model, gpus, fitting[nodes]))
    group.probe, group.title = True, f"{group.title}, to bisect a failure"
    return len(stage.groups) - 1


def update_culprits(run: Run, changed: Task) -> None:
    """The nodes that later jobs are kept off. One that is offline is left out only while it is."""
    groups, changed.culprits = run.stages[changed.stage].groups, []
    model = groups[run.group_index(changed)].model
    failed = [
        task
        for task in run.tasks
        if task.stage == changed.stage and task.state is TaskState.FAILED and task.assignments
        if groups[run.group_index(task)].model == model
    ]
    for task, blame in zip(failed, find_all_culprits([run.ranks(task) for task in failed]), strict=True):
        # On one node, nothing tells a fault of its set-up from one of the model's.
        doubtful = blame.ending is Ending.SETUP and len(task.assignments) == 1
        task.culprits = [] if doubtful or blame.ending in _PASSING else blame.nodes


def _worth_another_try(run: Run, task: Task, tries: int) -> bool:
    blame = find_culprits(run.ranks(task))
    if task.culprits or blame.ending in _PASSING:
        return True
    return tries == 1 and blame.ending not in _NOT_WORTH_ANOTHER_TRY


def _stand_in(run: Run, unfit: int, usable_nodes: int) -> Iterator[int]:
    """The group of the largest count that does fit, unless the model has that count already."""
    stage = run.stages[-1]
    pool, original = stage.pool, stage.groups[unfit]
    assert pool and pool.device
    fitting = _fitting(run, original, min(usable_nodes, original.gpus // pool.per_node))
    if not fitting or usable_nodes * pool.per_node > original.gpus:
        return
    gpus = max(fitting) * pool.per_node
    taken = {group.gpus for group in stage.groups if group.model == original.model and not group.probe}
    if not any(gpus <= each <= usable_nodes * pool.per_node for each in taken):
        stage.groups.append(group := _group(run, pool.device, original.model, gpus, fitting[max(fitting)]))
        group.stands_in_for = original.stands_in_for or original.gpus
        yield len(stage.groups) - 1


def _group(run: Run, device: Device, model: int, gpus: int, settings: dict[str, object]) -> PeerGroup:
    plan, facts = run.stage_plan, SCALING.describe(settings)
    namesakes = sum(
        plan.model_name(index) == plan.model_name(model) for index in range(len(plan.models or ()))
    )
    title = f"{facts.model} ({facts.configuration})" if namesakes > 1 else facts.model
    return PeerGroup(device.model, device.kind, title, settings, None, "", None, model, gpus)


def _tasks(run: Run, wanted: Sequence[Wanted]) -> list[Task]:
    """The largest first: that is the order in which they get their nodes."""
    stage = run.stages[-1]
    assert stage.pool
    stage.wave += 1
    tasks = []
    for group, purpose, pinned in sorted(wanted, key=lambda each: -stage.groups[each[0]].gpus):
        task = Task(len(run.tasks) + 1, len(run.stages) - 1, stage.wave, purpose, [], group=group)
        task.node_count, task.pinned = math.ceil(stage.groups[group].gpus / stage.pool.per_node), pinned
        run.tasks.append(task)
        tasks.append(task)
    return tasks


def unfit_nodes(run: Run, judgement: Judgement) -> dict[str, str]:
    """Those that would fail any job over several nodes, and why."""
    unfit: dict[str, str] = {}
    for finding in judgement.findings:
        if finding.state is State.FAULTY or (finding.state is State.UNTESTED and finding.kind in _UNREADY):
            for node in _nodes_of(run, finding):
                unfit.setdefault(node, f"{finding.subject} is {finding.state}")
    return unfit


def _nodes_of(run: Run, finding: Finding) -> list[str]:
    if not finding.subject.startswith(SWITCH):
        return [node_of(finding.subject)]
    return [name for name, node in run.nodes.items() if finding.subject.removeprefix(SWITCH) in node.switches]


def _choose_pool(run: Run, judgement: Judgement) -> Pool:
    """The nodes with the commonest hardware, but for those that earlier stages ruled out."""
    stage, pool = run.stages[-1], Pool()
    ruled_out = unfit_nodes(run, judgement)
    pool.slow = [node for f in judgement.findings if f.state is State.WARNING for node in _nodes_of(run, f)]
    devices = {name: run.sound_devices(name) for name in run.stage_nodes()}
    hardware = {name: tuple(device.model for device in each) for name, each in devices.items()}
    alike = [models for models in hardware.values() if len(set(models)) == 1]
    if not alike:
        stage.omissions += [
            Omission(name, None, "its devices differ from each other", True)
            for name in devices
            if devices[name]
        ]
        return pool
    usual = max(Counter(alike).items(), key=lambda each: (each[1], len(each[0])))[0]
    pool.per_node = len(usual)
    for name in devices:
        if hardware[name] == usual:
            pool.device = pool.device or devices[name][0]
        if len(pool.nodes) == run.stage_plan.nodes:
            stage.unselected_nodes.append(name)
        elif name in ruled_out or not devices[name]:
            pool.lost.append(name)
            if devices[name]:
                stage.omissions.append(Omission(name, None, ruled_out[name]))
        elif hardware[name] == usual:
            pool.nodes.append(name)
        else:
            pool.unlike.append(name)
    if run.stage_plan.nodes:
        del pool.lost[run.stage_plan.nodes - len(pool.nodes) :]
    return pool
