"""Every run, the newest first."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from seatrial_analysis.results import RunSummary
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import NO_RUNS, badge, bar, cell, clock, devices_of, line, progress_of, time_left
from seatrial_tui.screens.controls import Controls
from seatrial_tui.screens.models import ModelsScreen
from seatrial_tui.screens.run import RunScreen
from seatrial_tui.widgets.rows import Rows


class RunsScreen(Controls):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "stop", "stop"),
        Binding("d", "delete", "delete"),
        Binding("b", "models", show=False),
    ]

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed, "runs")
        self._runs: Rows[RunSummary] = Rows(_run_line, lambda run: run.id, id="runs", empty=NO_RUNS)

    def body(self) -> ComposeResult:
        yield self._runs

    def present(self, picture: Picture) -> None:
        self._runs.show([picture.runs[number] for number in sorted(picture.runs, reverse=True)])

    @on(Rows.Chosen)
    def _open(self) -> None:
        if run := self._runs.current:
            self.app.push_screen(RunScreen(self.feed, run.id))

    def action_models(self) -> None:
        if run := self._runs.current:
            self.app.push_screen(ModelsScreen(self.feed, run.id))

    def action_stop(self) -> None:
        if run := self._runs.current:
            self.stop_run(run)

    def action_delete(self) -> None:
        if run := self._runs.current:
            self.delete_run(run)


def _run_line(run: RunSummary) -> Text:
    start = (cell(str(run.id), 3), cell(run.plan, 10), badge(run.state, 11))
    if run.verdict:
        return line(*start, badge(run.verdict, 12), clock(run.created_at), devices_of(run), gap=" ")
    return line(*start, bar(progress_of(run), 12), time_left(run), f" {devices_of(run)}", gap=" ")
