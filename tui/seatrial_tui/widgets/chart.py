"""A line chart in the terminal's own colours."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.app import RenderResult
from textual_plotext import PlotextPlot

from seatrial_analysis.wording import figure
from seatrial_tui.look import plain

_LEAST_WIDTH, _LEAST_HEIGHT = 16, 3
_MOST_POINTS = 400


@dataclass(frozen=True)
class Curve:
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str = "cyan"
    marker: str = "braille"  # curves differ in this too, for terminals with no colour
    joined: bool = True


class Chart(PlotextPlot):
    def __init__(self, *, id: str) -> None:
        super().__init__(id=id, classes="panel")
        self.theme = "textual-clear"
        self._drawn: object = None
        self._message = "…"

    def say(self, message: str) -> None:
        self._message, self._drawn = message, None
        self.refresh()

    def draw(
        self, curves: Sequence[Curve], ticks: dict[float, str], *, span: tuple[float, float] | None = None
    ) -> None:
        """`ticks` label the horizontal axis, and set its ends. `span` is the least that the other covers."""
        values = [y for curve in curves for y in curve.ys]
        if not values:
            self.say("no reading")
        elif self._drawn != (curves, ticks, span):
            self._drawn, self._message = (curves, ticks, span), ""
            low, high = min([*values, *(span or ())]), max([*values, *(span or ())])
            low, high = (low, high) if high > low else (low - 1, high + 1)
            self.plt.clear_data()
            self.plt.frame(False)
            for curve in curves:
                xs, ys = _thinned(curve)
                (self.plt.plot if curve.joined else self.plt.scatter)(
                    xs, ys, color=curve.colour, marker=curve.marker
                )
            self.plt.xlim(min(ticks), max(*ticks, min(ticks) + 1e-9))
            self.plt.ylim(low, high)
            self.plt.xticks(list(ticks), list(ticks.values()))
            self.plt.yticks([low, high], [f"{figure(low)} ", f"{figure(high)} "])
            self.refresh()

    def render(self) -> RenderResult:
        if self._message or self.size.width < _LEAST_WIDTH or self.size.height < _LEAST_HEIGHT:
            return plain(self._message or "too little room for a chart", "dim")
        return super().render()


def _thinned(curve: Curve) -> tuple[list[float], list[float]]:
    """Keeps each stretch's lowest and highest, so that no dip is lost."""
    stride = len(curve.ys) // _MOST_POINTS + 1
    stretches = (
        range(start, min(start + stride, len(curve.ys))) for start in range(0, len(curve.ys), stride)
    )
    kept = sorted({pick(each, key=curve.ys.__getitem__) for each in stretches for pick in (min, max)})
    return [curve.xs[index] for index in kept], [curve.ys[index] for index in kept]
