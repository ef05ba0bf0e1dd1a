"""Lays out one model's charts by device count. Each has axes of its own: models are never compared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from seatrial_analysis.models.results import Interval, ModelResult
from seatrial_analysis.wording import figure
from seatrial_formats.reports.axes import axis_over
from seatrial_formats.reports.text import UNKNOWN, known

_MAX_COUNT_LABELS = 8
_LABEL_ROOM = 0.16  # of the score's axis, for the figure under the lowest point


@dataclass(frozen=True, slots=True)
class Mark:
    """Places are percentages from the left and from the top. An unknown figure has none."""

    gpus: int
    text: str
    x: float
    y: float | None
    whisker: tuple[float, float] | None
    ideal_y: float | None = None
    labelled: bool = True


@dataclass(frozen=True, slots=True)
class ModelChart:
    title: str
    ticks: list[tuple[float, str]]
    marks: list[Mark]  # empty where every figure is unknown


def score_chart(model: ModelResult) -> ModelChart | None:
    """None with one count, whose score is 0 by definition."""
    points = [point for point in model.points if known(point.score.value) and known(point.ideal)]
    if len(points) < 2:
        return None
    values = [0.0, *(value for point in points for value in (point.ideal, *_values(point.score)))]
    axis = axis_over((min(values) - _LABEL_ROOM * (max(values) - min(values)), math.ceil(max(values))))
    # The ideal is the count's logarithm, so spacing by it draws the ideal as a straight line.
    widest = max(point.ideal for point in points) or 1.0
    marks = []
    last_label_x = -100.0
    for point in points:
        x = round(6 + 88 * point.ideal / widest, 2)
        if labelled := x - last_label_x >= 80 / _MAX_COUNT_LABELS:
            last_label_x = x
        y, *ends = (_down(axis.percent(value)) for value in _values(point.score))
        whisker = (ends[0], ends[1]) if ends else None
        ideal_y = _down(axis.percent(point.ideal))
        marks.append(Mark(point.gpus, f"{point.score.value:.2f}", x, y, whisker, ideal_y, labelled))
    return ModelChart("Scalability score", [(_down(at), label) for at, label in axis.ticks()], marks)


def bar_charts(model: ModelResult) -> list[ModelChart]:
    counts = [point.gpus for point in model.points]
    return [
        _bars("Throughput, samples/s", counts, [point.throughput for point in model.points], 1, _short),
        _bars("MFU, %", counts, [point.mfu for point in model.points], 100, "{:.1f}".format),
        _bars("Median step latency, ms", counts, [point.latency_s for point in model.points], 1000, _short),
    ]


def _bars(
    title: str,
    counts: Sequence[int],
    intervals: Sequence[Interval | None],
    scale: float,
    style: Callable[[float], str],
) -> ModelChart:
    bars = [[value * scale for value in _values(interval)] for interval in intervals]
    if not any(bars):
        return ModelChart(title, [], [])
    axis = axis_over([0.0, *(max(value, 0) for bar in bars for value in bar)])
    every = -(-len(counts) // _MAX_COUNT_LABELS)
    marks = []
    for index, (gpus, bar) in enumerate(zip(counts, bars, strict=True)):
        ys = [_down(axis.percent(max(value, 0))) for value in bar]
        marks.append(
            Mark(
                gpus,
                style(bar[0]) if bar else UNKNOWN,
                round(100 * (index + 0.5) / len(counts), 2),
                ys[0] if ys else None,
                (ys[1], ys[2]) if ys[1:] else None,
                labelled=index % every == 0,
            )
        )
    return ModelChart(title, [(_down(at), label) for at, label in axis.ticks()], marks)


def _values(interval: Interval | None) -> list[float]:
    """The figure, then its bounds, as far as they are known."""
    if interval is None or not known(interval.value):
        return []
    if known(interval.low) and known(interval.high):
        return [interval.value, interval.low, interval.high]
    return [interval.value]


def _down(percent: float) -> float:
    return round(100 - percent, 2)


def _short(value: float) -> str:
    """Narrow enough to stand over a bar on a phone."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size * 10:
            return f"{figure(float(f'{value / size:.3g}'))}{suffix}"
    return figure(value)
