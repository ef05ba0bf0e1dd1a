"""`seatrial top`: the screens, and the keys that lead between them."""

import asyncio
import contextlib
from dataclasses import replace
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.theme import BUILTIN_THEMES

from seatrial_tui.feed import Feed
from seatrial_tui.screens.base import View
from seatrial_tui.screens.dialogs import Page
from seatrial_tui.screens.fleet import FleetScreen
from seatrial_tui.screens.help import help_lines
from seatrial_tui.screens.history import HistoryScreen
from seatrial_tui.screens.models import ModelsScreen
from seatrial_tui.screens.new_run import Helpers, NewRunScreen
from seatrial_tui.screens.runs import RunsScreen

_BASE = BUILTIN_THEMES["ansi-dark"]
# The terminal's own foreground and background throughout, whichever is the dark one.
_THEME = replace(
    _BASE,
    name="terminal",
    variables=_BASE.variables
    | dict.fromkeys(
        ("ansi-background", "ansi-foreground", "input-cursor-background", "input-cursor-foreground"),
        "ansi_default",
    )
    | {"input-cursor-text-style": "reverse"},
)
_HELP = "keys"


class Top(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "go('fleet')", "fleet"),
        Binding("2", "go('runs')", "runs"),
        Binding("3", "go('models')", "models"),
        Binding("4", "go('history')", "history"),
        Binding("n", "go('new')", "new"),
        Binding("question_mark", "help", "keys"),
        Binding("escape", "leave", "back", show=False),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False),
    ]

    def __init__(self, feed: Feed, helpers: Helpers) -> None:
        super().__init__(ansi_color=True)  # or NO_COLOR would give black on black
        self._feed = feed
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self.animation_level = "none"
        self.add_mode("fleet", lambda: FleetScreen(feed))
        self.add_mode("runs", lambda: RunsScreen(feed))
        self.add_mode("models", lambda: ModelsScreen(feed))
        self.add_mode("history", lambda: HistoryScreen(feed))
        self.add_mode("new", lambda: NewRunScreen(feed, helpers))

    async def on_mount(self) -> None:
        loop = asyncio.get_running_loop()

        def on_change() -> None:
            with contextlib.suppress(RuntimeError):  # the app has quit
                loop.call_soon_threadsafe(self.call_later, self._update_view)

        await self.switch_mode("fleet")
        self._feed.start(on_change)

    def on_unmount(self) -> None:
        self._feed.close()

    async def action_go(self, mode: str) -> None:
        await self.switch_mode(mode)
        while len(self.screen_stack) > 1:
            await self.pop_screen()

    async def action_leave(self) -> None:
        await (self.pop_screen() if len(self.screen_stack) > 1 else self.action_go("fleet"))

    def action_help(self) -> None:
        if isinstance(self.screen, View) and self.screen.place == _HELP:
            self.pop_screen()
        else:
            self.push_screen(Page(self._feed, _HELP, help_lines()))

    def _update_view(self) -> None:
        if self.screen_stack and isinstance(self.screen, View):
            self.screen.update_view()
