"""Gathers the stored tasks of a storage stage into the evidence that analysis judges."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from seatrial_analysis.storage.evidence import Client, StorageEvidence, Tried
from seatrial_collector.state import Run, Task
from seatrial_collector.store.iterations import Block, Records, records_by_assignment
from seatrial_collector.waves.storage import setup_of

_LARGEST_VALUE = 1e12
_SKEW_SHARE = 0.05  # of the time that is measured
# The word go reaches one node after another.
_LEAST_SKEW_S, _LEAST_SKEW_S_PER_NODE = 1.0, 0.001
_SIMULATED_SKEW_S_PER_NODE = 0.05  # its agents take turns in one process, whose work has its own clock


def gather_storage(run: Run, index: int, blocks: Iterable[Block]) -> StorageEvidence:
    records, waves = records_by_assignment(blocks), defaultdict(list)
    for task in run.tasks:
        if task.stage == index:
            waves[task.wave].append(task)
    tried = []
    for wave, trial in enumerate(run.stages[index].trials, 1):
        if (tasks := waves[wave]) and all(task.state.ended for task in tasks):
            clients = [each for task in tasks for each in _clients(run, task, records)]
            began_at = [at for task in tasks if (at := task.assignments[0].began_at) is not None]
            measured_s = statistics.median(float(each.seconds.sum()) for each in clients)
            tried.append(Tried(trial, clients, began_together(began_at, measured_s, simulated=run.simulated)))
    return StorageEvidence(setup_of(run, index), tried)


def _clients(run: Run, task: Task, records: dict[int, Records]) -> Iterator[Client]:
    (assignment,) = task.assignments
    rows = records[assignment.id]
    # An agent is not trusted.
    rows = rows[(rows["value"] >= 0) & (rows["value"] < _LARGEST_VALUE) & (rows["seconds"] > 0)]
    rows = rows[rows["seconds"] < _LARGEST_VALUE]
    for worker in assignment.workers:
        own = rows[rows["rank"] == worker.rank]
        own = own[np.unique(own["index"], return_index=True)[1]]
        yield Client(
            assignment.node,
            run.device(assignment.node, worker.device_uuid),
            run.stages[task.stage].groups[worker.group].settings["ranks"],
            task.number,
            assignment.outcomes[worker.rank],
            own["value"].astype(np.float32),
            own["seconds"].astype(np.float32),
        )


def began_together(began_at: Sequence[float], measured_s: float, *, simulated: bool = False) -> bool:
    per_node_s = _SIMULATED_SKEW_S_PER_NODE if simulated else _LEAST_SKEW_S_PER_NODE
    allowed_s = max(_SKEW_SHARE * measured_s, _LEAST_SKEW_S + per_node_s * len(began_at))
    return not began_at or max(began_at) - min(began_at) <= allowed_s
