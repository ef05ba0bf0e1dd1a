"""An operator stops or deletes one task."""

import asyncio
from dataclasses import replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.verdict import judge_run
from seatrial_collector.evidence.run import gather
from seatrial_collector.progress import summarize
from seatrial_collector.runs import Runs
from seatrial_collector.state import Run, Task
from seatrial_collector.store.documents import dump
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.reader import reading
from seatrial_collector.transitions import stop_task


class TaskControl:
    def __init__(self, store: Path, journal: Journal, runs: Runs) -> None:
        self._store, self._journal, self._runs = store, journal, runs

    def stop(self, run_number: int, number: int) -> None:
        run = self._runs.open.get(run_number)
        if run is None or (task := _find(run, number)).state.ended:
            raise InputError(f"task {number} of run {run_number} is not running or waiting")
        stop_task(task)
        self._runs.task_changed(run, task)

    async def delete(self, run_number: int, number: int) -> None:
        """Its evidence stays, so that deleting a task never improves a verdict."""
        if (run := self._runs.open.get(run_number)) and not run.state.ended:
            task = _find(run, number)
            task.deleted = True
            if not task.state.ended:
                stop_task(task)
            self._runs.task_changed(run, task)
            return
        await self._journal.writer.saved()
        run, task, document = await asyncio.to_thread(self._without, run_number, number)
        if ended := self._runs.ended.get(run_number):
            self._runs.ended[run_number] = summary = summarize(run, ended.verdict)
            self._journal.save_task(run, task)
            self._journal.save_judgement(run, document)
            self._journal.save_run(run, lambda _: summary)

    def _without(self, run_number: int, number: int) -> tuple[Run, Task, str]:
        """The verdict and findings are kept as they were given; only the dashboard is made anew."""
        with reading(self._store) as reader:
            run, given = reader.run(run_number), reader.judgement(run_number)
            task = _find(run, number)
            task.deleted = True
            fresh = judge_run(gather(reader, run, run.plan.rule, in_progress=False))
        given = given or fresh
        stages = tuple(
            replace(old, models=new.models) for old, new in zip(given.stages, fresh.stages, strict=True)
        )
        return run, task, dump(replace(given, stages=stages, notes=fresh.notes))


def _find(run: Run, number: int) -> Task:
    if not 0 < number <= len(run.tasks) or run.tasks[number - 1].deleted:
        raise InputError(f"run {run.id} has no task {number}: `seatrial show {run.id} --tasks` lists them")
    return run.tasks[number - 1]
