"""Lays out each card or node against the normal range and the floor.

Values run left to right. Each labelled unit has a row of its own, so labels never collide. A large group is
a field of dots in name order, where a slow rack shows as a step, above rows for its worst units.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from seatrial_analysis.results import GroupResult
from seatrial_formats.reports.axes import axis_over
from seatrial_formats.reports.content import OK, unit_state
from seatrial_formats.reports.text import known, shown

MAX_ROWS = 16
_ROW_PX = 22
_FIELD_PX = (90, 220)
_GAP_PX = 14
_MARGIN = 0.04  # of the values' span, to keep marks off the edges
_CROWD = 600  # units, above which dots are drawn small


@dataclass(frozen=True, slots=True)
class Row:
    subject: str
    state: str
    text: str
    x_percent: float
    y_px: int
    retest_percent: float | None


@dataclass(frozen=True, slots=True)
class Field:
    height_px: int
    dot_px: int
    first: str
    last: str
    paths: dict[str, str]  # by state; x is in thousandths of the width


@dataclass(frozen=True, slots=True)
class UnitChart:
    height_px: int
    ticks: list[tuple[float, str]]
    band_percent: tuple[float, float] | None  # its left edge and width
    median_percent: float | None
    floor_percent: float | None
    field: Field | None
    rows: list[Row]
    states: list[str]
    drawn: int
    unlabelled: int  # of those that are not ok
    unmeasured: int


def unit_chart(group: GroupResult) -> UnitChart | None:
    """None where no unit has a figure."""
    measured = [(unit, unit.median) for unit in group.units if known(unit.median)]
    if not measured:
        return None
    crowded = len(measured) > MAX_ROWS
    middle = group.median if known(group.median) else 0.0
    # A unit can be ok below the range, as when its slow card took the blame. A reader will ask which it is.
    low = group.low if known(group.low) else -math.inf
    flagged = [(unit, value) for unit, value in measured if unit.state or value < low]
    flagged.sort(key=lambda pair: (not pair[0].state, -abs(pair[1] - middle)))
    labelled = flagged[:MAX_ROWS] if crowded else measured

    marks = (group.median, group.low, group.high, group.floor, *(unit.retest_median for unit, _ in labelled))
    values = [value for _, value in measured] + [value for value in marks if known(value)]
    least, most = min(values), max(values)
    margin = (most - least) * _MARGIN
    axis = axis_over((least - margin if least < 0 else max(least - margin, 0), most + margin))

    def place(value: float | None) -> float | None:
        return axis.percent(value) if known(value) else None

    field, top_px = None, 0
    if crowded:
        height_px = min(max(len(measured), _FIELD_PX[0]), _FIELD_PX[1])
        # Dots that would cover each other are drawn once, which bounds the size of the page.
        dots: dict[str, dict[str, None]] = defaultdict(dict, {OK: {}})
        for index, (unit, value) in enumerate(measured):
            y_px = 5 + round((height_px - 10) * index / (len(measured) - 1))
            dots[unit_state(unit)][f"M{axis.percent(value) * 10:.0f} {y_px}h.01"] = None
        paths = {state: "".join(moves) for state, moves in dots.items() if moves}
        dot_px = 2 if len(measured) > _CROWD else 5
        field = Field(height_px, dot_px, measured[0][0].subject, measured[-1][0].subject, paths)
        top_px = height_px + (_GAP_PX if labelled else 0)
    rows = [
        Row(
            unit.subject,
            unit_state(unit),
            shown(value),
            axis.percent(value),
            top_px + index * _ROW_PX + _ROW_PX // 2,
            place(unit.retest_median),
        )
        for index, (unit, value) in enumerate(labelled)
    ]
    left = place(group.low)
    right = place(group.high) if known(group.high) else 100.0  # links have no upper end
    return UnitChart(
        height_px=top_px + len(rows) * _ROW_PX,
        ticks=axis.ticks(),
        band_percent=None if left is None or right is None else (left, round(max(right - left, 0.2), 2)),
        median_percent=place(group.median),
        floor_percent=place(group.floor),
        field=field,
        rows=rows,
        states=sorted({unit_state(unit) for unit, _ in measured}),
        drawn=len(measured),
        unlabelled=sum(bool(unit.state) for unit, _ in flagged[MAX_ROWS:]),
        unmeasured=len(group.units) - len(measured),
    )
