"""Whose clock is wrong."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.stats.outliers import MIN_PEERS
from seatrial_analysis.wording import duration

MAX_SKEW_S = 5.0
READINGS = 3
# A message that was held up looks like a slow clock, but not by the same amount each time.
_STEADY_S = 0.5


def judge_clocks(readings: Mapping[str, Sequence[float]]) -> Iterator[Finding]:
    """By node, its last readings of how far it is ahead of the collector."""
    offsets = {
        node: max(last)
        for node, last in readings.items()
        if len(last) >= READINGS and max(last) - min(last) <= _STEADY_S
    }
    usual_s = statistics.median(offsets.values()) if len(offsets) >= MIN_PEERS else 0.0
    if abs(usual_s) > MAX_SKEW_S:
        yield _skew(FLEET, "the collector's clock", -usual_s, "most nodes'")
    else:
        usual_s = 0.0
    for node, offset_s in offsets.items():
        if abs(offset_s - usual_s) > MAX_SKEW_S:
            yield _skew(node, "its clock", offset_s - usual_s, "its peers'" if usual_s else "the collector's")


def _skew(subject: str, clock: str, ahead_s: float, other: str) -> Finding:
    way = "ahead of" if ahead_s > 0 else "behind"
    reason = f"{clock} is {duration(abs(ahead_s))} {way} {other}, where {MAX_SKEW_S:g} s are allowed"
    action = Action.FIX_CONFIGURATION
    return Finding(subject, State.WARNING, Kind.CLOCK_SKEW, reason, action, None, round(ahead_s), 0, "s")
