"""A run's state, as clients see it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from seatrial_analysis.findings import Verdict
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.models.culprits import find_culprits
from seatrial_analysis.outcomes import Ending, Outcome
from seatrial_analysis.results import (
    Purpose,
    RunState,
    RunSummary,
    StageProgress,
    StageState,
    TaskState,
    TaskStatus,
)
from seatrial_collector.evidence.run import blame_order
from seatrial_collector.state import Run, Task

# Per run, so that a detail with thousands of failed tasks still fits a message.
_LOG_BUDGET_CHARS = 32 << 20


def summarize(
    run: Run, verdict: Verdict | None = None, waiting_for: str = "", remaining_s: float | None = None
) -> RunSummary:
    inventories = [record.inventory for record in run.nodes.values() if record.inventory]
    kinds: Counter[DeviceKind] = Counter()
    for inventory in inventories:
        if inventory.devices:
            kinds[inventory.devices[0].kind] += len(inventory.devices)
    tasks: dict[int, list[Task]] = defaultdict(list)
    for task in run.tasks:
        if not task.deleted:
            tasks[task.stage].append(task)
    return RunSummary(
        run.id,
        run.plan.name,
        run.state,
        run.created_at,
        run.started_at,
        run.ended_at,
        verdict,
        run.cluster,
        len(run.node_names),
        kinds[DeviceKind.GPU],
        kinds[DeviceKind.CPU],
        run.simulated,
        waiting_for,
        tuple(_stage_progress(run, index, tasks[index]) for index in range(len(run.plan.stages))),
        run.estimated_s,
        remaining_s,
    )


def _stage_progress(run: Run, index: int, tasks: Sequence[Task]) -> StageProgress:
    plan = run.plan.stages[index]
    if index >= len(run.stages):
        state = StageState.STOPPED if run.state is RunState.STOPPED else StageState.PENDING
        return StageProgress(plan.name, plan.workload, state)
    states = Counter(task.state for task in tasks)
    ended = sum(number for state, number in states.items() if state.ended)
    wave = [task for task in tasks if task.wave == run.stages[index].wave]
    activity = ""
    if tasks and states[TaskState.PENDING] == len(tasks):
        state = StageState.PENDING
    elif tasks and states[TaskState.STOPPED] == len(tasks):
        state = StageState.STOPPED
    elif ended == len(tasks):
        state = StageState.COMPLETED
    else:
        state, activity = StageState.RUNNING, _activity(wave)
    fraction = sum(_fraction(run, task) for task in tasks) / len(tasks) if tasks else 1.0
    stage = run.stages[index]
    if stage.clients and index == len(run.stages) - 1 and run.state is not RunState.COMPLETED:
        return _trials_progress(run, wave, len(tasks), ended)
    if stage.clients and not tasks:
        activity = "left out"
    return StageProgress(plan.name, plan.workload, state, activity, len(tasks), ended, round(fraction, 3))


def _trials_progress(run: Run, wave: Sequence[Task], tasks: int, ended: int) -> StageProgress:
    """Of the storage stage that is under way, or in which the run was stopped."""
    stage, plan = run.stages[-1], run.stage_plan
    assert stage.clients
    state, fraction, activity = StageState.RUNNING, 0.0, "preparing"
    if wave:
        trials = stage.wave + len(stage.clients.later_s)
        fraction = (stage.wave - 1 + sum(_fraction(run, task) for task in wave) / len(wave)) / trials
        doing = "measuring" if any(task.go for task in wave) else "preparing"
        activity = f"trial {stage.wave} of {trials}: {doing}"
    if run.state is RunState.STOPPING:
        activity = "stopping"
    elif run.state is RunState.STOPPED:
        state, activity = StageState.STOPPED, ""
    return StageProgress(plan.name, plan.workload, state, activity, tasks, ended, round(fraction, 3))


def _activity(wave: Sequence[Task]) -> str:
    if all(task.state is not TaskState.RUNNING for task in wave):
        return "waiting for nodes"
    doing = "measuring" if any(task.go and not task.state.ended for task in wave) else "warming up"
    if wave[0].group is None and len(wave[0].assignments) > 1:
        return (
            doing
            if wave[0].wave == 1
            else f"round {wave[0].wave}{', of uplinks' * bool(wave[0].level)}: {doing}"
        )
    if all(task.purpose is Purpose.CONFIRM for task in wave):
        return f"confirming warnings: {doing}"
    return doing if wave[0].wave == 1 else f"trying again: {doing}"


def _fraction(run: Run, task: Task) -> float:
    if task.state in (TaskState.SUCCEEDED, TaskState.FAILED):
        return 1.0
    if not task.assignments:
        return 0.0
    assignment = task.assignments[0]
    return assignment.iterations / run.planned_iterations(task, assignment)


def task_statuses(run: Run) -> tuple[TaskStatus, ...]:
    statuses, budget = [], _LOG_BUDGET_CHARS
    for task in (task for task in run.tasks if not task.deleted):
        failures = failures_of(run, task)
        log = "\n".join(f"--- {subject}: {each.message}\n{each.log}".rstrip() for subject, each in failures)
        log = log[: max(0, budget)]
        budget -= len(log)
        statuses.append(
            TaskStatus(
                task.number,
                run.plan.stages[task.stage].name,
                task.purpose,
                task.state,
                tuple(each.node for each in task.assignments),
                task.started_at,
                task.ended_at,
                f"{failures[0][0]}: {failures[0][1].message}" if failures else task.message,
                log,
                run.title_of(task),
                run.devices_in(task),
            )
        )
    return tuple(statuses)


def failures_of(run: Run, task: Task) -> list[tuple[str, Outcome]]:
    """By subject, the cause before its victims."""
    failures = [
        (run.subject(each.node, worker.device_uuid), outcome)
        for each in task.assignments
        for worker in each.workers
        if (outcome := each.outcomes.get(worker.rank)) and outcome.ending is not Ending.FINISHED
    ]
    culprits = set()
    if task.state is TaskState.FAILED and len(task.assignments) > 1:
        culprits = {rank.subject for rank in find_culprits(run.ranks(task)).ranks}
    return sorted(failures, key=lambda failure: (failure[0] not in culprits, blame_order(failure[1])))
