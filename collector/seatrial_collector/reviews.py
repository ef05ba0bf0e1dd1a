"""Once a wave of tasks has ended: judges the run from the store, and then moves it on or ends it."""

import asyncio
import logging
import time
from collections.abc import Mapping
from pathlib import Path

from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.results import Judgement, Purpose, RunState
from seatrial_analysis.standing import results_by_node
from seatrial_analysis.verdict import judge_run
from seatrial_collector.estimates import Forecast
from seatrial_collector.evidence.run import gather
from seatrial_collector.fleet import Fleet
from seatrial_collector.runs import Activity, Runs
from seatrial_collector.state import Run
from seatrial_collector.store.documents import dump
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.reader import reading
from seatrial_collector.waves.retests import fit_model_stage
from seatrial_collector.waves.stages import next_wave

_RETRY_S = 10.0

log = logging.getLogger(__name__)


class Reviews:
    def __init__(self, store: Path, journal: Journal, fleet: Fleet, runs: Runs) -> None:
        self._store, self._journal, self._fleet, self._runs = store, journal, fleet, runs

    def begin(self, run: Run) -> None:
        """Unless one of that run is under way."""
        activity = self._runs.activity[run.id]
        if activity.review is None:
            self._runs.note_health()
            activity.review = asyncio.create_task(self._review(run, activity))

    def cancel(self) -> None:
        for activity in self._runs.activity.values():
            if activity.review:
                activity.review.cancel()

    async def _review(self, run: Run, activity: Activity) -> None:
        try:
            revision = activity.revision
            await self._journal.writer.committed()
            last = run.state is RunState.STOPPING or len(run.stages) == len(run.plan.stages)
            judgement, document, by_node = await asyncio.to_thread(
                self._judge, run.id, self._fleet.inventories(), not last
            )
            if activity.revision == revision:
                self._journal.save_node_results(run, by_node)
                self._runs.results_changed()
                if not self._move_on(run, judgement):
                    await self._runs.end(run, judgement, document)
            activity.trouble = ""
        except Exception as error:
            log.exception("run %d could not be judged", run.id)
            activity.trouble = f"the collector, which could not judge it ({error!r}; see its log)"
            await asyncio.sleep(_RETRY_S)
        finally:
            activity.review = None
            self._runs.wake.set()

    def _judge(
        self, number: int, inventories: Mapping[str, Inventory], in_progress: bool
    ) -> tuple[Judgement, str, dict[str, str]]:
        with reading(self._store) as reader:
            run = reader.run(number, inventories)
            judgement = judge_run(gather(reader, run, run.plan.rule, in_progress=in_progress))
        by_node = results_by_node(number, time.time(), judgement, run.nodes)
        return judgement, dump(judgement), {node: dump(result) for node, result in by_node.items()}

    def _move_on(self, run: Run, judgement: Judgement) -> bool:
        """Returns whether there is a next wave."""
        runs = self._runs
        if run.stages:
            wave = len(run.stages) - 1, run.stages[-1].wave
            runs.durations.learn(run, [task for task in run.tasks if (task.stage, task.wave) == wave])
        fit_model_stage(run, judgement)
        tasks = None if run.state is RunState.STOPPING else next_wave(run, judgement, self._fleet.is_online)
        if tasks is None:
            return False
        for task in tasks:
            self._journal.save_task(run, task)
        runs.activity[run.id].later_stages_s = Forecast(run, runs.durations, judgement).seconds
        retests = [task for task in tasks if task.purpose is Purpose.CONFIRM]
        if retests and not run.stages[-1].clients:  # storage repeats trials as a matter of course
            nodes = fold(node for task in retests for node in task.pinned or [task.assignments[0].node])
            runs.note_event(run, f"running {nodes} again, to confirm warnings")
        runs.changed(run)
        return True
