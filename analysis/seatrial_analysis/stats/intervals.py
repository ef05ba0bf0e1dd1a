"""95% confidence intervals for iterations, which are correlated: a warm card stays warm."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from seatrial_analysis.models.results import Interval

MIN_ITERATIONS = 4
_Z = 1.959964
# Student's t at 97.5%, by degrees of freedom, where the series below is poor.
_T_OF_FEW = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}
_BATCHES = 5
_MAX_CORRELATION = 0.99


def mean_interval(series: ArrayLike) -> Interval:
    values = np.asarray(series, np.float64)
    mean = float(values.mean())
    if len(values) < MIN_ITERATIONS:
        return Interval(mean)
    margin = _margin(values)
    return Interval(mean, mean - margin, mean + margin)


def median_interval(series: ArrayLike) -> Interval:
    """Woodruff's: the interval of the share of values below the median, turned back into values."""
    values = np.asarray(series, np.float64)
    median = float(np.median(values))
    if len(values) < MIN_ITERATIONS:
        return Interval(median)
    margin = min(0.5, _margin((values <= median).astype(np.float64)))
    low, high = np.quantile(values, [0.5 - margin, 0.5 + margin])
    return Interval(median, min(float(low), median), max(float(high), median))


def mapped(interval: Interval, function: Callable[[float], float]) -> Interval:
    """Through a function that only rises, or only falls, over the positive numbers."""
    if interval.low is None or interval.high is None or interval.low <= 0:
        return Interval(function(interval.value))
    return Interval(function(interval.value), *sorted((function(interval.low), function(interval.high))))


def log2_ratio(above: Interval, below: Interval) -> Interval:
    """Of two figures that were measured apart."""
    value = math.log2(above.value / below.value)
    if not (above.low and above.high and below.low and below.high):
        return Interval(value)
    margin = math.hypot(math.log2(above.high / above.low), math.log2(below.high / below.low)) / 2
    return Interval(value, value - margin, value + margin)


def _margin(values: "np.ndarray[tuple[int, ...], np.dtype[np.float64]]") -> float:
    """The wider of two answers. One sees short memory better, the other a slow drift."""
    count, centred = len(values), values - values.mean()
    spread = float(centred @ centred)
    if spread == 0:
        return 0.0
    correlation = float(centred[:-1] @ centred[1:]) / spread
    correlation += (1 + 4 * correlation) / count  # a short series understates it
    correlation = min(max(correlation, 0.0), _MAX_CORRELATION)
    effective = max(2.0, count * (1 - correlation) / (1 + correlation))
    by_correlation = _student(int(effective) - 1) * math.sqrt(spread / count / (effective - 1))
    means = [batch.mean() for batch in np.array_split(values, min(_BATCHES, count))]
    by_batches = _student(len(means) - 1) * float(np.std(means, ddof=1)) / math.sqrt(len(means))
    return max(by_correlation, by_batches)


def _student(freedom: int) -> float:
    series = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
    return _T_OF_FEW.get(freedom, series)
