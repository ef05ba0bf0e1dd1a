"""Keeps a screen's copy of one run's results fresh, without making a large collector judge without end."""

import time
from collections.abc import Callable

from seatrial_analysis.results import RunDetail, RunSummary
from seatrial_tui.screens.base import View

# The collector rests this many times as long as its last answer took.
_REST_FACTOR = 5
_REFRESH_S = 3.0


class Following:
    def __init__(self, screen: View, then: Callable[[RunDetail], object]) -> None:
        self._screen, self._then = screen, then
        self._seen: object = None
        self._rested_at_s = self._due_at_s = 0.0

    def forget(self) -> None:
        self._seen, self._rested_at_s = None, 0.0

    def follow(self, run: RunSummary) -> None:
        shape = (
            run.id,
            run.state,
            [(each.state, each.activity, each.tasks, each.tasks_ended) for each in run.stages],
        )
        began_s = time.monotonic()
        due = shape != self._seen or (not run.state.ended and began_s >= self._due_at_s)

        def take(detail: RunDetail) -> None:
            now_s = time.monotonic()
            self._seen, self._due_at_s = shape, now_s + _REFRESH_S
            self._rested_at_s = now_s + _REST_FACTOR * (now_s - began_s)
            self._then(detail)

        if due and began_s >= self._rested_at_s:
            self._screen.ask("run", lambda client: client.run(run.id), take, quiet=True)
