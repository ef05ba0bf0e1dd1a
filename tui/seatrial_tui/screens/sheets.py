"""The pages of a screen that shows one at a time, while a run may still be adding to them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from rich.text import Text

from seatrial_tui.look import plain

T = TypeVar("T")


class Sheets(Generic[T]):
    def __init__(self, key: Callable[[T], Hashable]) -> None:
        self._key = key
        self._sheets: Sequence[T] = ()
        self._index = 0
        self._held = False

    @property
    def current(self) -> T | None:
        return self._sheets[self._index] if self._sheets else None

    @property
    def place(self) -> Text:
        return plain(f"{self._index + 1} of {len(self._sheets)}", "dim")

    def replace(self, sheets: Sequence[T], relevance: Callable[[T], tuple[bool, ...]]) -> None:
        """Opens the most relevant, unless the user has chosen one."""
        held = self._key(self.current) if self._held and self.current else None
        ranks = [(self._key(each) == held, relevance(each)) for each in sheets]
        self._sheets, self._index = sheets, ranks.index(max(ranks)) if ranks else 0

    def turn(self, step: int) -> None:
        """With no step, it stays on this one from now on."""
        if self._sheets:
            self._index, self._held = (self._index + step) % len(self._sheets), True
