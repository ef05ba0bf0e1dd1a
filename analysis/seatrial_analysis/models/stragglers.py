"""The rank that holds a job up. All ranks have one step time, so their own compute tells them apart."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.models.evidence import Job, Rank, Values
from seatrial_analysis.stats.outliers import MIN_PEERS, Rule, Tolerance, compare

# Wider than for MatMul: a rank's compute shares its card with communication, and its host with the rest.
_TOLERANCES = {
    DeviceKind.GPU: Tolerance(floor=0.06, cap=0.10, dip_share=0.15),
    DeviceKind.CPU: Tolerance(floor=1.0, cap=1.2, dip_share=0.5),
}
_TELLING_RANKS = 4
_LEAST_SOUND_SHARE = 0.3
_LEAST_COST = 0.02
_MOST_COST = 0.99


@dataclass(frozen=True, slots=True)
class Straggler:
    rank: Rank
    compute_s: float  # in a step
    typical_s: float
    cost: float  # the share of the job's throughput that it takes


def find_stragglers(job: Job) -> list[Straggler]:
    """The costliest first."""
    compute = job.compute_seconds
    if len(compute) < 2 or not compute.size or not np.all(compute > 0):
        return []
    suspects = _suspects(job)
    others = np.delete(compute, list(suspects), axis=0)
    # The job would still wait for the slowest of the others.
    otherwise_s, total_s = others.max(axis=0), float(job.seconds.sum())
    stragglers = [
        Straggler(
            job.ranks[index],
            float(compute[index].mean()) / job.steps_per_iteration,
            float(np.median(others.mean(axis=1))) / job.steps_per_iteration,
            min(float(np.maximum(compute[index] - otherwise_s, 0).sum()) / total_s, _MOST_COST),
        )
        for index in suspects
    ]
    return sorted((each for each in stragglers if each.cost >= _LEAST_COST), key=lambda each: -each.cost)


def _suspects(job: Job) -> Collection[int]:
    tolerance = _TOLERANCES[job.ranks[0].device.kind]
    medians = np.median(job.compute_seconds, axis=1)
    suspects: set[int] = set()
    if len(medians) >= MIN_PEERS:
        comparison = compare(job.compute_seconds, Rule.ROBUST, lower_is_better=True, tolerance=tolerance)
        suspects = {outlier.index for outlier in comparison.outliers if outlier.slow}
    suspects |= _slower_part(medians, tolerance)
    return sorted(suspects) if len(suspects) < len(medians) else []


def _slower_part(medians: Values, tolerance: Tolerance) -> set[int]:
    """Of two ranks or two nodes, half or more may be slow, and the median is then theirs."""
    ordered = np.sort(medians)
    gaps = ordered[1:] / ordered[:-1]
    split = int(gaps.argmax()) + 1
    band = tolerance.floor if split >= _TELLING_RANKS else tolerance.cap
    apart = gaps[split - 1] > 1 + band / 2 and np.median(ordered[split:]) > np.median(ordered[:split]) * (
        1 + band
    )
    # A few fast ranks do not make the rest slow.
    enough = _LEAST_SOUND_SHARE * len(ordered) <= split <= len(ordered) / 2
    return set(np.flatnonzero(medians >= ordered[split]).tolist()) if apart and enough else set()
