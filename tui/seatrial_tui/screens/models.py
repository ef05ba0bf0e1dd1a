"""Per model: its scalability against the ideal, and its throughput, MFU and latency by device count."""

from collections.abc import Callable, Iterator

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll

from seatrial_analysis.models.results import ModelResult, ScalePoint
from seatrial_analysis.results import RunDetail
from seatrial_analysis.wording import figure
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import bar, cell, devices_of, line, plain
from seatrial_tui.screens.base import Lines, View
from seatrial_tui.screens.following import Following
from seatrial_tui.widgets.chart import Chart, Curve
from seatrial_tui.widgets.rows import Rows

_MOST_LISTED = 4
_COUNT_WIDTH, _FIGURE_WIDTH, _SCORE_WIDTH = 6, 7, 11
_BARS: dict[str, tuple[Callable[[ScalePoint], float | None], Callable[[float], str]]] = {
    "samples/s": (lambda point: point.throughput.value, figure),
    "MFU": (lambda point: point.mfu.value if point.mfu else None, "{:.1%}".format),
    "step ms": (lambda point: 1000 * point.latency_s.value, figure),
}


class ModelsScreen(View):
    def __init__(self, feed: Feed, number: int | None = None) -> None:
        """With no number, it shows the newest run whose model stage has begun."""
        super().__init__(feed, "models")
        self._number = number
        self._following = Following(self, self._take)
        self._models: Rows[ModelResult] = Rows(
            _model_line, lambda each: (each.model, each.configuration), id="models", opens=False
        )
        self._chart = Chart(id="scalability")

    def body(self) -> ComposeResult:
        self._models.empty = "No model has been measured yet: press n, and pick llm or vision."
        self._chart.border_title = Text.assemble(
            "scalability  ", ("● score", "magenta"), "  ", ("⠤⠒ ideal", "green")
        )
        yield self._models
        yield Container(self._chart, VerticalScroll(Lines(id="bars"), classes="panel"), id="figures")

    def present(self, picture: Picture) -> None:
        modelled = [
            n
            for n, run in picture.runs.items()
            if any(s.workload == "scaling" and s.tasks for s in run.stages)
        ]
        if run := picture.runs.get(self._number or max(modelled, default=0)):
            self.place = f"models > run {run.id} {run.plan}, {devices_of(run)}"
            self._following.follow(run)
        else:
            self.place = "models"
            self._models.show([])
        self._draw()

    def _take(self, detail: RunDetail) -> None:
        self._models.show([model for stage in detail.judgement.stages for model in stage.models])
        self._models.styles.height = 2 + min(_MOST_LISTED, max(1, len(self._models.items)))
        self.update_view()

    @on(Rows.Moved)
    def _draw(self) -> None:
        model, bars = self._models.current, self.query_one("#bars", Lines)
        bars.show(_bar_lines(model, bars.size.width) if model else [])
        if model is None or len(model.points) < 2:
            self._chart.say("It takes two device counts." if model else " ")
            return
        ideals = [point.ideal for point in model.points]
        scores = [point.score.value for point in model.points]
        curves = [Curve(ideals, ideals, "green"), Curve(ideals, scores, "magenta", "●", joined=False)]
        self._chart.draw(curves, {point.ideal: str(point.gpus) for point in model.points})


def _model_line(model: ModelResult) -> Text:
    return line(plain(model.model, "bold"), model.configuration, model.hardware)


def _bar_lines(model: ModelResult, width: int) -> Iterator[Text]:
    column = max(_FIGURE_WIDTH + 3, (width - _COUNT_WIDTH - _SCORE_WIDTH - 1) // len(_BARS) - 1)
    headings = [
        cell("count", _COUNT_WIDTH),
        cell("score/ideal", _SCORE_WIDTH),
        *(cell(name, column) for name in _BARS),
    ]
    yield plain(line(*headings, gap=" ").plain, "bold")
    for point in model.points:
        cells = [
            cell(f"{point.gpus:,}", _COUNT_WIDTH),
            cell(f"{point.score.value:.2f}/{point.ideal:.2f}", _SCORE_WIDTH),
        ]
        for name, (value_of, form) in _BARS.items():
            value, most = (
                value_of(point),
                1.0 if name == "MFU" else max(value_of(p) or 0 for p in model.points),
            )
            text = (
                line(cell(form(value), _FIGURE_WIDTH), bar(value / most, column - _FIGURE_WIDTH - 1), gap=" ")
                if value
                else plain("unknown")
            )
            cells.append(cell(text, column))
        yield line(*cells, gap=" ")
    for point in model.points:
        if point.straggler:
            yield plain(
                f"! at {point.gpus:,}, {point.straggler} cost {point.straggler_cost or 0:.0%}", "magenta"
            )
