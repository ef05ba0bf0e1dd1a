"""A run's link matrices, one at a time, over a list of their tests."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from seatrial_analysis.findings import SWITCH, Finding, node_of
from seatrial_analysis.links.grid import badness, matrix_summary, matrix_title, suspects, troubled
from seatrial_analysis.links.results import Link, LinkMatrix
from seatrial_analysis.results import RunDetail
from seatrial_analysis.wording import figure
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.link_lines import grid_lines, link_line, most_rows
from seatrial_tui.look import line, plain
from seatrial_tui.screens.base import Lines, View
from seatrial_tui.screens.dialogs import Page
from seatrial_tui.screens.following import Following
from seatrial_tui.screens.sheets import Sheets
from seatrial_tui.widgets.rows import Rows

_OTHER_LINES = 9  # the title, two of heading, the keys, and the least of the list


@dataclass(frozen=True, eq=False)
class _Sheet:
    stage: str
    group: int
    matrix: LinkMatrix

    @property
    def key(self) -> Hashable:
        return self.stage, self.group, self.matrix.title, self.matrix.node

    def relevance(self, finding: Finding | None) -> tuple[bool, ...]:
        matrix, subject = self.matrix, finding.subject if finding else ""
        named = node_of(subject) == matrix.node or subject in matrix.ends
        return (
            bool(finding and finding.stage == self.stage and named),
            bool(finding and finding.stage == self.stage),
            bool(troubled(matrix)),
            not matrix.directed and not any(end.startswith(SWITCH) for end in matrix.ends),
        )


class LinksScreen(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "turn(1)", "next"),
        Binding("l", "turn(1)", show=False),
        Binding("left,h", "turn(-1)", show=False),
        Binding("z", "zoom", "suspects or all"),
    ]
    AUTO_FOCUS = "#tests"

    def __init__(self, feed: Feed, number: int, finding: Finding | None = None) -> None:
        """It opens on the finding's matrix, or else on one with trouble."""
        super().__init__(feed, f"runs > {number} > links")
        self._number, self._finding = number, finding
        self._following = Following(self, self._take)
        self._sheets: Sheets[_Sheet] = Sheets(lambda each: each.key)
        self._loaded = False
        self._zoomed: bool | None = None  # None: only where the whole has no cell for each pair
        self._shows_suspects = False
        self._drawn: object = None
        self._tests: Rows[Link] = Rows(
            self._test_line, lambda link: (link.source, link.target, link.round), id="tests"
        )

    def body(self) -> ComposeResult:
        yield Lines(id="matrix")
        yield self._tests

    def present(self, picture: Picture) -> None:
        if run := picture.runs.get(self._number):
            self._following.follow(run)
        self._draw()

    def on_resize(self) -> None:
        self.update_view()

    def action_turn(self, step: int) -> None:
        self._sheets.turn(step)
        self._zoomed = None
        self._draw()

    def action_zoom(self) -> None:
        self._sheets.turn(0)
        self._zoomed = not self._shows_suspects
        self._draw()

    @on(Rows.Chosen)
    def _read_test(self) -> None:
        """Long names push the last rails off its line."""
        if link := self._tests.current:
            rails = [plain(f"rail {n}: {figure(rate)} GB/s alone") for n, rate in enumerate(link.rails_gb_s)]
            self.app.push_screen(Page(self.feed, f"{self.place} > test", [self._test_line(link), *rails]))

    def _take(self, detail: RunDetail) -> None:
        sheets = [
            _Sheet(stage.name, number, matrix)
            for stage in detail.judgement.stages
            for number, group in enumerate(stage.groups)
            for matrix in group.links
        ]
        sheets.sort(key=lambda each: each.matrix.node is not None and not troubled(each.matrix))
        self._sheets.replace(sheets, lambda each: each.relevance(self._finding))
        self._loaded = True
        self.update_view()

    def _test_line(self, link: Link) -> Text:
        sheet = self._sheets.current
        return link_line(link, directed=bool(sheet and sheet.matrix.directed))

    def _draw(self) -> None:
        lines = self.query_one("#matrix", Lines)
        if (sheet := self._sheets.current) is None:
            lines.show(plain("This run has tested no links so far." if self._loaded else "…"))
            return
        if (basis := (sheet, self._zoomed, self.size)) == self._drawn:
            return
        self._drawn, matrix = basis, sheet.matrix
        width, height = self.size.width, self.size.height - _OTHER_LINES
        few = suspects(matrix)
        clearer = len(few.ends) <= most_rows(width, height) < len(matrix.ends)
        self._shows_suspects = bool(few.ends) and (clearer if self._zoomed is None else self._zoomed)
        shown = few if self._shows_suspects else matrix
        part = f"suspects: {len(few.ends):,} of {len(matrix.ends):,}" if self._shows_suspects else ""
        lines.show(
            [
                line(self._sheets.place, sheet.stage, plain(matrix_title(matrix), "bold")),
                line(matrix_summary(matrix), plain(part, "blue")),
                *grid_lines(shown, width, height),
            ]
        )
        columns = "pair, GB/s of expected" if matrix.directed else "#round, pair, GB/s of expected | rails"
        self._tests.border_title = f"worst first: {columns}"
        self._tests.show(sorted(matrix.links, key=badness))
