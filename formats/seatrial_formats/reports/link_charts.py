"""Lays out link matrices and the sweep of collectives for the page."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_analysis.links.grid import OK, Grid, grid_of, link_state, suspects
from seatrial_analysis.links.results import LinkMatrix, SweepPoint
from seatrial_analysis.wording import size_text
from seatrial_formats.reports.axes import axis_over
from seatrial_formats.reports.text import known

MAX_FIGURE_ENDS = 16
_MAX_MAP_ROWS = 32
_CELL_PX = 16
_MAX_SIZE_LABELS = 5
# About a cell's centre. Each state has a shape of its own, for print and for the colour-blind.
_SHAPES = {
    OK: "m-3-3h6v6h-6z",
    "warning": "m0-6 6 11h-12z",
    "faulty": "m-4-4 8 8m0-8-8 8",
    "untested": "m0-6 6 6-6 6-6-6z",
}


@dataclass(frozen=True, slots=True)
class LinkMap:
    grid: Grid
    side_px: int
    centres_px: list[int]
    paths: dict[str, str]  # by state


@dataclass(frozen=True, slots=True)
class SweepChart:
    """Places are percentages from the left and from the top."""

    size_ticks: list[tuple[float, str]]
    rate_ticks: list[tuple[float, str]]
    curves: dict[str, list[tuple[float, float]]]  # by collective


def figure_grid(matrix: LinkMatrix) -> Grid | None:
    """All of a small matrix, or the suspects of a large one. None where there are none, or too many."""
    shown = matrix if len(matrix.ends) <= MAX_FIGURE_ENDS else suspects(matrix)
    return grid_of(shown, MAX_FIGURE_ENDS) if 0 < len(shown.ends) <= MAX_FIGURE_ENDS else None


def link_map(matrix: LinkMatrix) -> LinkMap | None:
    """None for one that is small enough for figures."""
    if len(matrix.ends) <= MAX_FIGURE_ENDS:
        return None
    grid = grid_of(matrix, _MAX_MAP_ROWS)
    centres = [_CELL_PX * row + _CELL_PX // 2 for row in range(len(grid.labels))]
    paths: dict[str, str] = defaultdict(str)
    for (row, column), link in grid.cells.items():
        state = link_state(link)
        paths[state] += f"M{centres[column]} {centres[row]}{_SHAPES[state]}"
    return LinkMap(grid, _CELL_PX * len(centres), centres, dict(paths))


def sweep_chart(sweep: Sequence[SweepPoint]) -> SweepChart | None:
    """None with under two sizes. Sizes are on a logarithmic axis."""
    points = [point for point in sweep if point.size_bytes > 0 and known(point.busbw_gb_s)]
    sizes = sorted({point.size_bytes for point in points})
    if len(sizes) < 2 or not (span := math.log2(sizes[-1]) - math.log2(sizes[0])):
        return None
    axis = axis_over([0.0, *(point.busbw_gb_s for point in points)])

    def across(size_bytes: int) -> float:
        return round(100 * (math.log2(size_bytes) - math.log2(sizes[0])) / span, 2)

    curves: dict[str, list[tuple[float, float]]] = {point.collective: [] for point in points}
    for point in sorted(points, key=lambda point: point.size_bytes):
        down = round(100 - axis.percent(point.busbw_gb_s), 2)
        curves[point.collective].append((across(point.size_bytes), down))
    size_ticks: list[tuple[float, str]] = []
    for size in reversed(sizes):
        if not size_ticks or size_ticks[-1][0] - across(size) >= 90 / _MAX_SIZE_LABELS:
            size_ticks.append((across(size), size_text(size)))
    return SweepChart(size_ticks, [(round(100 - at, 2), label) for at, label in axis.ticks()], curves)
