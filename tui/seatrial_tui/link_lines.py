"""A link matrix as lines of text: figures where they fit, and else a glyph for the worst of each cell."""

from collections.abc import Iterator

from rich.text import Text

from seatrial_analysis.links.grid import (
    LINK_WORDS,
    OK,
    Grid,
    grid_of,
    link_state,
    pair_name,
    rails_text,
    rate_of,
    short_rate,
)
from seatrial_analysis.links.results import Link, LinkMatrix
from seatrial_analysis.wording import figure
from seatrial_tui.look import cell, line, mark, plain

_FIGURE_WIDTH, _GLYPH_WIDTH = 6, 3
_LABEL_WIDTH = 24


def most_rows(width: int, height: int) -> int:
    """That fit under the columns' headings, and over the legend."""
    return max(1, min(height - 2, (width - _LABEL_WIDTH) // _GLYPH_WIDTH))


def grid_lines(matrix: LinkMatrix, width: int, height: int) -> Iterator[Text]:
    grid = grid_of(matrix, most_rows(width, height))
    rows = range(len(grid.labels))
    longest = max(map(len, grid.labels), default=0)
    fits = min(longest + 4, _LABEL_WIDTH) + len(rows) * _FIGURE_WIDTH <= width
    figures = fits and grid.ends_per_row == 1
    column_width = _FIGURE_WIDTH if figures else _GLYPH_WIDTH
    named = longest < column_width
    headings = grid.labels if named else [str(row + 1) for row in rows]
    label_width = max(1, min(longest + (1 if named else 4), width - len(rows) * column_width))
    yield plain(" " * label_width + "".join(each.rjust(column_width) for each in headings), "dim")
    for row, label in enumerate(grid.labels):
        cells = (_cell(grid.cells.get((row, column)), column_width, figures=figures) for column in rows)
        yield Text.assemble(_label(label if named else f"{row + 1:>2} {label}", label_width), *cells)
    yield _legend(matrix, grid, figures=figures)


def link_line(link: Link, *, directed: bool) -> Text:
    state, rate = link_state(link), rate_of(link)
    glyph, style = mark(state)
    expected = "" if link.expected_gb_s is None else f" of {figure(link.expected_gb_s)}"
    return line(
        plain(f"{glyph} {LINK_WORDS[state]}", style),
        f"#{link.round}" if link.round else "",
        plain(pair_name(link, directed=directed), "bold"),
        "" if rate is None else f"{figure(rate)}{expected}",
        f"| {rails_text(link)}" if link.rails_gb_s else "",
        gap=" ",
    )


def _label(text: str, width: int) -> Text:
    """Cut after its number, since names differ at their ends."""
    over = len(text) - width
    return cell(f"{text[:3]}…{text[4 + over :]}" if over > 0 else text, width)


def _cell(link: Link | None, width: int, *, figures: bool) -> Text:
    if link is None:
        return plain("·".rjust(width), "dim")
    state, rate = link_state(link), rate_of(link)
    glyph, style = mark(state)
    text = short_rate(rate) if figures and rate is not None else ""
    text, style = (
        (text or glyph, "" if text else style) if state == OK else (glyph + text, f"{style} reverse")
    )
    return Text.assemble(" " * (width - len(text)), (text, style))


def _legend(matrix: LinkMatrix, grid: Grid, *, figures: bool) -> Text:
    if grid.ends_per_row > 1:
        scale = f"the worst of {grid.ends_per_row} by {grid.ends_per_row}"
    else:
        scale = ", ".join(["GB/s"] * figures + ["row to column"] * matrix.directed)
    keys = [
        plain(f"{mark(s)[0]} {word}", mark(s)[1]) for s, word in LINK_WORDS.items() if s != OK or not figures
    ]
    return line(*keys, plain("· not tried", "dim"), scale)
