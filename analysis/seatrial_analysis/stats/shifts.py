"""Which of many figures moved between two runs by more than chance. Changes are logarithms of ratios."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from seatrial_analysis.stats.medians import MEDIAN_ERROR
from seatrial_analysis.stats.outliers import MIN_PEERS, Tolerance

_CHANCE = 1e-4  # that any of the figures which are tested together moves past its limit
_LEAST_FOR_A_SPREAD = 6
_MOST_FOR_A_SPREAD = 256
_DEVIATIONS_PER_QUARTILE_GAP = 2.2191  # Rousseeuw and Croux's Qn
_MOVED_TOGETHER = 0.75


@dataclass(frozen=True, slots=True)
class Shifts:
    common: float  # the median change
    common_limit: float
    together: bool  # the common change is beyond its limit, and most units share it
    moved: dict[int, float]  # the limit of each unit that moved on its own, by its index


def as_change(loss: float) -> float:
    """The size of the change that loses this share."""
    return -math.log1p(-loss)


def deviations_for(tests: int) -> float:
    return -NormalDist().inv_cdf(_CHANCE / 2 / max(1, tests))


def spread_of(values: Sequence[float]) -> float:
    """A standard deviation that stays small when up to half of them have moved. 0 for too few."""
    if len(values) < _LEAST_FOR_A_SPREAD:
        return 0.0
    places = np.linspace(0, len(values) - 1, min(len(values), _MOST_FOR_A_SPREAD) + 2)[1:-1]
    sample = (
        np.sort(values)[places.round().astype(int)] if len(values) > _MOST_FOR_A_SPREAD else np.array(values)
    )
    gaps = np.abs(sample[:, None] - sample)[np.triu_indices(len(sample), 1)]
    return _DEVIATIONS_PER_QUARTILE_GAP * float(np.quantile(gaps, 0.25))


def error_of_median(values: Sequence[float], noises: Sequence[float]) -> float:
    return MEDIAN_ERROR * max(spread_of(values), float(np.median(noises))) / math.sqrt(len(values))


def find_shifts(changes: Sequence[float], noises: Sequence[float], tolerance: Tolerance) -> Shifts:
    """`noises` are the standard errors of the changes, as the units' own iterations give them."""
    floor, own = as_change(tolerance.floor), np.array(changes)
    common = float(np.median(own))
    common_limit = max(floor, deviations_for(1) * error_of_median(changes, noises))
    beyond = len(own) >= MIN_PEERS and abs(common) > common_limit
    together = beyond and bool(np.mean(own * np.sign(common) > common_limit / 2) >= _MOVED_TOGETHER)
    deviations = deviations_for(len(own))
    by_chance = np.maximum(
        deviations * np.array(noises), min(deviations * spread_of(changes), as_change(tolerance.cap))
    )
    limits = np.maximum(floor, by_chance)
    # A small drift of the whole fleet neither tips a unit over its limit, nor hides one that is far past it.
    apart = own - (common if together or (len(own) >= MIN_PEERS and not beyond) else 0)
    moved = (np.abs(own) > limits) & (
        np.abs(apart) > (limits if together else np.maximum(by_chance, floor / 2))
    )
    moved &= np.sign(own) == np.sign(apart)
    return Shifts(common, common_limit, together, {int(i): float(limits[i]) for i in np.flatnonzero(moved)})
