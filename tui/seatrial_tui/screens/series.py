"""One unit's iterations, against its peers' median and the normal range."""

from collections.abc import Sequence

from textual.app import ComposeResult

from seatrial_analysis.live import Series
from seatrial_analysis.wording import figure
from seatrial_tui.feed import Feed
from seatrial_tui.look import line, plain
from seatrial_tui.screens.base import Lines, View
from seatrial_tui.widgets.chart import Chart, Curve


class SeriesScreen(View):
    def __init__(self, feed: Feed, run: int, stage: str, subject: str) -> None:
        super().__init__(feed, f"run {run} > {stage} > {subject}")
        self._wanted = run, stage, subject
        self._chart = Chart(id="series")

    def body(self) -> ComposeResult:
        yield Lines(id="legend", classes="line")
        yield self._chart

    def on_mount(self) -> None:
        self.ask("series", lambda client: client.series(*self._wanted), self._take)

    def failed(self, topic: str, message: str, *, quiet: bool) -> None:
        self._chart.say(message)

    def _take(self, series: Series) -> None:
        length = max(len(series.values), len(series.retest), len(series.medians), 2)
        # With too few peers for a range, the floor is what it was held to.
        floor = [series.floor] * length if series.floor and not series.medians else []
        kinds: list[tuple[str, Sequence[float], str, str]] = [
            ("normal range", series.lows, "green", "-"),
            ("", series.highs, "green", "-"),
            ("floor", floor, "green", "-"),
            ("median", series.medians, "green", "="),
            ("retest", series.retest, "cyan", "o"),
            (self._wanted[2], series.values, "magenta", "*"),
        ]
        drawn = [kind for kind in kinds if kind[1]]
        keys = [plain(f"{marker} {name}", colour) for name, _, colour, marker in reversed(drawn) if name]
        self.query_one("#legend", Lines).show(line(*keys))
        floor_text = f"; the floor is {figure(series.floor)}" if series.floor else ""
        self._chart.border_title = plain(f"{series.unit} by iteration{floor_text}")
        curves = [
            Curve(range(1, len(values) + 1), values, colour, marker) for _, values, colour, marker in drawn
        ]
        self._chart.draw(curves, {each: str(each) for each in (1, (length + 1) // 2, length)})
