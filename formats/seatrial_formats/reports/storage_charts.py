"""Lays out a storage target's charts. Places are percentages from the left and from the top."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.storage.results import Knee, StorageResult
from seatrial_analysis.storage.wording import ENOUGH_RATIO, expectation_of, reference_of
from seatrial_formats.reports.axes import Axis, axis_over
from seatrial_formats.reports.text import known

_EDGE = 4.0  # keeps marks off the sides
_LABEL_GAP = 8.0
_MODE_GAP = 2.4  # so that the intervals at one count do not cover each other
_SHARE_MARGIN = 1.0  # percentage points


@dataclass(frozen=True, slots=True)
class Dot:
    x: float
    y: float
    whisker: tuple[float, float] | None = None
    short: bool = False  # of what was expected


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    across: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curves: dict[str, list[Dot]]
    guide: tuple[str, list[Dot]]  # a dashed line of what was expected, and its name
    band: tuple[str, list[Dot]] = field(default_factory=lambda: ("", []))  # its name and outline
    knee: tuple[str, float] | None = None
    short_name: str = ""


def plots(result: StorageResult, noun: str) -> list[Plot]:
    """Those for which it has figures."""
    knees = _knee_plots(result.knee, noun) if result.knee else []
    return [plot for plot in (*knees, _ratio_plot(result), _totals_plot(result)) if plot]


def _knee_plots(knee: Knee, noun: str) -> list[Plot]:
    points = [p for p in knee.points if known(p.throughput) and known(p.expected) and p.expected > 0]
    points.sort(key=lambda point: point.gpus)
    if len(points) < 2 or not known(knee.tolerance):
        return []
    counts, least = [point.gpus for point in points], 1 - knee.tolerance

    def plot(title: str, x_of: Callable[[int], float], scales: list[float], *, as_shares: bool) -> Plot:
        rates = [point.throughput * scale for point, scale in zip(points, scales, strict=True)]
        expected = [point.expected * scale for point, scale in zip(points, scales, strict=True)]
        busy = [(p.gpus, 100 * p.utilization) for p in points if as_shares and known(p.utilization)]
        values = [*rates, *expected, *(least * each for each in expected), *(share for _, share in busy)]
        axis = _share_axis(values) if as_shares else axis_over([0.0, *values])
        curves = {
            "throughput": [
                Dot(x_of(point.gpus), _down(axis, rate), short=not point.fed)
                for point, rate in zip(points, rates, strict=True)
            ]
        }
        if busy:
            curves["utilisation"] = [Dot(x_of(gpus), _down(axis, share)) for gpus, share in busy]
        top, bottom = (
            [Dot(x_of(gpus), _down(axis, share * each)) for gpus, each in zip(counts, expected, strict=True)]
            for share in (1, least)
        )
        marked = knee.max_gpus if knee.max_gpus in counts else None
        return Plot(
            title,
            f"{noun}s",
            _x_ticks(counts, x_of, first=marked),
            _y_ticks(axis),
            curves,
            (expectation_of(knee), top),
            (f"within {100 * knee.tolerance:g}%", [*top, *reversed(bottom)]),
            None if marked is None else (f"knee: {marked:,}", x_of(marked)),
            "not fed",
        )

    # On the first, the tolerance is a sliver, and the counts may crowd. The second spreads both.
    shares = [100 / point.expected for point in points]
    return [
        plot("The knee: throughput, images/s", _to_scale(counts), [1.0] * len(points), as_shares=False),
        plot("Share of what was expected, and utilisation, %", _evenly(counts), shares, as_shares=True),
    ]


def _ratio_plot(result: StorageResult) -> Plot | None:
    points = sorted((p for p in result.ratios if known(p.ratio.value)), key=lambda p: (p.nodes, p.gpus))
    if not points:
        return None
    ends = [[100 * end for end in (p.ratio.low, p.ratio.high) if known(end)] for p in points]
    values = [100 * point.ratio.value for point in points]
    axis = _share_axis([100, 100 * ENOUGH_RATIO, *values, *(end for pair in ends for end in pair)])
    counts, modes = [point.nodes for point in points], sorted({point.mode for point in points})
    x_of = _evenly(counts)
    curves: dict[str, list[Dot]] = {mode: [] for mode in modes}
    for point, value, pair in zip(points, values, ends, strict=True):
        x = round(x_of(point.nodes) + _MODE_GAP * (modes.index(point.mode) - (len(modes) - 1) / 2), 2)
        whisker = (_down(axis, pair[0]), _down(axis, pair[1])) if len(pair) == 2 else None
        curves[point.mode].append(Dot(x, _down(axis, value), whisker, point.cache_needed and not point.doubt))
    enough = _down(axis, 100 * ENOUGH_RATIO)
    return Plot(
        f"Training against {reference_of(result)}, %, with 95% intervals",
        "nodes",
        _x_ticks(counts, x_of),
        _y_ticks(axis),
        curves,
        (f"{ENOUGH_RATIO:.0%}", [Dot(0, enough), Dot(100, enough)]),
        short_name="needs a cache",
    )


def _totals_plot(result: StorageResult) -> Plot | None:
    """Cached reads are never drawn."""
    points = [
        point for point in result.totals if not point.cached and known(point.total_gb_s) and point.nodes
    ]
    points.sort(key=lambda point: point.nodes)
    if len(points) < 2:
        return None
    counts = [point.nodes for point in points]
    linear = [points[0].total_gb_s * nodes / counts[0] for nodes in counts]
    axis, x_of = axis_over([0.0, *linear, *(point.total_gb_s for point in points)]), _to_scale(counts)
    return Plot(
        "Cold reads as nodes are added, GB/s",
        "nodes",
        _x_ticks(counts, x_of),
        _y_ticks(axis),
        {"all nodes": [Dot(x_of(point.nodes), _down(axis, point.total_gb_s)) for point in points]},
        ("linear scaling", [Dot(x_of(n), _down(axis, each)) for n, each in zip(counts, linear, strict=True)]),
    )


def _to_scale(counts: Sequence[int]) -> Callable[[int], float]:
    least, span = min(counts), max(counts) - min(counts) or 1
    return lambda number: round(_EDGE + (100 - 2 * _EDGE) * (number - least) / span, 2)


def _evenly(counts: Iterable[int]) -> Callable[[int], float]:
    ordered = sorted(set(counts))
    return lambda number: round(100 * (ordered.index(number) + 0.5) / len(ordered), 2)


def _x_ticks(
    counts: Sequence[int], x_of: Callable[[int], float], first: int | None = None
) -> list[tuple[float, str]]:
    """As many as have room, starting with `first` and then from the right."""
    ticks: list[tuple[float, str]] = []
    for number in sorted(set(counts), key=lambda each: (each != first, -each)):
        if all(abs(x_of(number) - x) >= _LABEL_GAP for x, _ in ticks):
            ticks.append((x_of(number), f"{number:,}"))
    return sorted(ticks)


def _share_axis(percents: Sequence[float]) -> Axis:
    return axis_over((min(percents) - _SHARE_MARGIN, max(percents) + _SHARE_MARGIN))


def _y_ticks(axis: Axis) -> list[tuple[float, str]]:
    return [(round(100 - at, 2), label) for at, label in axis.ticks()]


def _down(axis: Axis, value: float) -> float:
    return round(100 - axis.percent(value), 2)
