"""The throughput to expect at each GPU count: a reference's, or that of linear scaling."""

from bisect import bisect_left
from collections.abc import Mapping
from statistics import median

_FIRST_COUNTS = 5
_AGREEMENT = 0.03
_APART = 1.1  # closer counts have much the same rate a GPU even when both are starved


def linear_rate(throughputs: Mapping[int, float], tolerance: float) -> float:
    """One fed GPU's throughput. Only the first counts can tell, since all the later ones may be starved."""
    first = [(gpus, value / gpus) for gpus, value in sorted(throughputs.items()) if value > 0][:_FIRST_COUNTS]
    if not first:
        return 0.0
    agreement = min(tolerance, _AGREEMENT)
    level = _level(first, agreement)
    return median([rate for _, rate in first if _agree(rate, level, agreement)][:3])


def _level(first: list[tuple[int, float]], agreement: float) -> float:
    """The rate of the first or second count, whichever a later one bears out sooner."""
    for place, (gpus, rate) in enumerate(first):
        for earlier_gpus, earlier_rate in first[: min(place, 2)]:
            if gpus >= _APART * earlier_gpus and _agree(rate, earlier_rate, agreement):
                return (rate + earlier_rate) / 2
    rates = [rate for _, rate in first]
    # Starving only lowers a rate, so the first stands unless two others are higher.
    return max(rates[0], min(sorted(rates)[-2:]))


def _agree(one: float, other: float, agreement: float) -> bool:
    return min(one, other) >= (1 - agreement) * max(one, other)


def reference_at(counts: list[int], references: Mapping[int, float]) -> list[float]:
    """A gap is bridged by a line. Beyond either end, each GPU is given the rate that it had there."""
    known = sorted(references)
    expected = []
    for gpus in counts:
        place = bisect_left(known, gpus)
        below, above = known[max(place - 1, 0)], known[min(place, len(known) - 1)]
        if gpus in references:
            expected.append(references[gpus])
        elif below == above:
            expected.append(references[below] * gpus / below)
        else:
            slope = (references[above] - references[below]) / (above - below)
            expected.append(references[below] + slope * (gpus - below))
    return expected
