"""The copies and collectives that nodes reported, as arrays, and the rates to expect of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from seatrial_analysis import readings
from seatrial_analysis.evidence import Attempt
from seatrial_analysis.links.bus_bandwidth import COLLECTIVES
from seatrial_analysis.stats.medians import Floats, median, robust_deviations, row_medians
from seatrial_analysis.stats.outliers import MIN_PEERS, Tolerance

_DEVIATIONS = 4
_MOST_SIZE_DIGITS = 12
# Agents are not trusted. Beyond these, a rate or a time is no measurement.
_LEAST, _MOST = 1e-9, 1e9


@dataclass(frozen=True, slots=True, eq=False)
class Normal:
    """By node and then as the rates are. NaN where there is nothing to compare with."""

    expected: Floats
    low: Floats


def read_copies(attempts: Sequence[Attempt], devices: int) -> Floats:
    """GB/s by node, source and target. NaN for what is missing, and for a device with itself."""
    names = [readings.copy_gb_s(target) for target in range(devices)]
    rates = np.full((len(attempts), devices, devices), np.nan)
    for index, attempt in enumerate(attempts):
        if len(attempt.outcomes) == devices:
            rates[index] = [[each.figures.get(name, 0) for name in names] for _, each in attempt.outcomes]
    rates[:, range(devices), range(devices)] = np.nan
    return _plausible(rates)


def sweep_points(attempts: Sequence[Attempt]) -> list[tuple[str, int]]:
    """Each collective with the sizes that at least half of the reporting nodes name, smallest first."""
    reports = [figures for figures in map(_sweep_figures, attempts) if figures]
    points = []
    for name, nodes in Counter(name for figures in reports for name in figures).items():
        collective, _, size = name.partition("/")[2].partition("/")
        sound = collective in COLLECTIVES and size.isdecimal() and len(size) <= _MOST_SIZE_DIGITS
        if sound and 2 * nodes >= len(reports) and name == readings.sweep_seconds(collective, int(size) or 1):
            points.append((collective, int(size)))
    return sorted(points, key=lambda point: (COLLECTIVES.index(point[0]), point[1]))


def read_sweep(attempts: Sequence[Attempt], points: Sequence[tuple[str, int]]) -> Floats:
    """Seconds by node and point. NaN for what is missing."""
    names = [readings.sweep_seconds(*point) for point in points]
    seconds = [[figures.get(name, 0) for name in names] for figures in map(_sweep_figures, attempts)]
    return _plausible(np.array(seconds, np.float64).reshape(len(attempts), len(points)))


def over_nodes(values: Floats) -> Floats:
    """The median at each place; NaN where no node has a value."""
    return row_medians(values.reshape(len(values), -1).T)[0].reshape(values.shape[1:])


def normal_by_peers(rates: Floats, tolerance: Tolerance) -> Normal:
    """From the same place on the other nodes, so that near and far pairs each have their own."""
    expected = np.where((~np.isnan(rates)).sum(axis=0) >= MIN_PEERS, over_nodes(rates), np.nan)
    spreads = robust_deviations((rates / expected).reshape(len(rates), -1).T)
    # A few peers can lie close together by chance at one place, but not at most.
    bands = _band(np.fmax(spreads, median(spreads)), tolerance).reshape(expected.shape)
    return Normal(*(np.broadcast_to(each, rates.shape) for each in (expected, expected * (1 - bands))))


def normal_by_own_pairs(rates: Floats, tolerance: Tolerance) -> Normal:
    """For a board that wires all pairs alike."""
    expected = np.full(rates.shape, np.nan)
    for index, node in enumerate(rates):
        known = node[~np.isnan(node)]
        if len(known) >= 2 * MIN_PEERS:
            # Not the median: one bad card of four has half of all the links.
            expected[index] = np.quantile(known, 0.75, method="higher")
    # With no peers the noise is not known, so the range is the widest.
    return Normal(expected, expected * (1 - tolerance.cap))


def _band(spreads: Floats, tolerance: Tolerance) -> Floats:
    return np.clip(_DEVIATIONS * spreads, tolerance.floor, tolerance.cap)


def _sweep_figures(attempt: Attempt) -> Mapping[str, float]:
    return attempt.outcomes[0][1].figures if attempt.outcomes else {}


def _plausible(values: Floats) -> Floats:
    return np.where((values >= _LEAST) & (values <= _MOST), values, np.nan)
