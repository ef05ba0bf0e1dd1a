import math
import statistics
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.stats.medians import column_statistics, row_medians
from seatrial_analysis.stats.outliers import CPU_TOLERANCE, GPU_TOLERANCE, Rule, compare, recheck


@st.composite
def fleets(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    units, iterations = draw(st.sampled_from([3, 8, 17, 30, 60, 90])), draw(st.sampled_from([1, 7, 20, 45]))
    values = rng.normal(100, draw(st.sampled_from([0.1, 1.5])), (units, iterations))
    for unit in rng.integers(0, units, draw(st.integers(0, 4))):
        hit = rng.random(iterations) < rng.choice([0.05, 0.1, 0.5, 1])
        values[unit, hit] *= rng.choice(
            [0.3, 0.9, 0.96, 1.04, 1.1, 2], hit.sum() if rng.random() < 0.5 else 1
        )
    values[rng.random(values.shape) < draw(st.sampled_from([0, 0.1, 0.7]))] = np.nan
    return values.astype(draw(st.sampled_from([np.float32, np.float64])))


def published_rule(rows):
    """The rule's own words, with no numpy."""
    outside, measured = [0] * len(rows), [0] * len(rows)
    for column in zip(*rows, strict=True):
        present = {unit: value for unit, value in enumerate(column) if not math.isnan(value)}
        if not present:
            continue
        baseline = statistics.median(present.values())
        width = max(0.03 * baseline, 4 * statistics.pstdev(present.values()))
        for unit, value in present.items():
            measured[unit] += 1
            outside[unit] += abs(value - baseline) > width
    return [unit for unit in range(len(rows)) if outside[unit] * 20 > measured[unit]]


@given(fleets(), st.booleans())
def test_sigma_is_the_published_rule(values, lower_is_better):
    outliers = compare(values, Rule.SIGMA, lower_is_better=lower_is_better).outliers
    assert [outlier.index for outlier in outliers] == published_rule(values.tolist())


@given(fleets(), st.booleans(), st.sampled_from([GPU_TOLERANCE, CPU_TOLERANCE]))
def test_robust_never_passes_a_slow_unit_that_sigma_warns(values, lower_is_better, tolerance):
    def slow(rule):
        comparison = compare(values, rule, lower_is_better=lower_is_better, tolerance=tolerance)
        return {outlier.index for outlier in comparison.outliers if outlier.slow}

    assert slow(Rule.SIGMA) <= slow(Rule.ROBUST)


@given(fleets(), st.sampled_from(Rule), st.booleans())
def test_the_same_iterations_get_the_same_answer_on_a_recheck(values, rule, lower_is_better):
    comparison = compare(values, rule, lower_is_better=lower_is_better)
    slow = {outlier.index: replace(outlier, index=0) for outlier in comparison.outliers if outlier.slow}
    for unit in {0, 1, 2, *slow}:
        assert recheck(comparison, values[unit]) == slow.get(unit)


@given(fleets(), st.sampled_from(Rule))
def test_neither_the_scale_nor_the_order_of_units_matters(values, rule):
    forwards = {(o.index, o.slow) for o in compare(values, rule).outliers}
    backwards = {(len(values) - 1 - o.index, o.slow) for o in compare(values[::-1] * 1024, rule).outliers}
    assert forwards == backwards


def test_blockwise_statistics_match_numpy_across_blocks():
    rng = np.random.default_rng(0)
    values = rng.normal(1e9, 10, (701, 900))
    values[rng.random(values.shape) < 0.2] = np.nan
    medians, deviations, counts = column_statistics(values)
    np.testing.assert_array_equal(row_medians(values)[0], np.nanmedian(values, axis=1))
    np.testing.assert_array_equal(medians, np.nanmedian(values, axis=0))
    np.testing.assert_array_equal(counts, (~np.isnan(values)).sum(axis=0))
    np.testing.assert_allclose(deviations, np.nanstd(values, axis=0))
