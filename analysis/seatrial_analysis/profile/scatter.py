"""Statistics of steps and ranks, which both kinds of trace share."""

import math

import numpy as np
from numpy.typing import NDArray

ENOUGH_STEPS = 3  # to show the scatter between steps
GAP = math.log(1.05)  # between two paces; less is no difference
_GAP_IN_SCATTERS = 3
_FASTER_SHARE = 0.25  # of the ranks; fewer may just have had less to do


def noise_of(steps_s: NDArray[np.float64], mean_s: float) -> float | None:
    """The standard error of their mean, as a share of it."""
    return float(steps_s.std(ddof=1)) / math.sqrt(len(steps_s)) / mean_s if len(steps_s) > 1 else None


def faster_group(typical_s: NDArray[np.float64]) -> NDArray[np.intp] | None:
    """The fastest ranks, where a gap parts them from several slower ones, which would move the median."""
    order = np.argsort(typical_s, kind="stable")
    levels = np.log(np.maximum(typical_s[order], 1e-9))
    for size in (np.flatnonzero(np.diff(levels) >= GAP) + 1).tolist():
        is_apart = levels[size] - levels[size - 1] > _GAP_IN_SCATTERS * levels[:size].std()
        if is_apart and max(2, _FASTER_SHARE * len(levels)) <= size <= len(levels) - 2:
            return np.sort(order[:size])
    return None


def normal_score(mean: float, its_variance: float, freedom: float) -> float:
    """Student's t, as a normal score by Wallace's approximation."""
    if mean <= 0:
        return 0.0
    t_squared = mean**2 / max(its_variance, 1e-12)
    return math.sqrt(freedom * math.log1p(t_squared / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
