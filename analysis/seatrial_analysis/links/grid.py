"""Link matrices and sweeps of any size, cut down to what a terminal or a page can show."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from seatrial_analysis.findings import State
from seatrial_analysis.links.results import Link, LinkMatrix, SweepPoint
from seatrial_analysis.wording import count, figure, size_text

OK = "ok"
# Worst first. A slow pair is no finding by itself, so it is not called a warning.
LINK_WORDS = {State.FAULTY: "failed", State.WARNING: "slow", State.UNTESTED: "untested", OK: "ok"}
_RANKS = {state: rank for rank, state in enumerate(LINK_WORDS)}


@dataclass(frozen=True, slots=True)
class Grid:
    labels: tuple[str, ...]  # of the rows, and of the columns alike
    ends_per_row: int
    cells: dict[tuple[int, int], Link]  # by row and column: the worst pair there, as it was last tested


def rate_of(link: Link) -> float | None:
    return link.gb_s if link.gb_s is not None and math.isfinite(link.gb_s) else None


def link_state(link: Link) -> str:
    """A link with no figure is never ok."""
    return link.state or (State.UNTESTED if rate_of(link) is None else OK)


def badness(link: Link) -> tuple[int, float]:
    """The worst has the lowest."""
    return _RANKS[link_state(link)], rate_of(link) or 0.0


def troubled(matrix: LinkMatrix) -> list[Link]:
    """Each test that was not ok, worst first."""
    return sorted((link for link in matrix.links if link_state(link) != OK), key=badness)


def suspects(matrix: LinkMatrix) -> LinkMatrix:
    """The ends of the tests that were not ok, and the partners that those were tried with next."""
    first_rounds: dict[str, int] = {}
    for link in sorted(troubled(matrix), key=lambda link: -link.round):
        first_rounds[link.source] = first_rounds[link.target] = link.round
    kept = set(first_rounds)
    for link in matrix.links:
        if link.round > min(first_rounds.get(end, link.round) for end in (link.source, link.target)):
            kept |= {link.source, link.target}
    return replace(
        matrix,
        ends=tuple(end for end in matrix.ends if end in kept),
        links=tuple(link for link in matrix.links if link.source in kept and link.target in kept),
    )


def grid_of(matrix: LinkMatrix, most_rows: int) -> Grid:
    """Ends that share a row number a power of two, as those of a switch mostly do."""
    ends = matrix.ends
    each = 1 << (math.ceil(max(1, len(ends)) / max(1, most_rows)) - 1).bit_length()
    places = {end: place for place, end in enumerate(ends)}
    latest: dict[tuple[int, int], Link] = {}
    for link in sorted(matrix.links, key=lambda link: link.round):
        if link.source in places and link.target in places:
            row, column = places[link.source], places[link.target]
            latest[(row, column) if matrix.directed or row < column else (column, row)] = link
    cells: dict[tuple[int, int], Link] = {}
    for (row, column), link in sorted(latest.items(), key=lambda pair: badness(pair[1])):
        cells.setdefault((row // each, column // each), link)
    if not matrix.directed:
        cells |= {(column, row): link for (row, column), link in cells.items()}
    sizes = [(ends[first], min(each, len(ends) - first)) for first in range(0, len(ends), each)]
    return Grid(tuple(end + (f" +{size - 1}" if size > 1 else "") for end, size in sizes), each, cells)


def matrix_title(matrix: LinkMatrix) -> str:
    return (
        f"{matrix.node}: {matrix.title}" if matrix.node and matrix.node not in matrix.title else matrix.title
    )


def matrix_summary(matrix: LinkMatrix) -> str:
    states = Counter(map(link_state, matrix.links))
    rounds = len({link.round for link in matrix.links if link.round})
    tests = count(len(matrix.links), "test") + (f" in {count(rounds, 'round')}" if rounds else "")
    tally = ", ".join(f"{states[state]:,} {word}" for state, word in LINK_WORDS.items() if states[state])
    rates = [rate for link in matrix.links if (rate := rate_of(link)) is not None]
    return (f"{tests}: {tally}" if tally else tests) + (
        f"; median {figure(median(rates))} GB/s" if rates else ""
    )


def pair_name(link: Link, *, directed: bool) -> str:
    return f"{link.source} {'→' if directed else '↔'} {link.target}"


def short_rate(gb_s: float) -> str:
    """Narrow enough for a cell: at most four characters, up to 9,999."""
    if gb_s < 0.995:
        return f"{gb_s:.2f}" if gb_s >= 0.095 else f"{gb_s:.3f}"[1:]
    return f"{gb_s:.{2 if gb_s < 9.995 else 1 if gb_s < 99.95 else 0}f}"


def rails_text(link: Link) -> str:
    return " ".join(f"{rate:.0f}" if rate >= 10 else f"{rate:.2g}" for rate in link.rails_gb_s)


def sweep_table(sweep: Iterable[SweepPoint]) -> tuple[list[str], Sequence[Sequence[str]]]:
    """Its headings, and a row of bus bandwidths for each size."""
    by_size: dict[str, dict[str, float]] = {}
    points = list(sweep)
    for point in sorted(points, key=lambda point: point.size_bytes):
        by_size.setdefault(size_text(point.size_bytes), {})[point.collective] = point.busbw_gb_s
    names = list(dict.fromkeys(point.collective for point in points))
    rows = [
        [size, *(figure(rates[name]) if name in rates else "" for name in names)]
        for size, rates in by_size.items()
    ]
    return ["Size", *names], rows
