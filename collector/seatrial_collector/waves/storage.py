"""The trials of a storage stage. Analysis says which comes next; this makes a task of each node's part."""

import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Any

from seatrial_analysis.findings import Kind, node_of
from seatrial_analysis.inventory import Device
from seatrial_analysis.results import Judgement, Purpose
from seatrial_analysis.storage.evidence import DEFAULT_TOLERANCE, READ, TRAIN, StorageSetup
from seatrial_analysis.storage.judge import trials_at_first
from seatrial_analysis.storage.results import StorageTrial
from seatrial_analysis.wording import count
from seatrial_collector.state import Assignment, Clients, Omission, PeerGroup, Run, Task, Worker
from seatrial_collector.waves.models import unfit_nodes
from seatrial_collector.waves.storage_targets import targets_of
from seatrial_workloads.catalogue import STORAGE, Unsupported


def likely_first_trial(run: Run, judgement: Judgement) -> list[Task]:
    """For a forecast: as if no target or node were ruled out."""
    choose_clients(run, judgement)
    if not run.stages[-1].clients:
        return []
    return next_trial(run, trials_at_first(setup_of(run, len(run.stages) - 1)))


def choose_clients(run: Run, judgement: Judgement) -> None:
    stage, plan = run.stages[-1], run.stage_plan
    workload = STORAGE[plan.workload]
    if not (nodes := _like_nodes(run, judgement)):
        return
    devices = _devices(run, nodes[0])
    try:
        settings = workload.resolve(plan.parameters, devices)
    except Unsupported as error:
        stage.omissions += [Omission(node, None, str(error), unsupported=True) for node in nodes]
        return
    ranks = {node: workload.ranks_per_node(settings, _devices(run, node)) for node in nodes}
    stage.clients = Clients(ranks, f"{len(devices)} x {devices[0].model}", devices[0].kind, settings)


def setup_of(run: Run, index: int) -> StorageSetup:
    plan, clients = run.plan.stages[index], run.stages[index].clients
    assert clients
    targets, reference = targets_of(run.plan, plan)
    return StorageSetup(
        plan.workload,
        targets,
        clients.ranks_by_node,
        clients.hardware,
        clients.device_kind,
        clients.settings,
        reference,
        sorted(set(plan.gpus or ())),
        plan.tolerance or DEFAULT_TOLERANCE,
        plan.needed_gpus,
        plan.minimum or None,
    )


def next_trial(run: Run, wanted: Sequence[StorageTrial]) -> list[Task]:
    """Starts the first. The others are kept for the estimate."""
    stage, workload = run.stages[-1], STORAGE[run.stage_plan.workload]
    if not (wanted and (clients := stage.clients)):
        return []
    trial, stage.wave = wanted[0], stage.wave + 1
    stage.trials.append(trial)
    clients.later_s = [workload.planned_seconds(_settings(run, each)) for each in wanted[1:]]
    own_devices, groups, tasks = workload.uses_devices(clients.settings), {}, []
    for node, ranks in zip(trial.nodes, trial.ranks, strict=True):
        workers, ranks_each = (ranks, 1) if own_devices else (1, ranks)
        if ranks_each not in groups:
            groups[ranks_each], settings = len(stage.groups), _settings(run, trial) | {"ranks": ranks_each}
            stage.groups.append(
                PeerGroup(clients.hardware, clients.device_kind, _title(run, trial), settings, None, "")
            )
        devices = _devices(run, node)[:workers]
        crew = [Worker(rank, device.uuid, groups[ranks_each]) for rank, device in enumerate(devices)]
        purpose = Purpose.CONFIRM if trial.confirms else Purpose.MEASURE
        assignment = Assignment(secrets.randbits(63), node, crew)
        tasks.append(Task(len(run.tasks) + 1, len(run.stages) - 1, stage.wave, purpose, [assignment]))
        run.tasks.append(tasks[-1])
    return tasks


def _devices(run: Run, node: str) -> list[Device]:
    """Where no card is used, a worker is only named after one: so it may be faulty, or gone."""
    plan = run.stage_plan
    if STORAGE[plan.workload].uses_devices(plan.parameters):
        return run.sound_devices(node)
    return run.sound_devices(node) or run.known_devices(node)


def _settings(run: Run, trial: StorageTrial) -> dict[str, Any]:
    clients = run.stages[-1].clients
    assert clients
    own = {"location": run.plan.targets[trial.target].location, "mode": trial.mode, "sweep": trial.sweep}
    return clients.settings | {name: value for name, value in own.items() if value}


def _title(run: Run, trial: StorageTrial) -> str:
    workload = STORAGE[run.stage_plan.workload]
    size = count(len(trial.nodes), "node")
    if workload.name == TRAIN:
        size = f"{trial.mode}, {count(sum(trial.ranks), 'accelerator')}"
    elif workload.name == READ and trial.sweep:
        size += ", every setting"
    return f"{workload.title(_settings(run, trial))}: {trial.target}, {size}"


def _slow_clients(run: Run, judgement: Judgement) -> set[str]:
    """Training adds them last, so that they spoil only its largest counts."""
    if run.stage_plan.workload != TRAIN:
        return set()
    targets, reference = targets_of(run.plan, run.stage_plan)
    names = {each.name for each in (*targets, reference) if each}
    return {each.subject for each in judgement.findings if each.kind is Kind.SLOW and each.part in names}


def _like_nodes(run: Run, judgement: Judgement) -> list[str]:
    """Only real training needs like cards, and sound ones."""
    stage, plan = run.stages[-1], run.stage_plan
    own_devices = STORAGE[plan.workload].uses_devices(plan.parameters)
    of_storage = {each.name for each in run.plan.stages if each.workload in STORAGE}
    of_cards = [each for each in judgement.findings if each.stage not in of_storage]
    unfit = unfit_nodes(run, Judgement(judgement.verdict, "", "", tuple(of_cards))) if own_devices else {}
    unfit |= {node_of(f.subject): "it went offline" for f in judgement.findings if f.kind is Kind.OFFLINE}
    hardware = {
        name: tuple(each.model for each in devices) if own_devices else (devices[0].kind,)
        for name in run.stage_nodes()
        if (devices := _devices(run, name))
    }
    usual = Counter(each for name, each in hardware.items() if name not in unfit).most_common(1)
    nodes: list[str] = []
    slow = _slow_clients(run, judgement)
    for name, each in sorted(hardware.items(), key=lambda pair: pair[0] in slow):
        if len(nodes) == plan.nodes:
            stage.unselected_nodes.append(name)
        elif name in unfit or each != usual[0][0]:
            stage.omissions.append(
                Omission(name, None, unfit.get(name, "its devices differ from most nodes'"))
            )
        else:
            nodes.append(name)
    return nodes
