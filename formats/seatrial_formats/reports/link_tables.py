"""Link matrices as tables of text."""

from collections.abc import Sequence

from seatrial_analysis.links.grid import (
    LINK_WORDS,
    OK,
    Grid,
    link_state,
    pair_name,
    rails_text,
    rate_of,
    short_rate,
    troubled,
)
from seatrial_analysis.links.results import Link, LinkMatrix
from seatrial_analysis.wording import count
from seatrial_formats.reports.content import GLYPHS
from seatrial_formats.reports.text import shown

LEGEND = ", ".join(f"{GLYPHS[state]} {word}" for state, word in LINK_WORDS.items() if state != OK)
_LONGEST_HEADING = 5


def worth_showing(matrices: Sequence[LinkMatrix]) -> list[LinkMatrix]:
    """A sound node looks like the median one."""
    return [matrix for matrix in matrices if matrix.node is None or troubled(matrix)]


def sound_nodes_note(matrices: Sequence[LinkMatrix]) -> str:
    sound = len(matrices) - len(worth_showing(matrices))
    return f"The CSV and JSON reports also have {count(sound, 'node')} with no slow link." if sound else ""


def reading_note(matrix: LinkMatrix) -> str:
    order = "from each row to each column" if matrix.directed else "of each pair's last test"
    return f"GB/s {order}. {LEGEND}. An empty cell was not tried."


def grid_headings(grid: Grid) -> tuple[Sequence[str], Sequence[str]]:
    """Of its rows, and of its columns. Long names are numbered, and the columns have the numbers alone."""
    if all(len(label) <= _LONGEST_HEADING for label in grid.labels):
        return grid.labels, grid.labels
    numbers = [str(number) for number in range(1, len(grid.labels) + 1)]
    return [f"{number} {label}" for number, label in zip(numbers, grid.labels, strict=True)], numbers


def cell_text(link: Link | None) -> str:
    if link is None:
        return ""
    state, rate = link_state(link), rate_of(link)
    return f"{'' if state == OK else GLYPHS[state]}{'' if rate is None else short_rate(rate)}"


def trouble_table(matrix: LinkMatrix) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row for each test that was not ok. A column with nothing in it is left out."""
    links = troubled(matrix)
    columns = {
        "Pair that is not ok": [pair_name(link, directed=matrix.directed) for link in links],
        "State": [f"{GLYPHS[state]} {LINK_WORDS[state]}" for state in map(link_state, links)],
        "GB/s": [shown(link.gb_s) for link in links],
        "Expected": ["" if link.expected_gb_s is None else shown(link.expected_gb_s) for link in links],
        "Round": [str(link.round or "") for link in links],
        "Each rail alone": [rails_text(link) for link in links],
    }
    filled = {heading: cells for heading, cells in columns.items() if any(cells)}
    return list(filled), [list(row) for row in zip(*filled.values(), strict=True)]
