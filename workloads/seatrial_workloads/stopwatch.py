"""Stamps on a device's queue of work: how long a rank computed, and how far it has come."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol


class Clock(Protocol):
    """None of these waits for the device."""

    def stamp(self) -> Any:
        """Queue a timestamp behind the work queued so far."""

    def has_passed(self, stamp: Any) -> bool: ...

    def seconds_between(self, start: Any, end: Any) -> float:
        """Only for stamps that the device has passed."""


class HostClock:
    def stamp(self) -> float:
        return time.monotonic()

    def has_passed(self, stamp: float) -> bool:
        return True

    def seconds_between(self, start: float, end: float) -> float:
        return end - start


@dataclass(frozen=True, slots=True)
class StepTime:
    seconds: float
    compute_seconds: float


class Stopwatch:
    """A job runs it while it computes, and pauses it wherever it may wait for another rank.

    Every start and pause is also a point passed. All ranks run the same code, so they pass the same
    points, and a rank that waits for another has passed a pause that the other has not.
    """

    def __init__(self, clock: Clock | None = None, *, keeps_position: bool = False) -> None:
        self.clock = clock or HostClock()
        self._stamps: list[Any] = []  # of this step: starts and pauses in turn
        self._steps: deque[list[Any]] = deque()
        self._keeps_position = keeps_position
        self._ahead: deque[tuple[Clock, Any, bool]] = deque()
        self._position = 0
        self.computing = False  # past the point that `position` last gave, it waits for no other rank
        self._position_lock = threading.Lock()

    def run(self, *_: object) -> None:
        """Takes any arguments, as `pause` does, to serve as a hook."""
        if len(self._stamps) % 2 == 0:
            self._stamps.append(self.pass_point(computing=True))

    def pause(self, *_: object) -> None:
        if len(self._stamps) % 2 == 1:
            self._stamps.append(self.pass_point())

    def end_step(self) -> None:
        self.pause()
        self._steps.append(self._stamps)
        self._stamps = []

    def take(self, steps: int) -> list[StepTime]:
        """The times of the oldest steps, which the device must have completed."""
        between = self.clock.seconds_between
        taken = [self._steps.popleft() for _ in range(min(steps, len(self._steps)))]
        return [StepTime(between(s[0], s[-1]), sum(map(between, s[::2], s[1::2]))) for s in taken]

    def pass_point(self, *, computing: bool = False) -> Any:
        stamp = self.clock.stamp()
        if self._keeps_position:
            self._ahead.append((self.clock, stamp, computing))
        return stamp

    def position(self) -> int:
        """How many points the device has passed. For any thread."""
        # A broken card answers with errors. They are the main thread's to report.
        with self._position_lock, suppress(RuntimeError):
            while self._ahead and self._ahead[0][0].has_passed(self._ahead[0][1]):
                *_, self.computing = self._ahead.popleft()
                self._position += 1
        return self._position
