"""A list that draws only the rows in view, so that its length costs nothing."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from seatrial_tui.look import cell, plain

T = TypeVar("T")


class Rows(Widget, Generic[T], can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home,g", f"move({-(10**9)})", show=False),
        Binding("end,G", f"move({10**9})", show=False),
        Binding("enter", "choose", "open"),
    ]

    class _RowsMessage(Message):
        def __init__(self, rows: Widget) -> None:
            super().__init__()
            self.rows = rows

        @property
        def control(self) -> Widget:
            return self.rows

    class Moved(_RowsMessage):
        pass

    class Chosen(_RowsMessage):
        pass

    def __init__(
        self,
        draw: Callable[[T], Text],
        key: Callable[[T], Hashable],
        *,
        id: str,
        empty: str = "",
        opens: bool = True,
    ) -> None:
        super().__init__(id=id, classes="panel")
        self.items: Sequence[T] = ()
        self.empty = empty
        self._draw, self._key, self._opens = draw, key, opens
        self._cursor = self._top = 0
        self._moved_by_user = False

    @property
    def current(self) -> T | None:
        return self.items[self._cursor] if self.items else None

    def show(self, items: Sequence[T]) -> None:
        """Once the user has moved the cursor, it stays on its item. Until then it stays on the first."""
        if items is not self.items and items != self.items:
            before, self.items = self.current, items
            self._place(
                self._index_of(self._key(before)) if before is not None and self._moved_by_user else 0
            )

    def select(self, key: Hashable) -> None:
        self._moved_by_user = True
        self._place(self._index_of(key))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._opens or action != "choose"

    def render_line(self, y: int) -> Strip:
        index, width = self._top + y, self.size.width
        if index < len(self.items):
            text = self._draw(self.items[index])
            if index == self._cursor and self.has_focus:
                text = plain(cell(text, width).plain, "reverse")
            elif index == self._cursor:
                text = Text.assemble(text, style="underline")
            text = cell(text, width)
        else:
            text = cell(plain(self.empty if y == 0 and not self.items else "", "dim"), width)
        return Strip(Text.assemble(text).render(self.app.console)).apply_style(self.rich_style)

    def on_resize(self) -> None:
        self._place(self._cursor)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.action_move(self._top + offset.y - self._cursor)
            if event.chain > 1:
                self.action_choose()

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def action_move(self, rows: int) -> None:
        self._moved_by_user = True
        self._place(self._cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def action_choose(self) -> None:
        if self.items:
            self._moved_by_user = True
            self.post_message(self.Chosen(self))

    def _index_of(self, key: Hashable) -> int:
        return next((index for index, item in enumerate(self.items) if self._key(item) == key), self._cursor)

    def _place(self, cursor: int) -> None:
        count, height = len(self.items), max(1, self.size.height)
        self._cursor = max(0, min(cursor, count - 1))
        self._top = max(0, min(self._top, self._cursor, count - height), self._cursor - height + 1)
        self.border_subtitle = f"{self._cursor + 1:,} of {count:,}" if count > height else ""
        self.refresh()
        self.post_message(self.Moved(self))
