"""Takes a scheduling step whenever something has changed, and carries out its decisions."""

import asyncio
import contextlib
import time
from pathlib import Path

from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import RunState, TaskState
from seatrial_collector import scheduling, transitions
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.fleet import Fleet
from seatrial_collector.reach import address_of
from seatrial_collector.reviews import Reviews
from seatrial_collector.runs import Runs
from seatrial_collector.store.journal import Journal

_TICK_S = 0.5
# It rests this many times as long as its last step took.
_REST_FACTOR = 50


class Scheduler:
    def __init__(self, store: Path, journal: Journal, fleet: Fleet, dispatch: Dispatch, runs: Runs) -> None:
        self._journal, self._fleet, self._dispatch, self._runs = journal, fleet, dispatch, runs
        self._reviews = Reviews(store, journal, fleet, runs)

    async def run(self) -> None:
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_S):
                        await self._runs.wake.wait()
                self._runs.wake.clear()
                began_s = time.monotonic()
                self._step(began_s)
                await asyncio.sleep(min(_TICK_S, _REST_FACTOR * (time.monotonic() - began_s)))
        finally:
            self._reviews.cancel()

    def _step(self, now_s: float) -> None:
        runs = self._runs.live()
        quiet_s = {run.id: now_s - self._runs.activity[run.id].moved_s for run in runs}
        fleet = self._fleet
        fleet.note_awake(now_s)
        for decision in scheduling.step(
            runs, lambda name: fleet.presence(name, now_s), quiet_s, fleet.lease_s
        ):
            self._apply(decision)

    def _apply(self, decision: scheduling.Decision) -> None:
        match decision:
            case scheduling.Start(run):
                run.state, run.started_at = RunState.RUNNING, time.time()
                run.nodes = self._fleet.snapshot(run.node_names, run.cluster)
                self._runs.activity[run.id].later_stages_s = None
                self._journal.add_run_nodes(run)
                self._runs.changed(run)
            case scheduling.Drop(run, task, message):
                task.message = message
                self._runs.task_changed(run, task)
            case scheduling.Meet(run, task):
                leader, *others = task.assignments
                host, port = leader.ready or ("", 0)
                task.meeting = (
                    host or address_of(self._fleet, leader.node, [each.node for each in others]),
                    port,
                )
                self._dispatch.refresh(task)
                self._runs.task_changed(run, task)
            case scheduling.Place(run, task, nodes):
                if nodes:
                    transitions.assign(run, task, nodes)
                task.state, task.started_at = TaskState.RUNNING, time.time()
                for assignment in task.assignments:
                    assignment.session = self._fleet.connections[assignment.node].session
                self._journal.add_assignments(run, task)
                self._dispatch.add(run, task)
                self._runs.task_changed(run, task)
            case scheduling.Go(run, tasks, steps_by_group, steps_by_task):
                for group, steps in steps_by_group.items():
                    run.stages[-1].groups[group].steps_per_iteration = steps
                now = time.time()
                for task in tasks:
                    task.go_at, task.steps_per_iteration = now, steps_by_task.get(task.number)
                    self._journal.save_task(run, task)
                    self._dispatch.refresh(task)
                self._runs.changed(run)
            case scheduling.Abandon(run, task, assignment, ending, message):
                assignment.end(ending, message)
                if ending is not Ending.STOPPED:
                    self._runs.note_event(run, f"{assignment.node}: {message}", assignment.node)
                self._runs.task_changed(run, task)
            case scheduling.Review(run):
                self._reviews.begin(run)
