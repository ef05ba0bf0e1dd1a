"""A question, and a page of text."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from seatrial_tui.feed import Feed
from seatrial_tui.look import plain
from seatrial_tui.screens.base import View


class Confirm(ModalScreen[bool]):
    """Only `y` is yes: Enter may be a key too many."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "yes"),
        Binding("n,escape,q", "dismiss(False)", "no"),
    ]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Static(
            Text.assemble(plain(self._question), "\n\n", ("y", "bold"), " yes   ", ("n", "bold"), " no")
        )


class Page(View):
    def __init__(self, feed: Feed, place: str, lines: Iterable[Text]) -> None:
        super().__init__(feed, place)
        self._text = Text("\n").join(lines)

    def body(self) -> ComposeResult:
        yield VerticalScroll(Static(self._text), classes="panel")
