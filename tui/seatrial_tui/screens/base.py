"""What every screen shares: the title line, the footer, and calls that never hold up the keys."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Static

from seatrial_analysis.errors import InputError
from seatrial_analysis.wording import duration, printable
from seatrial_proto.client import Client
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import line, plain

T = TypeVar("T")
_TICK_S = 1.0
_ROOMY_WIDTH = 100


class Lines(Static):
    """Redrawn only when its text changes."""

    _shown: Text | None = None

    def __init__(self, *, id: str, classes: str = "") -> None:
        super().__init__(id=id, classes=classes, markup=False)

    def show(self, lines: Text | Iterable[Text]) -> None:
        text = lines if isinstance(lines, Text) else Text("\n").join(lines)
        if text != self._shown:
            self._shown = text
            self.update(Text.assemble(text), layout=not self.has_class("line"))


class View(Screen[None]):
    def __init__(self, feed: Feed, place: str) -> None:
        super().__init__()
        self.feed, self.place = feed, place
        self._asking: set[str] = set()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def present(self, picture: Picture) -> None:
        """Called for each change of the fleet, and once a second."""

    def compose(self) -> ComposeResult:
        yield Lines(id="title", classes="line")
        yield from self.body()
        # Textual's own footer builds its widgets anew at each change of screen, which takes 40 ms.
        yield Lines(id="keys", classes="line")

    def on_mount(self) -> None:
        self.set_interval(_TICK_S, self.update_view)
        self.call_after_refresh(self.update_view)
        self.bindings_updated_signal.subscribe(self, lambda _: self._list_keys())

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = False  # the theme never changes
        self.update_view()

    def _list_keys(self) -> None:
        shown = [each.binding for each in self.active_bindings.values() if each.binding.show]
        keys = {self.app.get_key_display(each): each.description for each in shown}
        if _width_of(keys) > self.size.width:
            keys = dict(("1-4", "screens") if key.isdigit() else (key, keys[key]) for key in keys)
        if _width_of(keys) - 1 > self.size.width:
            keys.pop("1-4", None)
        entries = [line(plain(key, "bold blue"), meaning, gap=" ") for key, meaning in keys.items()]
        for footer in self.query("#keys").results(Lines):
            footer.show(line(*entries, gap=" " if self.size.width < _ROOMY_WIDTH else "  "))

    def update_view(self) -> None:
        if not (self.is_current and self.is_running and self.query("#title")):
            return
        picture = self.feed.picture
        simulated = plain("SIMULATED", "reverse") if any(node.simulated for node in picture.nodes) else ""
        self.query_one("#title", Lines).show(
            line(plain("seatrial", "bold"), _trouble(picture), self.place, simulated)
        )
        self._list_keys()
        self.present(picture)

    def ask(
        self, topic: str, call: Callable[[Client], T], then: Callable[[T], object], *, quiet: bool = False
    ) -> None:
        """On a thread, one at a time for each topic. A failure is told to the user, unless `quiet`."""
        if topic in self._asking:
            return
        self._asking.add(topic)
        loop = asyncio.get_running_loop()

        def finish(outcome: Callable[[], object]) -> None:
            self._asking.discard(topic)
            if self.is_running:
                self.call_later(outcome)

        def work() -> None:
            try:
                answer = call(self.feed.client)
                outcome = lambda: then(answer)  # noqa: E731
            except (InputError, ValueError) as error:
                message = str(error)
                outcome = lambda: self.failed(topic, message, quiet=quiet)  # noqa: E731
            with contextlib.suppress(RuntimeError):  # the app has quit
                loop.call_soon_threadsafe(finish, outcome)

        threading.Thread(target=work, daemon=True).start()

    def failed(self, topic: str, message: str, *, quiet: bool) -> None:
        if not quiet:
            self.notify(printable(message), severity="error", markup=False)


def _width_of(keys: dict[str, str]) -> int:
    return sum(len(key) + len(meaning) + 2 for key, meaning in keys.items())


def _trouble(picture: Picture) -> Text | str:
    if not picture.stale:
        return "connecting…" if picture.heard_s is None else ""
    age = "" if picture.heard_s is None else f"shown as of {duration(picture.age_s)} ago; "
    return plain(f" X NO COLLECTOR: {age}{picture.trouble or 'it is silent'}; retrying ", "bold red reverse")
