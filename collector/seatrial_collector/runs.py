"""The runs under way: it carries out the scheduler's decisions, and keeps each one in the store."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import Retest
from seatrial_analysis.findings import Finding, State, node_of
from seatrial_analysis.health.causes import key_of
from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import Judgement, Purpose, RunPreview, RunState, RunSummary, TaskState
from seatrial_analysis.standing import results_by_node
from seatrial_analysis.verdict import judge_run
from seatrial_analysis.wording import count
from seatrial_collector import outlook, scheduling, transitions
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.estimates import Durations, Forecast
from seatrial_collector.evidence.run import gather
from seatrial_collector.fleet import Fleet
from seatrial_collector.plans import Plan
from seatrial_collector.progress import failures_of, summarize
from seatrial_collector.retests import FleetNow, RetestDraft, fit_model_stage
from seatrial_collector.state import Run, Task
from seatrial_collector.store.documents import dump
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.reader import reading
from seatrial_collector.waves.stages import next_wave
from seatrial_collector.waves.storage_targets import check_targets

MAX_OPEN_RUNS = 1000
_TICK_S = 0.5
# A longer gap between ticks means that the collector itself was frozen.
_FREEZE_S = 3.0
# The scheduler rests this many times as long as its last step took.
_REST_FACTOR = 50
_SUMMARY_FRESH_S = 0.2
_SUMMARY_FRESH_S_PER_TASK = 0.0005
_MAX_EVENTS = 10_000
_REVIEW_RETRY_S = 10.0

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
        self._store, self._journal, self._fleet, self._dispatch = store, journal, fleet, dispatch
        self._automatic = automatic
        self._wake = asyncio.Event()
        self.results_revision = 0  # counts commits that change what is known of nodes
        self.health_of: Callable[[Iterable[str]], Sequence[Finding]] = lambda _: ()
        self.on_ended: Callable[[Run, Judgement], None] = lambda *_: None
        with reading(store) as reader:
            self._last_id = reader.last_run_id()
            self._durations = Durations(journal, reader.durations())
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

    def preview(self, plan: Plan, names: Sequence[str], cluster: str | None) -> RunPreview:
        return _preview(*self._draft(plan, "", self._select(names, cluster), cluster))

    def preview_retest(self, draft: RetestDraft) -> RunPreview:
        planned = _preview(*self._draft(draft.plan, "", draft.nodes, draft.cluster, draft.retest))
        return replace(planned, notes=(*draft.notes, *planned.notes))

    def submit(self, plan: Plan, text: str, names: Sequence[str], cluster: str | None) -> int:
        return self._submit(*self._draft(plan, text, self._select(names, cluster), cluster))

    def submit_retest(self, draft: RetestDraft) -> int:
        return self._submit(
            *self._draft(draft.plan, draft.plan_text, draft.nodes, draft.cluster, draft.retest)
        )

    def fleet_now(self) -> FleetNow:
        names = list(self._fleet.nodes)
        ailing = {node_of(each.subject) for each in self.health_of(names) if each.state is not State.UNTESTED}
        return FleetNow(self._fleet.snapshot(names, None), ailing)

    def _select(self, names: Sequence[str], cluster: str | None) -> list[str]:
        return self._fleet.select(names, cluster, online_only=self._automatic)

    def _submit(self, run: Run, forecast: Forecast) -> int:
        if len(self.open) >= MAX_OPEN_RUNS:
            raise InputError(f"{MAX_OPEN_RUNS:,} runs are already waiting or under way")
        self._last_id, run.nodes = run.id, {}  # they are looked at again when it starts
        self.open[run.id], self.activity[run.id].later_stages_s = run, forecast.seconds
        log.info("run %d: plan %s on %s", run.id, ascii(run.plan.name), count(len(run.node_names), "node"))
        self._changed(run)
        return run.id

    def _draft(
        self, plan: Plan, text: str, nodes: list[str], cluster: str | None, retest: Retest | None = None
    ) -> tuple[Run, Forecast]:
        fleet = self._fleet
        check_targets(plan)
        for stage in plan.stages:
            if stage.nodes and stage.nodes > len(nodes):
                raise InputError(
                    f"stage {stage.name} asks for {stage.nodes} nodes, but the run has {len(nodes)}"
                )
        simulated = any(fleet.nodes[name].inventory.simulated for name in nodes if name in fleet.nodes)
        run = Run(self._last_id + 1, plan, text, nodes, cluster, time.time(), self._automatic, simulated)
        run.nodes, run.retest = fleet.snapshot(nodes, cluster), retest
        forecast = Forecast(run, self._durations)
        run.estimated_s = forecast.seconds
        return run, forecast

    def stop(self, number: int) -> None:
        run = self.open.get(number)
        if run and run.state in (RunState.QUEUED, RunState.RUNNING):
            run.state = RunState.STOPPING
            for task in run.open_tasks():
                self._dispatch.withdraw(task)
            self._changed(run)

    def delete(self, number: int) -> RunSummary:
        if number in self.open:
            raise InputError(f"run {number} has not ended: stop it first")
        self._journal.delete_run(number)
        self.results_changed()
        self.activity.pop(number, None)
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
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    async def schedule(self) -> None:
        try:
            while True:
                slept_at_s = time.monotonic()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_S):
                        await self._wake.wait()
                self._wake.clear()
                began_s = time.monotonic()
                if began_s - slept_at_s > _FREEZE_S:
                    self._fleet.listening_since_s = began_s
                self._step(began_s)
                rest_s = min(_TICK_S, _REST_FACTOR * (time.monotonic() - began_s))
                await asyncio.sleep(rest_s)
                if time.monotonic() - began_s > _FREEZE_S + rest_s:
                    self._fleet.listening_since_s = time.monotonic()
        finally:
            for activity in self.activity.values():
                if activity.review:
                    activity.review.cancel()

    def _step(self, now_s: float) -> None:
        runs = self.live()
        quiet_s = {run.id: now_s - self.activity[run.id].moved_s for run in runs}
        fleet = self._fleet
        for decision in scheduling.step(
            runs, lambda name: fleet.presence(name, now_s), quiet_s, fleet.lease_s
        ):
            self._apply(decision)

    def _apply(self, decision: scheduling.Decision) -> None:
        match decision:
            case scheduling.Start(run):
                run.state, run.started_at = RunState.RUNNING, time.time()
                run.nodes = self._fleet.snapshot(run.node_names, run.cluster)
                self.activity[run.id].later_stages_s = None
                self._journal.add_run_nodes(run)
                self._changed(run)
            case scheduling.Drop(run, task, message):
                task.message = message
                self.task_changed(run, task)
            case scheduling.Meet(run, task):
                leader, *others = task.assignments
                host, port = leader.ready or ("", 0)
                task.meeting = (
                    host or self._fleet.address_of(leader.node, [each.node for each in others]),
                    port,
                )
                self._dispatch.refresh(task)
                self.task_changed(run, task)
            case scheduling.Place(run, task, nodes):
                if nodes:
                    transitions.assign(run, task, nodes)
                task.state, task.started_at = TaskState.RUNNING, time.time()
                for assignment in task.assignments:
                    assignment.session = self._fleet.connections[assignment.node].session
                self._journal.add_assignments(run, task)
                self._dispatch.add(run, task)
                self.task_changed(run, task)
            case scheduling.Go(run, tasks, steps_by_group, steps_by_task):
                for group, steps in steps_by_group.items():
                    run.stages[-1].groups[group].steps_per_iteration = steps
                now = time.time()
                for task in tasks:
                    task.go_at, task.steps_per_iteration = now, steps_by_task.get(task.number)
                    self._journal.save_task(run, task)
                    self._dispatch.refresh(task)
                self._changed(run)
            case scheduling.Abandon(run, task, assignment, ending, message):
                assignment.end(ending, message)
                if ending is not Ending.STOPPED:
                    self.note_event(run, f"{assignment.node}: {message}", assignment.node)
                self.task_changed(run, task)
            case scheduling.Review(run):
                activity = self.activity[run.id]
                if activity.review is None:
                    self.note_health()
                    activity.review = asyncio.create_task(self._review(run, activity))

    def _changed(self, run: Run) -> None:
        activity = self.activity[run.id]
        activity.revision += 1
        activity.moved_s, activity.summary = time.monotonic(), None
        self._journal.save_run(run, summarize)
        self._wake.set()

    async def _review(self, run: Run, activity: Activity) -> None:
        try:
            revision = activity.revision
            await self._journal.writer.committed()
            last = run.state is RunState.STOPPING or len(run.stages) == len(run.plan.stages)
            judgement, document, by_node = await asyncio.to_thread(self._judge, run.id, not last)
            if activity.revision == revision:
                self._journal.save_node_results(run, by_node)
                self.results_changed()
                await self._move_on(run, judgement, document)
            activity.trouble = ""
        except Exception as error:
            log.exception("run %d could not be judged", run.id)
            activity.trouble = f"the collector, which could not judge it ({error!r}; see its log)"
            await asyncio.sleep(_REVIEW_RETRY_S)
        finally:
            activity.review = None
            self._wake.set()

    def _judge(self, number: int, in_progress: bool) -> tuple[Judgement, str, dict[str, str]]:
        with reading(self._store) as reader:
            run = reader.run(number)
            judgement = judge_run(gather(reader, run, run.plan.rule, in_progress=in_progress))
        by_node = results_by_node(number, time.time(), judgement, run.nodes)
        return judgement, dump(judgement), {node: dump(result) for node, result in by_node.items()}

    async def _move_on(self, run: Run, judgement: Judgement, document: str) -> None:
        stopping = run.state is RunState.STOPPING
        if run.stages:
            wave = len(run.stages) - 1, run.stages[-1].wave
            self._durations.learn(run, [task for task in run.tasks if (task.stage, task.wave) == wave])
        fit_model_stage(run, judgement)
        tasks = None if stopping else next_wave(run, judgement, self._fleet.is_online)
        if tasks is not None:
            for task in tasks:
                self._journal.save_task(run, task)
            self.activity[run.id].later_stages_s = Forecast(run, self._durations, judgement).seconds
            retests = [task for task in tasks if task.purpose is Purpose.CONFIRM]
            if retests and not run.stages[-1].clients:  # storage repeats trials as a matter of course
                nodes = fold(node for task in retests for node in task.pinned or [task.assignments[0].node])
                self.note_event(run, f"running {nodes} again, to confirm warnings")
            self._changed(run)
            return
        self.summary(run.id)
        run.state, run.ended_at = RunState.STOPPED if stopping else RunState.COMPLETED, time.time()
        summary = summarize(run, judgement.verdict)
        self._journal.save_judgement(run, document)
        self._journal.save_run(run, lambda _: summary)
        self._dispatch.remove(run)
        self.on_ended(run, judgement)
        await self._journal.writer.committed()
        self.ended[run.id] = summary
        del self.open[run.id]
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
            activity.later_stages_s = Forecast(run, self._durations).seconds if run.nodes else run.estimated_s
        return round(
            outlook.current_stage_left_s(run, self._fleet, self._durations) + (activity.later_stages_s or 0)
        )


def _preview(run: Run, forecast: Forecast) -> RunPreview:
    summary = replace(summarize(run), id=0)
    return RunPreview(summary, tuple(forecast.tasks), tuple(forecast.notes), forecast.learned)
