"""A run's storage results, one target of one stage at a time: its charts, over its answers and tables."""

from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll

from seatrial_analysis.findings import STORAGE, Finding
from seatrial_analysis.results import RunDetail, RunSummary, StageState
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.storage.wording import method_marks
from seatrial_analysis.wording import count
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import line, plain
from seatrial_tui.screens.base import Lines, View
from seatrial_tui.screens.following import Following
from seatrial_tui.screens.sheets import Sheets
from seatrial_tui.storage_lines import drawings, storage_lines
from seatrial_tui.widgets.chart import Chart


@dataclass(frozen=True)
class _Sheet:
    stage: str
    result: StorageResult
    trials_left: int  # of its stage

    def relevance(self, finding: Finding | None, run: RunSummary) -> tuple[bool, ...]:
        own_stage = bool(finding and finding.stage == self.stage)
        named = bool(finding and self.result.target in (finding.subject.removeprefix(STORAGE), finding.part))
        running = any(each.name == self.stage and each.state is StageState.RUNNING for each in run.stages)
        return own_stage and named, own_stage, running, self.result.knee is not None


class StorageScreen(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "turn(1)", "next", priority=True),
        Binding("l", "turn(1)", show=False),
        Binding("left,h", "turn(-1)", show=False, priority=True),
        Binding("z", "zoom", "charts or not"),
    ]
    AUTO_FOCUS = "#sheet"

    def __init__(self, feed: Feed, number: int, finding: Finding | None = None) -> None:
        """It opens on the finding's target, or else on the stage under way, or else on a knee."""
        super().__init__(feed, f"runs > {number} > storage")
        self._number, self._finding = number, finding
        self._following = Following(self, self._take)
        self._run: RunSummary | None = None
        self._sheets: Sheets[_Sheet] = Sheets(lambda each: (each.stage, each.result.target))
        self._charts_wanted = True
        self._drawn: object = None
        self._charts = Chart(id="first"), Chart(id="second")

    def body(self) -> ComposeResult:
        yield Lines(id="target", classes="line")
        yield Lines(id="method", classes="line")
        yield Horizontal(*self._charts, id="plots")
        yield VerticalScroll(Lines(id="tables"), id="sheet", classes="panel")

    def present(self, picture: Picture) -> None:
        if run := picture.runs.get(self._number):
            self._following.follow(run)
        self._draw()

    def action_turn(self, step: int) -> None:
        self._sheets.turn(step)
        self.query_one("#sheet", VerticalScroll).scroll_home(animate=False)
        self._draw()

    def action_zoom(self) -> None:
        self._charts_wanted = not self._charts_wanted
        self._draw()

    def _take(self, detail: RunDetail) -> None:
        sheets = [
            _Sheet(stage.name, result, len(stage.next_trials))
            for stage in detail.judgement.stages
            for result in stage.storage
        ]
        self._sheets.replace(sheets, lambda each: each.relevance(self._finding, detail.run))
        self._run = detail.run
        self.update_view()

    def _draw(self) -> None:
        heading, plots, run = self.query_one("#target", Lines), self.query_one("#plots"), self._run
        if run is None or (sheet := self._sheets.current) is None:
            heading.show(plain("…" if run is None else "This run has tested no storage so far."))
            plots.display = False
            return
        target = plain(sheet.result.target, "bold")
        heading.show(line(self._sheets.place, sheet.stage, target, sheet.result.location))
        if (basis := (sheet, self._charts_wanted)) == self._drawn:
            return
        self._drawn = basis
        # On a line of their own, where no long name can push them out of view.
        marks = [f"partial: {count(sheet.trials_left, 'trial')} left"] if sheet.trials_left else []
        marks += method_marks(sheet.result, run)
        self.query_one("#method", Lines).show(plain("; ".join(marks), "magenta"))
        self.query_one("#tables", Lines).show(storage_lines(sheet.result, run))
        drawn = drawings(sheet.result, run) if self._charts_wanted else []
        plots.display = bool(drawn)
        for number, chart in enumerate(self._charts):
            chart.display = number < len(drawn)
        for chart, drawing in zip(self._charts, drawn, strict=False):
            chart.border_title, chart.border_subtitle = plain(drawing.title), drawing.legend
            chart.draw(drawing.curves, drawing.ticks, span=drawing.span)
