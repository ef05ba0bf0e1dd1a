"""Which units stand out from their peers, by the rules `sigma` and `robust` (see docs/rules.md)."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from seatrial_analysis.stats.medians import (
    Counts,
    Floats,
    column_statistics,
    median,
    robust_deviations,
    row_blocks,
    row_medians,
)


class Rule(StrEnum):
    ROBUST = "robust"
    SIGMA = "sigma"


MIN_PEERS = 3

_DEVIATIONS = 4
_SIGMA_SHARE = 0.05
_MANY_PEERS = 64  # from here up, the peers' spread is known well enough for the plain floor
_DIP_NOISE_DEVIATIONS = 3
_NOISE_SAMPLE_UNITS = 128


@dataclass(frozen=True, slots=True)
class Tolerance:
    """How far healthy units of one kind stray. `floor` and `cap` are shares of the baseline."""

    floor: float  # the narrowest normal range, under both rules
    cap: float  # the widest, under robust
    dip_share: float = 0.05  # under robust, dips in up to this share of the iterations are let pass


GPU_TOLERANCE = Tolerance(floor=0.03, cap=0.08)
# Shared cores drift 30% apart for seconds at a time.
CPU_TOLERANCE = Tolerance(floor=0.45, cap=0.50, dip_share=0.25)


@dataclass(frozen=True, slots=True)
class Outlier:
    index: int
    slow: bool
    median: float
    # Signed, as a share of the baseline: of the median or, when intermittent, of the iterations outside.
    gap: float
    share: float  # of its iterations, outside the range on its side
    intermittent: bool = False
    opposite_share: float = 0.0  # on the other side, which sigma counts too


@dataclass(frozen=True, slots=True, eq=False)
class Ranges:
    """What is normal in each iteration. Arrays hold NaN where an iteration has too few peers."""

    baselines: Floats
    sigma_widths: Floats  # either side of the baseline
    # The rest is robust's alone.
    band: float = 0.0  # either side, as a share of the baseline
    dip_band: float = 0.0  # wider than `band` by the noise of a single iteration
    dip_rate: float = 0.0  # dips per iteration, of ordinary units


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    rule: Rule
    lower_is_better: bool
    tolerance: Tolerance
    medians: Floats  # NaN for a unit with no value
    peers: int  # the units that have a value
    # These four are None with too few peers.
    baseline: float | None = None
    low: float | None = None
    high: float | None = None
    ranges: Ranges | None = None
    outliers: tuple[Outlier, ...] = ()


@np.errstate(all="ignore")
def compare(
    values: Floats, rule: Rule, *, lower_is_better: bool = False, tolerance: Tolerance = GPU_TOLERANCE
) -> Comparison:
    """Judge `values[unit, iteration]`. NaN, or an infinity, is a missing value."""
    rule = Rule(rule)
    values = _finite(values)
    medians, counts = row_medians(values)
    peers = int(np.count_nonzero(counts))
    comparison = Comparison(rule, lower_is_better, tolerance, medians, peers)
    if peers < MIN_PEERS:
        return comparison

    baseline = median(medians)
    baselines, deviations, sizes = column_statistics(values)
    baselines[sizes < MIN_PEERS] = np.nan
    ranges = Ranges(baselines, np.maximum(tolerance.floor * np.abs(baselines), _DEVIATIONS * deviations))
    dips = np.zeros_like(counts)
    if rule is Rule.SIGMA:
        width = float(np.fmax(median(ranges.sigma_widths), tolerance.floor * abs(baseline)))
    else:
        band = _band(medians, peers, baseline, tolerance)
        width = band * abs(baseline)
        dip_band = band + _DIP_NOISE_DEVIATIONS * _noise(values, counts, baselines)
        dips = _count(values, baselines, dip_band * np.abs(baselines), above=lower_is_better)
        ranges = replace(ranges, band=band, dip_band=dip_band, dip_rate=_dip_rate(dips, counts, tolerance))
    comparison = replace(
        comparison, baseline=baseline, low=baseline - width, high=baseline + width, ranges=ranges
    )
    return replace(comparison, outliers=_judge(values, medians, counts, dips, comparison))


@np.errstate(all="ignore")
def recheck(comparison: Comparison, values: Floats) -> Outlier | None:
    """Whether a retest is slow against the same ranges. The outlier's index is 0.

    Iterations past the end of the first run meet its typical range.
    """
    if (ranges := comparison.ranges) is None:
        return None
    row = _finite(values)[None, :]

    def fitted(per_iteration: Floats) -> Floats:
        extra = np.full(max(0, row.size - len(per_iteration)), median(per_iteration))
        return np.concatenate([per_iteration[: row.size], extra])

    baselines = fitted(ranges.baselines)
    ranges = replace(ranges, baselines=baselines, sigma_widths=fitted(ranges.sigma_widths))
    dips = _count(row, baselines, ranges.dip_band * np.abs(baselines), above=comparison.lower_is_better)
    outliers = _judge(row, *row_medians(row), dips, replace(comparison, ranges=ranges))
    return outliers[0] if outliers and outliers[0].slow else None


def describe(outlier: Outlier, comparison: Comparison) -> str:
    """The reason, such as "10.1% below the median of 511 peers in 100% of iterations"."""
    side = "above" if outlier.slow == comparison.lower_is_better else "below"
    # A baseline of zero has no percentages.
    size = f"{abs(outlier.gap):.1%} " if math.isfinite(outlier.gap) else ""
    text = f"{size}{side} the median of {comparison.peers - 1:,} peers"
    if outlier.share and comparison.ranges is not None and len(comparison.ranges.baselines) > 1:
        text += f" in {_percent(outlier.share)} of iterations"
    if outlier.opposite_share:
        text += f", and too far {'below' if side == 'above' else 'above'} it"
        text += f" in {_percent(outlier.opposite_share)}"
    if outlier.intermittent:
        text = f"intermittently {text}"
    return f"{text} (lower is better)" if comparison.lower_is_better else text


def _percent(share: float) -> str:
    """Rounding must not turn "nearly all" into 100%, nor "over 5%" into 5%."""
    if share < 0.1:
        return f"{math.ceil(round(share * 1000, 6)) / 10:g}%"
    return f"{share if share == 1 else min(share, 0.99):.0%}"


def _finite(values: Floats) -> Floats:
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return values.astype(np.float64)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def _band(medians: Floats, peers: int, baseline: float, tolerance: Tolerance) -> float:
    # A few peers can lie close together by chance, so their floor is higher.
    floor: float = tolerance.floor * max(1.0, _MANY_PEERS / peers) ** (1 / 3)
    spread = float(robust_deviations(medians[None, :])[0]) / abs(baseline) if baseline else 0.0
    # Many bad units inflate even the median absolute deviation: hence the cap.
    return min(max(_DEVIATIONS * spread, floor), tolerance.cap)


def _noise(values: Floats, counts: Counts, baselines: Floats) -> float:
    """How much a typical unit varies about the iterations' baselines, as a share of them."""
    measured = np.flatnonzero(counts)
    sample = values[measured[:: math.ceil(len(measured) / _NOISE_SAMPLE_UNITS)]]
    noise = median(robust_deviations(_finite(sample / baselines)))
    return noise if math.isfinite(noise) else 0.0


