"""Arithmetic on stretches of time, for millions of them at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.profile.trace import Spans

Seconds = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Cover:
    """The time that at least one span covers: in order, and with no overlap."""

    start_s: Seconds
    end_s: Seconds

    @classmethod
    def of(cls, *parts: "Spans | Cover") -> Self:
        start_s = np.concatenate([np.empty(0), *(part.start_s for part in parts)])
        end_s = np.concatenate([np.empty(0), *(part.end_s for part in parts)])
        if not len(start_s):
            return cls(start_s, end_s)
        order = np.argsort(start_s, kind="stable")
        start_s, reach_s = start_s[order], np.maximum.accumulate(end_s[order])
        gap = start_s[1:] > reach_s[:-1]
        return cls(start_s[np.append(True, gap)], reach_s[np.append(gap, True)])

    def within(self, spans: Spans) -> Seconds:
        """How much of each span it covers."""
        covered_s: Seconds = np.diff(self.before(np.stack([spans.start_s, spans.end_s])), axis=0)[0]
        return covered_s

    def before(self, moments_s: Seconds) -> Seconds:
        if not len(self.start_s):
            return np.zeros_like(moments_s)
        length_s = self.end_s - self.start_s
        last = np.maximum(np.searchsorted(self.start_s, moments_s, side="right") - 1, 0)
        earlier_s = np.append(0.0, np.cumsum(length_s))[last]
        covered_s: Seconds = earlier_s + np.clip(moments_s - self.start_s[last], 0, length_s[last])
        return covered_s

    def gaps(self, from_s: float, to_s: float) -> "Cover":
        """What it leaves of a stretch that holds it."""
        return Cover(np.append(from_s, self.end_s), np.append(self.start_s, to_s))


def shared_out(spans: Spans, hidden: Cover) -> Seconds:
    """Each span's part of the time that they cover outside `hidden`. Those in flight together share alike."""
    count = len(spans.start_s)
    moments_s, place = np.unique(np.append(spans.start_s, spans.end_s), return_inverse=True)
    begun = np.bincount(place[:count], minlength=len(moments_s))
    ended = np.bincount(place[count:], minlength=len(moments_s))
    in_flight = np.maximum(np.cumsum(begun - ended)[:-1], 1)
    open_s = np.maximum(np.diff(moments_s) - np.diff(hidden.before(moments_s)), 0)
    earned_s: Seconds = np.append(0.0, np.cumsum(open_s / in_flight))
    return earned_s[place[count:]] - earned_s[place[:count]]
