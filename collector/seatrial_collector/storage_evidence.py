"""Gathers the stored tasks of a storage stage into the evidence that analysis judges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from seatrial_analysis.storage_evidence import Client, StorageEvidence, Tried
from seatrial_collector.job_evidence import records_by_assignment
from seatrial_collector.state import Run, Task
from seatrial_collector.storage_waves import setup_of
from seatrial_proto.iterations import RECORD_FIELDS

_LARGEST_VALUE = 1e12


def gather_storage(run: Run, index: int, blocks: Iterable[list[tuple[int, bytes]]]) -> StorageEvidence:
    records, waves = records_by_assignment(blocks), defaultdict(list)
    for task in run.tasks:
        if task.stage == index:
            waves[task.wave].append(task)
    tried = [
        Tried(trial, [each for task in tasks for each in _clients(run, task, records)], _together(tasks))
        for wave, trial in enumerate(run.stages[index].trials, 1)
        if (tasks := waves[wave]) and all(task.state.ended for task in tasks)
    ]
    return StorageEvidence(setup_of(run, index), tried)


def _clients(run: Run, task: Task, records: dict[int, bytearray]) -> Iterator[Client]:
    (assignment,) = task.assignments
    rows = np.frombuffer(records[assignment.id], np.dtype(RECORD_FIELDS))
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


def _together(tasks: list[Task]) -> bool:
    return len({task.go_at for task in tasks if task.go}) <= 1
