"""Counts one reader's bytes into windows of the clock, and its latencies into a histogram."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

_BUCKETS_PER_DOUBLING = 32  # so a percentile is within 1.1%
_SHORTEST_S = 1e-9
_STALL_FACTOR = 10
_FADING = 0.98  # of the memory of a long read, with each later one


class Latencies:
    def __init__(self) -> None:
        self.buckets: Counter[int] = Counter()

    def add(self, *seconds: float) -> None:
        floor, log2 = math.floor, math.log2
        self.buckets.update([floor(log2(each or _SHORTEST_S) * _BUCKETS_PER_DOUBLING) for each in seconds])

    def merge(self, other: "Latencies") -> None:
        self.buckets.update(other.buckets)

    def percentile_s(self, percent: int) -> float:
        left = self.buckets.total() * percent / 100
        for bucket in sorted(self.buckets):
            left -= self.buckets[bucket]
            if left <= 0:
                return float(2 ** ((bucket + 0.5) / _BUCKETS_PER_DOUBLING))
        raise ValueError("nothing was read")


class Meter:
    """A read's bytes are spread over the time that it took, so a window is exact however few reads it has.

    A read that outlasts a window, and takes ten times as long as any recent one, has stalled. Its bytes
    count at its end, and the windows before that get none.
    """

    def __init__(self, windows: int, window_s: float, report: Callable[[float], None]) -> None:
        """`report` gets each window's bytes, in order, once no read can add to them."""
        self.latencies = Latencies()
        self._windows, self._window_s, self._report = windows, window_s, report
        self._begun = False
        self._reported = 0
        self._bytes = 0.0
        self._recent_longest_s = 0.0

    @property
    def next_edge_s(self) -> float:
        return (self._reported + 1) * self._window_s if self._begun else 0.0

    def add_batch(self, seconds: Sequence[float], size_bytes: int) -> None:
        """Reads of that size each, which all ended before `next_edge_s`."""
        self._recent_longest_s = max([self._recent_longest_s * _FADING ** len(seconds), *seconds])
        if self._begun:
            self.latencies.add(*seconds)
            self._bytes += size_bytes * len(seconds)

    def add(self, ended_s: float, seconds: float, size_bytes: int) -> bool:
        """Whether the last window has passed. `ended_s` counts from the start of the first."""
        usual_s = self._recent_longest_s
        self._recent_longest_s = max(seconds, usual_s * _FADING)
        if ended_s <= 0:
            return False
        self._begun = True
        self.latencies.add(seconds)
        if seconds > self._window_s and seconds > _STALL_FACTOR * usual_s > 0:
            seconds = usual_s
        seconds = seconds or _SHORTEST_S
        started_s = ended_s - seconds
        while True:
            opens_s = self._reported * self._window_s
            closes_s = opens_s + self._window_s
            if started_s >= opens_s and ended_s < closes_s:
                self._bytes += size_bytes
                return False
            self._bytes += size_bytes * max(0, min(ended_s, closes_s) - max(started_s, opens_s)) / seconds
            if ended_s < closes_s:
                return False
            self._report(self._bytes)
            self._reported, self._bytes = self._reported + 1, 0.0
            if self._reported == self._windows:
                return True
