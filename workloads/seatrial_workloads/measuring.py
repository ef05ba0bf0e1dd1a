"""The measuring loop that every workload runs in: warm up, wait for the others, measure, hold."""

import math
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Protocol

from seatrial_workloads.protocol import Alive, Event, Iteration, Warm
from seatrial_workloads.stopwatch import StepTime, Stopwatch
from seatrial_workloads.workload import Job

# Work is queued in chunks of about this length, one ahead of the chunk that is waited for.
_CHUNK_SECONDS = 0.1
_ALIVE_SECONDS = 1.0
# These steps load kernels, allocate, and have DDP rebuild its buckets: they say nothing of the rate.
_COLD_STEPS = 3
_WARMUP_WINDOWS = 5
_SETTLED_CHANGE = 0.01
_WARMUP_LIMIT_FACTOR = 3
_LATENCY_PERCENTS = (50, 95, 99)

_Marks = tuple[Any, Any]  # round a run of steps


class Timeline(Protocol):
    """A device's own queue of work, and its clock."""

    heats_up: bool

    def mark(self) -> Any:
        """Queue a timestamp behind the work queued so far."""

    def wait(self, start: Any, end: Any) -> tuple[float, float]:
        """Once the device has passed `end`: the seconds since `start`, and its time.monotonic()."""


class Link(Protocol):
    """The way to the agent."""

    steps_per_iteration: int | None  # set when `Go` arrives

    def send(self, event: Event) -> None: ...


@dataclass(frozen=True, slots=True)
class _Chunk:
    steps: int
    seconds: float
    ended_at_s: float
    step_times: list[StepTime]  # empty for a job that does not time its steps


@dataclass(frozen=True, slots=True)
class Warmup:
    seconds: float
    settled: bool


class MeasuringLoop:
    """Keeps the device busy from its construction to `drain`.

    `least` gives the smallest of the values that the ranks of a job pass to it. Every choice of how
    many steps to run is made from its answers, so that ranks that work together stay in step.
    """

    def __init__(
        self,
        job: Job,
        timeline: Timeline,
        link: Link,
        least: Callable[[float], float],
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self._stopwatch = stopwatch or Stopwatch()
        self._latencies_s = array("d")
        self._job, self._timeline, self._link, self.least = job, timeline, link, least
        self._chunk_steps = 1
        self._spoke_at_s = time.monotonic()
        self._next_start = timeline.mark()
        self._queued_steps, self._queued = 1, self._queue(1)

    def warm_up(self, seconds: float) -> Warmup:
        """Run for that long, and on a GPU until two windows in a row agree, within a limit."""
        for _ in range(_COLD_STEPS):
            self._advance(1)
        elapsed_s, before_s = 0.0, None
        while True:
            window_s, step_s = self._window(seconds / _WARMUP_WINDOWS)
            elapsed_s += window_s
            settled = before_s is not None and abs(step_s / before_s - 1) <= _SETTLED_CHANGE
            patient = self._timeline.heats_up and not settled
            if elapsed_s >= seconds * (_WARMUP_LIMIT_FACTOR if patient else 1):
                self._send(Warm(step_s))
                return Warmup(elapsed_s, settled)
            before_s = step_s

    def hold_until_go(self) -> int:
        """The steps of an iteration, once every rank has been told."""
        while not (steps := int(self.least(self._link.steps_per_iteration or 0))):
            self.hold()
        return steps

    def measure(self, iterations: int, steps: int, work_per_step: float) -> None:
        chunks = max(1, round(steps / self._chunk_steps))
        sizes = cycle([steps // chunks + (index < steps % chunks) for index in range(chunks)])
        self.hold()  # keeps the wait for the last vote out of the first iteration
        self._advance(next(sizes))
        for _ in range(iterations):
            done = [self._advance(next(sizes)) for _ in range(chunks)]
            seconds = sum(chunk.seconds for chunk in done)
            times = [step for chunk in done for step in chunk.step_times]
            self._latencies_s.extend(step.seconds for step in times)
            compute_s = sum(step.compute_seconds for step in times) if times else None
            self._send(Iteration(work_per_step * steps / seconds, seconds, done[-1].ended_at_s, compute_s))

    def figures(self) -> dict[str, float]:
        """Percentiles of the measured steps, by nearest rank."""
        ordered = sorted(self._latencies_s)
        percents = _LATENCY_PERCENTS if ordered else ()
        return {f"step_p{p}_s": ordered[math.ceil(len(ordered) * p / 100) - 1] for p in percents}

    def hold(self) -> None:
        """One more chunk of unmeasured load."""
        self._advance(self._chunk_steps)

    def drain(self) -> None:
        """Let the device finish what is queued."""
        self._wait(self._queued)
        self._job.verify()

    def seconds_of(self, work: Callable[[], object], repeats: int = 1) -> float:
        """With `least`, this makes it a `Bench`, once it is drained."""
        start = self._timeline.mark()
        for _ in range(repeats):
            work()
        seconds, _ = self._timeline.wait(start, self._timeline.mark())
        self._show_life()
        return seconds / repeats

    def _window(self, seconds: float) -> tuple[float, float]:
        """Run for at least that long, and a chunk's length. Gives the time taken, and the time a step."""
        elapsed_s, steps = 0.0, 0
        while elapsed_s < max(seconds, _CHUNK_SECONDS):
            chunk = self._advance(self._chunk_steps)
            elapsed_s += self.least(chunk.seconds)
            steps += chunk.steps
            self._chunk_steps = max(1, round(_CHUNK_SECONDS * steps / max(elapsed_s, 1e-6)))
        return elapsed_s, elapsed_s / steps

    def _advance(self, steps: int) -> _Chunk:
        """Queue a chunk, then wait for the one before it: the device never runs out of work."""
        queued = self._queue(steps)
        seconds, ended_at_s = self._wait(self._queued)
        done = _Chunk(self._queued_steps, seconds, ended_at_s, self._stopwatch.take(self._queued_steps))
        self._queued, self._queued_steps = queued, steps
        self._job.verify()
        self._show_life()  # also within an iteration, which may be longer than the agent's patience
        return done

    def _queue(self, steps: int) -> list[_Marks]:
        most = (self._job.check and self._job.most_steps_unchecked) or steps
        return [self._queue_run(min(most, steps - done)) for done in range(0, steps, most)]

    def _wait(self, runs: list[_Marks]) -> tuple[float, float]:
        """Their seconds, and when the last ended."""
        times = [self._timeline.wait(start, end) for start, end in runs]
        return sum(seconds for seconds, _ in times), times[-1][1]

    def _queue_run(self, steps: int) -> _Marks:
        """A job's check falls between one run's end and the next one's start."""
        start, step = self._next_start, self._job.step
        for _ in range(steps):
            step()
        self._next_start = end = self._timeline.mark()
        if self._job.check:
            self._job.check()
            self._next_start = self._timeline.mark()
        return start, end

    def _show_life(self) -> None:
        if time.monotonic() - self._spoke_at_s >= _ALIVE_SECONDS:
            self._send(Alive())

    def _send(self, event: Event) -> None:
        self._spoke_at_s = time.monotonic()
        self._link.send(event)
