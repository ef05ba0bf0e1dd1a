"""Every device of the fleet, in whatever room there is."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from seatrial_analysis.live import UNKNOWN_READING, NodeView
from seatrial_tui.look import badge, bar, cell, line
from seatrial_tui.tiles import Layout, Metric, Tile, health_at, lay_out, values_of

_style = cache(Style.parse)


class HeatMap(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "move(0, -1)", show=False),
        Binding("right,l", "move(0, 1)", show=False),
        Binding("up,k", "move(-1, 0)", show=False),
        Binding("down,j", "move(1, 0)", show=False),
        Binding("enter", "open", "open"),
    ]

    class Moved(Message):
        pass

    class Opened(Message):
        def __init__(self, subject: str) -> None:
            super().__init__()
            self.subject = subject

    def __init__(self) -> None:
        super().__init__()
        self.metric = Metric.HEALTH
        self.tiles = Layout([])
        self._nodes_shown: Sequence[NodeView] = ()
        self._shape: object = None
        self._strips: list[Strip] = []
        self._row = self._place = 0
        self._stale = self._moved_by_user = False

    def show(self, nodes: Sequence[NodeView], *, stale: bool) -> None:
        """Once it has been moved, the cursor stays on its node, wherever that now lies."""
        before = self._tile if self._moved_by_user else None
        pinned = (self._nodes_shown[before.first].name, before.device or 0) if before else None
        self._nodes_shown, self._stale = nodes, stale
        shape = ([(node.name, len(node.healths)) for node in nodes], self.size)
        if shape != self._shape:
            self._shape, self.tiles = shape, lay_out(nodes, *self.size)
            places = [
                (row, place)
                for row, tiles in enumerate(self.tiles.rows)
                for place, tile in enumerate(tiles)
                if pinned and (nodes[tile.first].name, tile.device or 0) <= pinned
            ]
            self._row, self._place = places[-1] if places else (0, 0)
        self._strips = self._strips[: len(self.tiles.rows)]
        self._redraw(range(max(len(self.tiles.rows), self.size.height)))

    def selection(self) -> str:
        """Says what the cursor is on."""
        if (tile := self._tile) is None:
            return ""
        nodes = self._nodes_shown
        node, device = tile.worst_member(nodes, self.metric)
        readings = ", ".join(
            f"{metric.describe(value)}{suffix}"
            for metric, suffix in zip(Metric, ("", " busy", "", " of power limit"), strict=True)
            if (value := metric.of(node)[device]) != UNKNOWN_READING
        )
        span = (
            f"{nodes[tile.first].name} to {nodes[tile.stop - 1].name}, worst "
            if tile.stop - tile.first > 1
            else ""
        )
        return f"{span}{_subject(node, device)}: {readings}"

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width, self.rich_style)

    def on_resize(self) -> None:
        self.show(self._nodes_shown, stale=self._stale)
        self.refresh()
        self.post_message(self.Moved())

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self._redraw([self._row])
        self.post_message(self.Moved())

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) and offset.y < len(self.tiles.rows):
            self._move_to(offset.y, offset.x)
            if event.chain > 1:
                self.action_open()

    def action_move(self, down: int, right: int) -> None:
        if tile := self._tile:
            tiles = self.tiles.rows[self._row]
            column = tiles[max(0, min(len(tiles) - 1, self._place + right))].column if right else tile.column
            self._move_to(max(0, min(len(self.tiles.rows) - 1, self._row + down)), column)

    def action_open(self) -> None:
        if tile := self._tile:
            self.post_message(self.Opened(_subject(*tile.worst_member(self._nodes_shown, self.metric))))

    @property
    def _tile(self) -> Tile | None:
        return self.tiles.rows[self._row][self._place] if self.tiles.rows else None

    def _move_to(self, row: int, column: int) -> None:
        tiles, before, self._moved_by_user = self.tiles.rows[row], self._row, True
        self._row, self._place = (
            row,
            min(range(len(tiles)), key=lambda place: abs(tiles[place].column - column)),
        )
        self._redraw({before, row})
        self.post_message(self.Moved())

    def _redraw(self, rows: Iterable[int]) -> None:
        """Only lines that differ are sent to the terminal, which may be far away."""
        width, base = self.size.width, self.rich_style
        for y in rows:
            segments = self._segments(y) if y < len(self.tiles.rows) else []
            strip = Strip(Segment.apply_style(segments, base)).adjust_cell_length(width, base)
            self._strips += [Strip.blank(0)] * (y + 1 - len(self._strips))
            if strip != self._strips[y]:
                self._strips[y] = strip
                self.refresh(Region(0, y, width, 1))

    def _segments(self, y: int) -> list[Segment]:
        layout, nodes = self.tiles, self._nodes_shown
        tiles, cursor = layout.rows[y], self._place if self.has_focus and y == self._row else -1
        dim = " dim" if self._stale else ""
        if not layout.tile_width:
            return self._device_line(
                nodes[tiles[0].first], tiles[0].device or 0, ("reverse" if cursor == 0 else "") + dim
            )
        faces = _faces(self.metric, layout.tile_width)
        drawn = [faces[value] for value in values_of(tiles, nodes, self.metric)]
        if cursor >= 0:
            drawn[cursor] = "◆".ljust(layout.tile_width), "reverse"
        name = nodes[tiles[0].first].name
        label = name if len(name) < layout.label_width else f"…{name[len(name) - layout.label_width + 2 :]}"
        # What a paint costs goes by its segments, so neighbours of one style share one, with their gaps.
        texts, styles, column = [label], ["dim"], len(label)
        for tile, (text, style) in zip(tiles, drawn, strict=True):
            if tile.column > column:
                if "reverse" in styles[-1]:
                    texts.append("")
                    styles.append("")
                texts[-1] += " " * (tile.column - column)
            if style == styles[-1]:
                texts[-1] += text
            else:
                texts.append(text)
                styles.append(style)
            column = tile.column + layout.tile_width
        return [Segment(text, _style(style + dim)) for text, style in zip(texts, styles, strict=True)]

    def _device_line(self, node: NodeView, device: int, style: str) -> list[Segment]:
        gauged = Metric.UTILISATION if self.metric is Metric.HEALTH else self.metric
        value = gauged.of(node)[device]
        subject = cell(_subject(node, device), self.tiles.label_width + 6)
        subject.stylize(style.strip() or "none")
        figures = [cell(each.describe(each.of(node)[device]), 6) for each in list(Metric)[1:]]
        gauge = bar(
            gauged.share(value), max(4, min(30, self.size.width - len(subject) - 36)), gauged.look(value)[1]
        )
        text = line(subject, badge(health_at(node.healths[device]), 10), gauge, *figures, gap=" ")
        return [Segment(each.text, each.style or _style("")) for each in text.render(self.app.console)]


@cache
def _faces(metric: Metric, width: int) -> list[tuple[str, str]]:
    """A tile's text and style, for each value of a byte."""
    return [
        (glyph.ljust(width) if metric is Metric.HEALTH else glyph * width, style)
        for glyph, style in map(metric.look, range(256))
    ]


def _subject(node: NodeView, device: int) -> str:
    return f"{node.name}/{node.labels[device]}" if node.labels else node.name
