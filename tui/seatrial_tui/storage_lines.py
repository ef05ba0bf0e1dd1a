"""A storage target as lines of text, and as curves."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text

from seatrial_analysis.results import RunSummary
from seatrial_analysis.storage.results import Knee, StorageResult
from seatrial_analysis.storage.tables import Table, storage_tables
from seatrial_analysis.storage.wording import (
    ENOUGH_RATIO,
    accelerator_noun,
    answers,
    reference_of,
    target_title,
)
from seatrial_tui.look import cell, line, plain
from seatrial_tui.widgets.chart import Curve

_WIDEST_CELL = 28
_MODE_LOOKS = (("magenta", "●"), ("cyan", "o"))
_MODE_GAP = 0.16  # of the distance between two counts


@dataclass(frozen=True)
class Drawing:
    title: str
    legend: Text
    curves: list[Curve]
    ticks: dict[float, str]
    span: tuple[float, float]


def storage_lines(result: StorageResult, run: RunSummary) -> Iterator[Text]:
    noun = accelerator_noun(result, run)
    said, tables = answers(result), list(storage_tables(result, noun, brief=True))
    yield from (plain(answer, "bold") for answer in (said if said or tables else ["No results yet."]))
    for table in tables:
        yield Text()
        yield from _table_lines(table)
    yield Text()
    yield plain(target_title(result))
    yield from (plain(f"- {fact}") for fact in result.facts)


def drawings(result: StorageResult, run: RunSummary) -> list[Drawing]:
    knee = _knee(result.knee, accelerator_noun(result, run)) if result.knee else None
    return [each for each in (knee, _ratios(result), _totals(result)) if each]


def _table_lines(table: Table) -> Iterator[Text]:
    yield plain(table.title, "magenta" if table.cached else "blue")
    rows = [[plain(each, "bold") for each in table.headings], *([*map(plain, row)] for row in table.rows)]
    columns = zip(*rows, strict=True)
    widths = [min(_WIDEST_CELL, max(cell_len(each.plain) for each in column)) for column in columns]
    for row in rows:
        text = line(*map(cell, row, widths))
        text.rstrip()
        yield text


def _legend(*keys: tuple[str, str]) -> Text:
    return line(*(plain(text, colour) for text, colour in keys if text), gap=" ")


def _ticks(counts: Sequence[int], marked: int | None = None) -> dict[float, str]:
    """The plotter drops labels that collide in no fixed order, so none is given near another."""
    room = (max(counts) - min(counts)) / 6
    ticks: dict[float, str] = {}
    for number in sorted(counts, key=lambda each: (each != marked, -each)):
        if all(abs(number - other) >= room for other in ticks):
            ticks[number] = f"{number:,}"
    return {min(counts): "", max(counts): ""} | ticks


def _knee(knee: Knee, noun: str) -> Drawing | None:
    points = [point for point in knee.points if math.isfinite(point.throughput + point.expected)]
    if len(points) < 2:
        return None
    counts, top = [point.gpus for point in points], max(point.expected for point in points)
    curves = [Curve(counts, [point.expected for point in points], "green")]
    if knee.max_gpus:
        curves.append(Curve([knee.max_gpus] * 2, [0, top], "blue", "│"))
    for fed, colour, marker in ((False, "magenta", "!"), (True, "cyan", "●")):
        if own := [point for point in points if point.fed == fed]:
            curves.append(Curve([p.gpus for p in own], [p.throughput for p in own], colour, marker, False))
    mark = "│ knee" if knee.max_gpus else ""
    legend = _legend(("● fed", "cyan"), ("! not", "magenta"), ("⠤ expected", "green"), (mark, "blue"))
    return Drawing(f"images/s by {noun}s", legend, curves, _ticks(counts, knee.max_gpus), (0, top))


def _ratios(result: StorageResult) -> Drawing | None:
    points = [point for point in result.ratios if math.isfinite(point.ratio.value)]
    if not points:
        return None
    counts, modes = sorted({point.nodes for point in points}), sorted({point.mode for point in points})
    ends, enough = (-0.5, len(counts) - 0.5), 100 * ENOUGH_RATIO
    curves, keys = [Curve(ends, [enough] * 2, "green", "-")], []
    for number, (mode, (colour, marker)) in enumerate(zip(modes, _MODE_LOOKS, strict=False)):
        keys.append((f"{marker} {mode}", colour))
        own = [point for point in points if point.mode == mode]
        xs = [counts.index(point.nodes) + _MODE_GAP * (2 * number + 1 - len(modes)) for point in own]
        for x, ratio in zip(xs, (point.ratio for point in own), strict=True):
            if ratio.low is not None and ratio.high is not None and math.isfinite(ratio.low + ratio.high):
                curves.append(Curve([x, x], [100 * ratio.low, 100 * ratio.high], colour, "│"))
        curves.append(Curve(xs, [100 * point.ratio.value for point in own], colour, marker, False))
        if doubted := {x: 100 * p.ratio.value for x, p in zip(xs, own, strict=True) if p.doubt}:
            curves.append(Curve(list(doubted), list(doubted.values()), colour, "?", False))
    ticks = dict.fromkeys(ends, "") | {index: f"{nodes:,}" for index, nodes in enumerate(counts)}
    legend = _legend(*keys, (f"- {ENOUGH_RATIO:.0%}", "green"))
    return Drawing(f"% of {reference_of(result)} by nodes", legend, curves, ticks, (enough - 1, 100))


def _totals(result: StorageResult) -> Drawing | None:
    """Cached reads are never drawn."""
    points = [p for p in result.totals if not p.cached and p.nodes and math.isfinite(p.total_gb_s)]
    if len(points) < 2:
        return None
    counts, first = [point.nodes for point in points], min(points, key=lambda point: point.nodes)
    curves = [
        Curve(counts, [first.total_gb_s * nodes / first.nodes for nodes in counts], "green"),
        Curve(counts, [point.total_gb_s for point in points], "cyan", "●", False),
    ]
    legend = _legend(("● all nodes", "cyan"), ("⠤ linear scaling", "green"))
    return Drawing("cold GB/s by nodes", legend, curves, _ticks(counts), (0, 0))
