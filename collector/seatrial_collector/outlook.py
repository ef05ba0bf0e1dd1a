"""What an open run waits for, and how long it has left."""

import time
from collections.abc import Sequence

from seatrial_analysis.results import RunState
from seatrial_analysis.wording import count
from seatrial_collector import scheduling
from seatrial_collector.estimates import Durations, remaining_s
from seatrial_collector.fleet import Fleet
from seatrial_collector.state import Run


def queued_for(run: Run, live: Sequence[Run], fleet: Fleet) -> str:
    if blocker := scheduling.blockers(live).get(run.id):
        return f"run {blocker}, which has some of the same nodes"
    now_s = time.monotonic()
    awaited = scheduling.awaited_nodes(run, lambda name: fleet.presence(name, now_s), fleet.lease_s)
    return f"{count(len(awaited), 'node')} to reconnect" if awaited else ""


def current_stage_left_s(run: Run, fleet: Fleet, durations: Durations) -> float:
    """With the time for which nodes that have gone silent are still awaited."""
    if run.state is not RunState.RUNNING or not (tasks := run.open_tasks()):
        return 0.0
    now_s = time.monotonic()
    silences_s = {
        name: seen.silent_s for name in run.node_names if not (seen := fleet.presence(name, now_s)).online
    }
    awaited_s = [silences_s[a.node] for task in tasks for a in task.assignments if a.node in silences_s]
    patience_s = scheduling.PENDING_PATIENCE * fleet.lease_s
    waiting_s = max(0.0, patience_s - min(awaited_s, default=patience_s))
    return waiting_s + remaining_s(run, tasks, durations, time.time(), silences_s)
