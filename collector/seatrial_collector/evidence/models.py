"""Gathers the stored tasks of a model stage into the evidence that analysis judges."""

import json
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.models.evidence import Job, JobsEvidence, ModelRuns, Prices, Values
from seatrial_analysis.results import TaskState
from seatrial_collector.state import PeerGroup, Run, Task
from seatrial_collector.store.iterations import Block, Records, records_by_assignment
from seatrial_workloads.catalogue import SCALING

_VERSIONS = ("driver", "kernel")


def gather_jobs(run: Run, index: int, blocks: Iterable[Block]) -> JobsEvidence:
    stage, plan = run.stages[index], run.plan.stages[index]
    records = records_by_assignment(blocks)
    jobs: dict[tuple[int, bool], list[Job]] = defaultdict(list)
    for task in run.tasks:
        if task.stage == index and task.group is not None and task.state.ended:
            group = stage.groups[task.group]
            jobs[group.model, group.probe].append(job_of(run, task, group, records))
    models = []
    for model, group in sorted({group.model: group for group in stage.groups if not group.probe}.items()):
        facts, gpu = SCALING.describe(group.settings), find_gpu(group.hardware)
        models.append(
            ModelRuns(
                facts.model,
                facts.configuration,
                group.hardware,
                facts.parameters,
                facts.batch_size,
                facts.model_flops_per_sample,
                facts.hardware_flops_per_sample,
                facts.tokens_per_sample,
                gpu.peak_tflops(facts.peak_dtype) if gpu else None,
                jobs[model, False],
                jobs[model, True],
            )
        )
    prices = Prices(**run.plan.prices.model_dump())
    return JobsEvidence(
        models, stage.refusals, plan.minimum_efficiency, prices, run.plan.network.chooses_sockets
    )


def job_of(run: Run, task: Task, group: PeerGroup, records: dict[int, Records]) -> Job:
    seconds, compute = np.empty(0, np.float32), np.empty((0, 0), np.float32)
    if task.state is TaskState.SUCCEEDED:
        seconds, compute = _timings(task, group, records)
    return Job(
        task.number,
        task.state,
        group.gpus,
        task.purpose,
        run.ranks(task),
        task.message,
        task.deleted,
        group.stands_in_for,
        seconds,
        compute,
        task.steps_per_iteration or group.steps_per_iteration or 1,
        _settings(run, task, group),
    )


def _timings(task: Task, group: PeerGroup, records: dict[int, Records]) -> tuple[Values, Values]:
    shape = group.gpus, group.settings["iterations"]
    seconds, compute = np.full(shape, np.nan, np.float32), np.full(shape, np.nan, np.float32)
    for assignment in task.assignments:
        rows = records[assignment.id]
        # An agent is trusted for its own ranks alone.
        own = np.isin(rows["rank"], [worker.rank for worker in assignment.workers]) & (
            rows["index"] < shape[1]
        )
        rows = rows[own & (rows["seconds"] > 1e-9) & (rows["seconds"] < 1e9)]
        seconds[rows["rank"], rows["index"]] = rows["seconds"]
        compute[rows["rank"], rows["index"]] = np.minimum(rows["compute_seconds"], 1e9)
    whole = ~np.isnan(seconds).any(axis=0)
    if 2 * whole.sum() < shape[1]:
        return seconds[0, :0], compute[:, :0]
    return np.median(seconds[:, whole], axis=0), compute[:, whole]


def _settings(run: Run, task: Task, group: PeerGroup) -> dict[str, str]:
    settings = {k: v if isinstance(v, str) else json.dumps(v) for k, v in group.settings.items()}
    settings |= run.plan.network.environment | {"steps_per_iteration": str(group.steps_per_iteration)}
    if run.plan.network.interface:
        settings["interface"] = run.plan.network.interface
    inventories = [each for a in task.assignments if (each := run.nodes[a.node].inventory)]
    for name in _VERSIONS:
        if versions := {each.versions[name] for each in inventories if name in each.versions}:
            settings[name] = ", ".join(sorted(versions))
    return settings
