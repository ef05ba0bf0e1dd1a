"""How a task changes as it gets its nodes, is stopped, and ends."""

import secrets
from collections.abc import Sequence

from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import RunState, TaskState
from seatrial_collector.state import Assignment, Run, Task, Worker
from seatrial_collector.waves.models import update_culprits


def assign(run: Run, task: Task, nodes: Sequence[str]) -> None:
    """A job's ranks are numbered node by node. The last node may have devices to spare."""
    assert task.group is not None
    gpus, rank = run.stages[task.stage].groups[task.group].gpus, 0
    for node in nodes:
        devices = run.sound_devices(node)[: gpus - rank]
        workers = [Worker(rank + index, device.uuid, task.group) for index, device in enumerate(devices)]
        task.assignments.append(Assignment(secrets.randbits(63), node, workers))
        rank += len(workers)


def stop_task(task: Task) -> None:
    task.stopped_by_operator = True
    if task.state is TaskState.PENDING:
        for assignment in task.assignments:
            assignment.end(Ending.STOPPED, "an operator stopped it")


def settle(run: Run, task: Task, now: float) -> None:
    """Brings its state in line with its assignments."""
    endings = {each.ending for a in task.assignments for each in a.outcomes.values()} - {Ending.FINISHED}
    stopping = task.stopped_by_operator or run.state is RunState.STOPPING
    # The other ranks of a job would only wait for one that is gone.
    task.aborted = task.aborted or (bool(endings) and len(task.assignments) > 1 and not stopping)
    if not all(assignment.ended for assignment in task.assignments):
        return
    if not task.assignments:
        task.state = task.state if task.state.ended else TaskState.STOPPED if stopping else TaskState.FAILED
    elif endings == {Ending.STOPPED} or (
        stopping and endings and endings <= {Ending.STOPPED, Ending.PEER_FAILED}
    ):
        task.state = TaskState.STOPPED
    else:
        task.state = TaskState.FAILED if endings else TaskState.SUCCEEDED
    if task.group is not None and task.assignments:
        update_culprits(run, task)
    task.ended_at = task.ended_at or now
