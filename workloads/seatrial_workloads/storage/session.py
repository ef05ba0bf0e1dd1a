"""A storage worker's side of the protocol. Its iterations go by the clock, so that nodes stay in step."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import NoReturn

from seatrial_workloads.measuring import Link
from seatrial_workloads.protocol import Alive, Finished, Iteration, Warm

_ALIVE_SECONDS = 1.0
_POLL_SECONDS = 0.005


class Session:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._spoke_at_s = 0.0

    @property
    def told_to_go(self) -> bool:
        return self._link.steps_per_iteration is not None

    def alive(self) -> None:
        """Call it, from any thread, only when I/O has completed: a hung mount must fall silent."""
        if (now_s := time.monotonic()) - self._spoke_at_s >= _ALIVE_SECONDS:
            self._spoke_at_s = now_s
            self._link.send(Alive())

    def warm(self, step_seconds: float) -> None:
        self._link.send(Warm(step_seconds))

    def wait_for_go(self, meanwhile: Callable[[], None]) -> float:
        """The time.monotonic() of the word go, which all nodes of a trial get at once."""
        while not self.told_to_go:
            meanwhile()
            time.sleep(_POLL_SECONDS)
        return time.monotonic()

    def iteration(self, value: float, seconds: float, ended_at_s: float | None = None) -> None:
        self._link.send(Iteration(value, seconds, ended_at_s or time.monotonic()))

    def finish(self, details: dict[str, str], figures: dict[str, float]) -> None:
        self._link.send(Finished(details, figures))

    def linger(self) -> NoReturn:
        """Shows life until the process is ended."""
        while True:
            self.alive()
            time.sleep(_ALIVE_SECONDS)


class RollCall:
    """Shows life each time that all who are busy have advanced, so that they cannot hide one who is stuck."""

    def __init__(self, progress: Sequence[float], alive: Callable[[], None]) -> None:
        self._progress, self._alive = progress, alive
        self._last = list(progress)

    def take(self, busy: Collection[int]) -> None:
        if all(self._progress[number] != self._last[number] for number in busy):
            self._last = list(self._progress)
            self._alive()
