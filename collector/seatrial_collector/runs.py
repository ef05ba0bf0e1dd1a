"""The runs, open and ended: it numbers them, keeps each change in the store, and says how they stand."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Finding, State, node_of
from seatrial_analysis.health.causes import key_of
from seatrial_analysis.results import Judgement, RunState, RunSummary, TaskState
from seatrial_analysis.wording import count
from seatrial_collector import outlook, transitions
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.drafts import Draft
from seatrial_collector.estimates import Durations, Forecast
from seatrial_collector.fleet import Fleet
from seatrial_collector.progress import failures_of, summarize
from seatrial_collector.retests import FleetNow
from seatrial_collector.state import Run, Task
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.reader import reading

MAX_OPEN_RUNS = 1000
_SUMMARY_FRESH_S = 0.2
_SUMMARY_FRESH_S_PER_TASK = 0.0005
_MAX_EVENTS = 10_000

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Activity:
    """What is known of an open run beyond what is stored."""

    moved_s: float = field(default_factory=time.monotonic)
    events: list[str] = field(default_factory=list)
    revision: int = 0  # counts changes that could alter the verdict
    review: asyncio.Task[None] | None = None
    trouble: str = ""
    later_stages_s: float | None = None
    summary: RunSummary | None = None
    summarized_s: float = 0.0


class Runs:
    def __init__(
        self, store: Path, journal: Journal, fleet: Fleet, dispatch: Dispatch, automatic: bool
    ) -> None:
        self._journal, self._fleet, self._dispatch = journal, fleet, dispatch
        self._automatic = automatic
        self.wake = asyncio.Event()  # the scheduler
        self.results_revision = 0  # counts commits that change what is known of nodes
        self.health_of: Callable[[Iterable[str]], Sequence[Finding]] = lambda _: ()
        self.on_ended: Callable[[Run, Judgement], None] = lambda *_: None
        with reading(store) as reader:
            self._last_id = reader.last_run_id()
            self.durations = Durations(journal, reader.durations())
            self.open = {run.id: run for run in reader.open_runs()}
            self.ended = {summary.id: summary for summary in reader.summaries() if summary.state.ended}
        self.activity: dict[int, Activity] = defaultdict(Activity)
        for run in self.open.values():
            for task in run.tasks:
                if task.started_at is not None:
                    dispatch.add(run, task)

    def find(self, name: str) -> int:
        numbers = {*self.open, *self.ended}
        if not numbers:
            raise InputError("there are no runs yet")
        name = name.strip().lower()
        if name == "last":
            return max(numbers)
        if not (name.isascii() and name.isdigit() and len(name) < 19 and int(name) in numbers):
            raise InputError(f"there is no run {name[:40]!r}: `seatrial runs` lists them")
        return int(name)

    def live(self) -> list[Run]:
        """An automatic collector leaves an operator's runs alone: their agents cannot reach it."""
        return [
            run
            for run in self.open.values()
            if not run.state.ended
            and (run.automatic or not self._automatic or run.state is RunState.STOPPING)
        ]

    def summary(self, number: int) -> RunSummary:
        if number in self.ended:
            return self.ended[number]
        if number not in self.open:
            raise InputError(f"run {number} was deleted")
        run, activity, now_s = self.open[number], self.activity[number], time.monotonic()
        fresh_s = _SUMMARY_FRESH_S + _SUMMARY_FRESH_S_PER_TASK * len(run.tasks)
        # A run is not shown as ended until that is committed.
        if activity.summary is None or (now_s - activity.summarized_s > fresh_s and not run.state.ended):
            activity.summary, activity.summarized_s = (
                summarize(run, None, self._waiting_for(run), self._remaining_s(run)),
                now_s,
            )
        return activity.summary

    def fleet_now(self) -> FleetNow:
        names = list(self._fleet.nodes)
        ailing = {node_of(each.subject) for each in self.health_of(names) if each.state is not State.UNTESTED}
        return FleetNow(self._fleet.snapshot(names, None), ailing)

    def submit(self, draft: Draft) -> int:
        if len(self.open) >= MAX_OPEN_RUNS:
            raise InputError(f"{MAX_OPEN_RUNS:,} runs are already waiting or under way")
        self._last_id += 1
        run = replace(draft.run, id=self._last_id, nodes={})  # they are looked at again when it starts
        self.open[run.id], self.activity[run.id].later_stages_s = run, run.estimated_s
        log.info("run %d: plan %s on %s", run.id, ascii(run.plan.name), count(len(run.node_names), "node"))
        self.changed(run)
        return run.id

    def stop(self, number: int) -> None:
        run = self.open.get(number)
        if run and run.state in (RunState.QUEUED, RunState.RUNNING):
            run.state = RunState.STOPPING
            for task in run.open_tasks():
                self._dispatch.withdraw(task)
            self.changed(run)

    def delete(self, number: int) -> RunSummary:
        if number in self.open:
            raise InputError(f"run {number} has not ended: stop it first")
        self._journal.delete_run(number)
        self.results_changed()
        return self.ended.pop(number)

    def results_changed(self) -> None:
        def count_it(_: object) -> None:
            self.results_revision += 1

        self._journal.writer.committed().add_done_callback(count_it)

    def note_event(self, run: Run, text: str, subject: str | None = None) -> None:
        if subject:
            self._fleet.note_event(node_of(subject), f"run {run.id}: {text}")
        if len(events := self.activity[run.id].events) < _MAX_EVENTS:
            events.append(text)

    def note_health(self) -> None:
        """A run keeps what holds on its nodes, at its worst, since a finding may clear before the verdict."""
        for run in self.live():
            if run.state is RunState.QUEUED or self.activity[run.id].review:
                continue
            kept = {key_of(finding): finding for finding in run.health}
            news = [
                finding
                for finding in self.health_of(run.node_names)
                if (known := kept.get(key_of(finding))) is None
                or (
                    (finding.state, finding.kind) != (known.state, known.kind)
                    and (finding.state.rank <= known.state.rank)
                )
            ]
            if news and len(kept) < _MAX_EVENTS:
                run.health = [*(kept | {key_of(finding): finding for finding in news}).values()]
                self._journal.save_run(run, summarize)

    def task_changed(self, run: Run, task: Task) -> None:
        before = task.state, task.aborted
        accused = [each for each in run.tasks if each.culprits] if task.group is not None else []
        transitions.settle(run, task, time.time())
        for cleared in (each for each in accused if not each.culprits):
            self._journal.save_task(run, cleared)
        if (task.state, task.aborted) != before or task.stopped_by_operator:
            self._dispatch.refresh(task)
            if task.state is TaskState.FAILED and len(task.assignments) > 1:
                subject, outcome = failures_of(run, task)[0]
                self.note_event(
                    run, f"task {task.number} failed: {subject}: {outcome.message[:300]}", subject
                )
        activity = self.activity[run.id]
        activity.revision += 1
        activity.moved_s = time.monotonic()
        self._journal.save_task(run, task)
        self.wake.set()

    def changed(self, run: Run) -> None:
        activity = self.activity[run.id]
        activity.revision += 1
        activity.moved_s, activity.summary = time.monotonic(), None
        self._journal.save_run(run, summarize)
        self.wake.set()

    async def end(self, run: Run, judgement: Judgement, document: str) -> None:
        """`document` is the judgement as it is stored."""
        self.summary(run.id)
        run.state = RunState.STOPPED if run.state is RunState.STOPPING else RunState.COMPLETED
        run.ended_at = time.time()
        summary = summarize(run, judgement.verdict)
        self._journal.save_judgement(run, document)
        self._journal.save_run(run, lambda _: summary)
        self._dispatch.remove(run)
        self.durations.forget_pace(run)
        self.on_ended(run, judgement)
        await self._journal.writer.committed()
        self.ended[run.id] = summary
        del self.open[run.id], self.activity[run.id]
        log.info("run %d: %s", run.id, judgement.verdict)

    def _waiting_for(self, run: Run) -> str:
        if error := self._journal.writer.error:
            return f"the collector's store, which cannot be written ({error})"
        runs = self.live()
        if run not in runs:
            return "`seatrial collector` to be started again"
        if run.state is RunState.QUEUED:
            return outlook.queued_for(run, runs, self._fleet)
        return self.activity[run.id].trouble

    def _remaining_s(self, run: Run) -> float | None:
        """Of its own work: a queued run has the wait before it too."""
        activity = self.activity[run.id]
        if run.state is RunState.STOPPING:
            return None
        if activity.later_stages_s is None:
            activity.later_stages_s = Forecast(run, self.durations).seconds if run.nodes else run.estimated_s
        return round(
            outlook.current_stage_left_s(run, self._fleet, self.durations) + (activity.later_stages_s or 0)
        )
