"""Follows a run to its end, with progress on standard error."""

import contextlib
import time
from collections.abc import Callable

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from seatrial_analysis.errors import InputError
from seatrial_analysis.results import RunDetail, RunSummary, RunUpdate, StageProgress, StageState
from seatrial_analysis.wording import duration
from seatrial_cli.output import EXIT_INCOMPLETE, plain, stderr, tell
from seatrial_proto.client import Client
from seatrial_proto.failures import ConnectionFailure

_RECONNECT_PATIENCE_S = 300.0
_RECONNECT_INTERVAL_S = 1.0
_SHOWN_EVENTS = 20


class Follower:
    def __init__(self, client: Client, run: int, reconnect: Callable[[], Client]) -> None:
        self._client, self._run, self._reconnect = client, run, reconnect
        self._said: dict[str, str] = {}
        self._events = 0
        self._stop_wanted = False

    def follow(self) -> RunDetail:
        """Ctrl-C stops the run, which keeps its results so far. A second one stops the waiting."""
        with contextlib.suppress(KeyboardInterrupt):
            return self.wait()
        tell("Stopping the run; the results so far are kept.")
        self._stop_wanted = True
        try:
            return self.wait()
        except KeyboardInterrupt:
            tell(f"No longer waiting: see `seatrial show {self._run}`.")
            raise SystemExit(EXIT_INCOMPLETE) from None

    def wait(self, rule: str | None = None) -> RunDetail:
        """Only watches."""
        lost_at_s: float | None = None
        while True:
            try:
                if lost_at_s is not None:
                    self._client.close()
                    self._client, lost_at_s = self._reconnect(), None
                    tell("The collector is back.")
                if self._stop_wanted:
                    self._client.stop_run(self._run)
                self._watch()
                return self._client.run(self._run, rule=rule)
            except ConnectionFailure as failure:
                if lost_at_s is None:
                    lost_at_s = time.monotonic()
                    tell("Lost the collector; trying again. The run resumes when it is back.", "yellow")
                if not failure.passing or time.monotonic() - lost_at_s > _RECONNECT_PATIENCE_S:
                    raise InputError(f"{failure}; see `seatrial show {self._run}` later") from None
                time.sleep(_RECONNECT_INTERVAL_S)

    def _watch(self) -> None:
        if not stderr.is_terminal or stderr.is_dumb_terminal:
            for update in self._client.watch(self._run):
                self._announce(update)
                for stage in update.run.stages:
                    if stage.state is not StageState.PENDING:
                        left = _time_left(update.run) if stage.state is StageState.RUNNING else ""
                        self._say_once(f"stage {stage.name}", f"{stage.name}: {_activity(stage)}", left)
            return
        with Live(console=stderr, transient=True, redirect_stdout=False, redirect_stderr=False) as live:
            for update in self._client.watch(self._run):
                self._announce(update)
                live.update(_bars(update.run))

    def _announce(self, update: RunUpdate) -> None:
        run = update.run
        if run.started_at is not None:
            self._say_once("start", f"Run {run.id} has started.")
        self._say_once("waiting", f"Run {run.id} waits for {run.waiting_for}" if run.waiting_for else "")
        for event in update.events:
            self._events += 1
            if self._events <= _SHOWN_EVENTS:
                tell(event, "yellow")
            elif self._events == _SHOWN_EVENTS + 1:
                tell("... and more, which the verdict will list", "yellow")

    def _say_once(self, topic: str, text: str, aside: str = "") -> None:
        if text and self._said.get(topic) != text:
            tell(f"{text} ({aside})" if aside else text)
        self._said[topic] = text


def _activity(stage: StageProgress) -> str:
    return stage.activity or stage.state


def _bars(run: RunSummary) -> Group:
    table = Table.grid(padding=(0, 2))
    for stage in run.stages:
        tasks = f"{stage.tasks_ended}/{stage.tasks} tasks" if stage.tasks else ""
        bar = ProgressBar(1.0, stage.fraction, width=24)
        table.add_row(plain(stage.name), bar, f"{stage.fraction:4.0%}", tasks, plain(_activity(stage)))
    return Group(table, plain(_time_left(run), "dim"))


def _time_left(run: RunSummary) -> str:
    return "" if run.remaining_s is None else f"about {duration(run.remaining_s)} left"