def _allowed_dips(counts: Counts, dip_rate: float, tolerance: Tolerance) -> Floats:
    expected = dip_rate * counts
    # Chance (Poisson) exceeds this less than once in 10,000 times. Two dips are never a pattern.
    by_chance = expected + _DEVIATIONS * np.sqrt(expected) + 2
    allowed: Floats = np.maximum(tolerance.dip_share * counts, by_chance)
    return allowed


def _dip_rate(dips: Counts, counts: Counts, tolerance: Tolerance) -> float:
    """Where every unit stalls now and then, only one that does so far more often is intermittent."""
    dips, counts = dips[counts > 0], counts[counts > 0]
    rate = median(dips / counts)
    for _ in range(3):
        ordinary = dips <= _allowed_dips(counts, rate, tolerance)
        rate = float(dips[ordinary].sum() / counts[ordinary].sum())
    return rate


def _count(values: Floats, baselines: Floats, widths: Floats, *, above: bool) -> Counts:
    """In how many iterations each unit is outside the range, on one side."""
    edges, beyond = (baselines + widths, np.greater) if above else (baselines - widths, np.less)
    counts = np.zeros(len(values), dtype=np.intp)
    for rows in row_blocks(values):
        counts[rows] = beyond(values[rows], edges).sum(axis=1, dtype=np.uint32)
    return counts


