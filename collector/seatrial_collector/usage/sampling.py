"""Bounds how many readings are decoded, however many are stored."""

import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from seatrial_collector.store.reader import Reader
from seatrial_proto.v1 import types_pb2 as types

MOST_READINGS = 30_000
_FEWEST_OF_A_SERIES = 8
_MISSED_READINGS = 2.5
_SHORTEST_GAP_S = 10.0


@dataclass(frozen=True, slots=True)
class TaskReading:
    assignment: int
    frame: types.Frame
    progress: float  # through the assignment's readings, up to 1
    longest_s: float  # that it may stand for; more is a gap


class Sampler:
    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._random = random.Random(0)
        self._thinned = False

    @property
    def remarks(self) -> tuple[str, ...]:
        text = (
            "There are too many readings to take all. Levels come from a sample, which may miss short peaks."
        )
        return (text,) if self._thinned else ()

    def longest_s(self, spacing_s: float = 0.0) -> float:
        """Between two readings that are stored this far apart, where none is missing."""
        return max(_SHORTEST_GAP_S, _MISSED_READINGS * max(spacing_s, self._interval_s))

    def stride(self, readings: int, series: int) -> float:
        """The mean step through one of so many series."""
        return max(1.0, readings / max(_FEWEST_OF_A_SERIES, MOST_READINGS / series))

    def step(self, stride: float) -> int:
        """Uneven, since a fixed step may fall in with a job's rhythm, or with that of the counters."""
        if stride <= 1:
            return 1
        self._thinned = True
        return max(1, round(stride * self._random.uniform(0.5, 1.5)))

    def task_readings(
        self, reader: Reader, run: int, stage: int, assignments: Collection[int], series: int
    ) -> Iterator[TaskReading]:
        counts = reader.frame_counts(run, stage, assignments)
        passed, due = dict.fromkeys(counts, 0), dict.fromkeys(counts, 1)
        for assignment, blob in reader.task_frames(run, stage, assignments):
            number = passed[assignment] = passed[assignment] + 1
            if number in (due[assignment], count := counts[assignment]):
                stride = self.stride(count, series)
                due[assignment] = number + self.step(stride)
                longest_s = self.longest_s(stride * self._interval_s)
                yield TaskReading(assignment, types.Frame.FromString(blob), number / count, longest_s)
