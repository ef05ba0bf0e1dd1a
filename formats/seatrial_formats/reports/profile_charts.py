"""Lays out the charts of a profile's tables. Places are percentages from the left and from the top."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.report import Cell, Chart, Section, Table
from seatrial_formats.reports.axes import axis_over

_MOST_TICKS = 6
_MOST_DOTS = 200
_ROUND_TIMES_S = (86_400, 3600, 60)

Place = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Plot:
    across: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curves: dict[str, list[Place]]
    dots: list[tuple[float, float, str]]  # each with its name


def bars(table: Table) -> dict[tuple[int, int], float]:
    """The length of each cell's bar, by row and column. Columns of one unit share a scale."""
    charted = [n for n, column in enumerate(table.columns) if column.charted and table.chart is Chart.BARS]
    values = {(r, n): size for r, row in enumerate(table.rows) for n in charted if (size := _size(row[n]))}
    most: dict[str, float] = {}
    for (_, n), size in values.items():
        most[table.columns[n].unit] = max(size, most.get(table.columns[n].unit, 0))
    return {cell: round(100 * size / most[table.columns[cell[1]].unit], 1) for cell, size in values.items()}


def plots(table: Table, section: Section) -> list[Plot]:
    if table.chart is Chart.ROOFLINE:
        return _roofline(table, {each.key: each.value for each in section.figures})
    units = dict.fromkeys(column.unit for column in table.columns[1:] if column.charted)
    return [each for unit in units if table.chart is Chart.LINE for each in _lines(table, unit)]


def _size(cell: Cell) -> float:
    return float(cell) if isinstance(cell, int | float) and 0 < cell < 1e30 else 0.0


def _lines(table: Table, unit: str) -> list[Plot]:
    series = {
        column.label: sorted(
            (_size(row[0]), _size(row[n])) for row in table.rows if isinstance(row[n], int | float)
        )
        for n, column in enumerate(table.columns)
        if n and column.charted and column.unit == unit
    }
    points = [point for each in series.values() for point in each]
    if len({x for x, _ in points}) < 2:
        return []
    across, up = axis_over(x for x, _ in points), axis_over([0.0, *(y for _, y in points)])
    size = next((each for each in _ROUND_TIMES_S if unit == "s" and up.high >= 4 * each), 1)
    step = axis_over([0.0, up.high / size]).step * size
    levels = [n * step for n in range(math.floor(up.high / step) + 1)]
    y_ticks = [(100 - up.percent(level), amount(level, unit)) for level in levels]
    curves = {
        name: [(across.percent(x), 100 - up.percent(y)) for x, y in own] for name, own in series.items()
    }
    return [Plot(table.columns[0].label, across.ticks(), y_ticks, curves, [])]


def _roofline(table: Table, figures: dict[str, float]) -> list[Plot]:
    keys = [column.key for column in table.columns]
    if not {"intensity", "flop_s"} <= set(keys):
        return []
    x, y = keys.index("intensity"), keys.index("flop_s")
    dots = [
        (_size(r[x]), _size(r[y]), str(r[0])) for r in table.rows[:_MOST_DOTS] if _size(r[x]) and _size(r[y])
    ]
    if not dots:
        return []
    peak, bandwidth = _size(figures.get("peak_flop_s")), _size(figures.get("peak_b_s"))
    ridge = [peak / bandwidth] if peak and bandwidth else []
    across, x_ticks, (left, right) = _decades([*(dot[0] for dot in dots), *ridge], "")
    roof = [(each, min(peak, each * bandwidth)) for each in (left, *ridge, right)] if ridge else []
    up, y_ticks, _ = _decades([dot[1] for dot in dots] + [flop_s for _, flop_s in roof], "FLOP/s")
    return [
        Plot(
            "FLOP a byte",
            x_ticks,
            [(100 - place, label) for place, label in y_ticks],
            {"the card's roof": [(across(a), 100 - up(b)) for a, b in roof]} if roof else {},
            [(across(a), 100 - up(b), name) for a, b, name in dots],
        )
    ]


def _decades(
    values: Sequence[float], unit: str
) -> tuple[Callable[[float], float], list[tuple[float, str]], tuple[float, float]]:
    """A logarithmic axis: the place of a value, the ticks, and its ends."""
    low = math.floor(math.log10(min(values)))
    high = math.floor(math.log10(max(values))) + 1

    def place(value: float) -> float:
        return round(100 * (math.log10(value) - low) / (high - low), 2)

    powers = range(low, high + 1, math.ceil((high - low) / _MOST_TICKS))
    return place, [(place(10.0**n), amount(10.0**n, unit)) for n in powers], (10.0**low, 10.0**high)