def _judge(
    values: Floats, medians: Floats, counts: Counts, dips: Counts, comparison: Comparison
) -> tuple[Outlier, ...]:
    ranges, slow_is_above = comparison.ranges, comparison.lower_is_better
    assert ranges is not None and comparison.baseline is not None
    assert comparison.low is not None and comparison.high is not None
    baselines, sigma_widths = ranges.baselines, ranges.sigma_widths

    slow_counts = _count(values, baselines, sigma_widths, above=slow_is_above)
    fast_counts = _count(values, baselines, sigma_widths, above=not slow_is_above)
    warned = (slow_counts + fast_counts) / counts > _SIGMA_SHARE
    sigma_slow = warned & ((slow_counts >= fast_counts) | (slow_counts / counts > _SIGMA_SHARE))

    # Each test: whom it picks, whether as slow, the widths that it used, and whether it judged the median.
    if comparison.rule is Rule.SIGMA:
        tests = [(sigma_slow, True, sigma_widths, False), (warned, False, sigma_widths, False)]
    else:
        below, above = medians < comparison.low, medians > comparison.high
        band_widths = ranges.band * np.abs(baselines)
        dipping = dips > _allowed_dips(counts, ranges.dip_rate, comparison.tolerance)
        tests = [
            (above if slow_is_above else below, True, band_widths, True),
            (dipping, True, ranges.dip_band * np.abs(baselines), False),
            (sigma_slow, True, sigma_widths, False),
            (below if slow_is_above else above, False, band_widths, True),
        ]

    median_gaps = (medians - comparison.baseline) / abs(comparison.baseline)
    outliers: list[Outlier] = []
    unpicked = np.ones(len(values), dtype=bool)
    for picked, slow, widths, by_median in tests:
        units = np.flatnonzero(picked & unpicked)
        unpicked[units] = False
        outside, side = values[units], slow == slow_is_above
        shares = _count(outside, baselines, widths, above=side) / counts[units]
        gaps = median_gaps[units] if by_median else _gaps_outside(outside, baselines, widths, above=side)
        opposite = np.zeros(len(units))
        if widths is sigma_widths:
            opposite = (fast_counts if slow else slow_counts)[units] / counts[units]
        columns = (units, medians[units], gaps, shares, opposite)
        outliers += [
            Outlier(index, slow, middle, gap, share, not by_median and share <= 0.5, opposite_share)
            for index, middle, gap, share, opposite_share in zip(*(c.tolist() for c in columns), strict=True)
        ]
    return tuple(sorted(outliers, key=lambda outlier: outlier.index))


def _gaps_outside(values: Floats, baselines: Floats, widths: Floats, *, above: bool) -> Floats:
    """Each unit's median distance from the baseline, over its iterations outside the range."""
    gaps = np.empty(len(values))
    for rows in row_blocks(values):
        block = values[rows]
        outside = block > baselines + widths if above else block < baselines - widths
        gaps[rows] = row_medians(np.where(outside, (block - baselines) / np.abs(baselines), np.nan))[0]
    return gaps
