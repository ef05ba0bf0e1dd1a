import numpy as np
import pytest

from seatrial_analysis.stats.outliers import CPU_TOLERANCE, Rule, compare, describe, recheck


def fleet(cards, iterations=100, *, spread=0.015, noise=0.005, seed=0):
    rng = np.random.default_rng(seed)
    return 700 * rng.normal(1, spread, (cards, 1)) * rng.normal(1, noise, (cards, iterations))


def slow(values, rule=Rule.ROBUST, **options):
    return [outlier.index for outlier in compare(values, rule, **options).outliers if outlier.slow]


def reasons(values, rule=Rule.ROBUST, **options):
    comparison = compare(values, rule, **options)
    return [describe(outlier, comparison) for outlier in comparison.outliers]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("cards", "bad", "speed"), [(8, 1, 0.5), (8, 3, 0.85), (64, 8, 0.85), (500, 200, 0.85)]
)
def test_robust_finds_what_sigma_is_blind_to(cards, bad, speed, dtype):
    values = fleet(cards).astype(dtype)
    values[:bad] *= speed
    assert slow(values) == list(range(bad))
    assert slow(values, Rule.SIGMA) == []


@pytest.mark.parametrize(("low", "high", "warned"), [(5, 0, False), (6, 0, True), (0, 6, True), (3, 3, True)])
def test_sigma_counts_both_sides_and_needs_more_than_five_percent(low, high, warned):
    values = np.full((40, 100), 100.0)
    values[7, :low] = 90
    values[7, 50 : 50 + high] = 110
    assert [outlier.index for outlier in compare(values, Rule.SIGMA).outliers] == ([7] if warned else [])


@pytest.mark.parametrize(("value", "warned"), [(97.0, []), (96.9, [0])])
def test_sigma_range_is_at_least_three_percent(value, warned):
    values = np.full((100, 10), 100.0)
    values[0] = value
    assert slow(values, Rule.SIGMA) == warned


def test_sigma_uses_the_population_deviation():
    # One of n lies n / sqrt(n - 1) population deviations out: 4.009 for 15, but only 3.87 sample deviations.
    values = np.full((15, 10), 100.0)
    values[0] = 50
    assert slow(values, Rule.SIGMA) == [0]
    assert slow(values[:14], Rule.SIGMA) == []


def test_an_intermittent_card_is_found_among_eight():
    values = fleet(8)
    values[2, ::10] *= 0.8
    (outlier,) = compare(values, Rule.ROBUST).outliers
    assert (outlier.index, outlier.slow, outlier.intermittent, outlier.share) == (2, True, True, 0.1)
    assert slow(values, Rule.SIGMA) == []


def test_noise_and_shared_dips_accuse_nobody():
    values = fleet(8, noise=0.05)
    values[:, 20:50] *= 0.5
    assert slow(values) == []


def test_where_all_cards_stall_only_the_one_that_stalls_far_more_is_named():
    values = fleet(12)
    values[np.random.default_rng(1).random(values.shape) < 0.04] *= 0.7
    values[5, ::3] *= 0.7
    assert slow(values) == [5]


def test_few_peers_get_a_wider_floor():
    values = np.full((64, 10), 100.0)
    values[0] = 96
    assert slow(values) == [0]
    assert slow(values[:8]) == []


def test_a_fast_unit_is_an_outlier_that_is_not_slow():
    values = fleet(8)
    values[3] *= 1.3
    assert [(o.index, o.slow) for o in compare(values, Rule.ROBUST).outliers] == [(3, False)]
    assert slow(values, lower_is_better=True) == [3]


@pytest.mark.parametrize(
    ("speeds", "expected"),
    [((1, 1, 0.33), [2]), ((1, 0.7, 0.33), [2]), ((1, 1, 0.7), []), ((1.3, 1, 0.7), [])],
)
def test_cpu_devices_may_drift_but_not_crawl(speeds, expected):
    values = fleet(3, noise=0.1) * np.array(speeds)[:, None]
    assert slow(values, tolerance=CPU_TOLERANCE) == expected


@pytest.mark.parametrize("rule", Rule)
@pytest.mark.parametrize(
    ("values", "peers"),
    [([[100, 100], [1, 1], [np.nan, np.inf]], 2), (np.empty((0, 5)), 0), (np.empty((5, 0)), 0)],
)
def test_too_few_peers_compare_nothing(rule, values, peers):
    comparison = compare(np.array(values), rule)
    assert (comparison.peers, comparison.outliers) == (peers, ())
    assert comparison.baseline is comparison.low is comparison.high is None
    assert recheck(comparison, np.array([1.0])) is None


@pytest.mark.parametrize("rule", Rule)
def test_gaps_are_left_out_and_the_input_is_untouched(rule):
    values = fleet(40)
    values[0] *= 0.5
    values[0, 10:] = values[1] = values[:, 3] = np.nan
    before = values.copy()
    comparison = compare(values, rule)
    assert [(o.index, o.share) for o in comparison.outliers] == [(0, 1.0)]
    assert comparison.peers == 39
    assert np.isnan(comparison.medians[1])
    np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize("rule", Rule)
@pytest.mark.parametrize("length", [40, 100, 250])
def test_recheck_tells_a_repeat_from_a_recovery(rule, length):
    values = fleet(64)
    values[0] *= 0.8
    comparison = compare(values, rule)
    retest = fleet(1, length, spread=0, seed=1)[0]
    assert recheck(comparison, retest) is None
    assert recheck(comparison, retest * 1.5) is None
    assert recheck(comparison, retest * 0.8).gap == pytest.approx(-0.2, abs=0.01)
    retest[::5] *= 0.7
    assert recheck(comparison, retest).intermittent


@pytest.mark.parametrize("rule", Rule)
def test_reasons_say_what_was_measured(rule):
    values = np.full((512, 100), 100.0)
    values[0] = 89.9
    values[1, :12] = 70
    assert reasons(values, rule) == [
        "10.1% below the median of 511 peers in 100% of iterations",
        "intermittently 30.0% below the median of 511 peers in 12% of iterations",
    ]
    assert reasons(200 - values[:, 50:51], rule, lower_is_better=True) == [
        "10.1% above the median of 511 peers (lower is better)"
    ]


def test_a_reason_names_both_sides_when_both_count():
    values = np.full((40, 100), 100.0)
    values[0, :6] = [90, 90, 90, 90, 110, 110]
    assert reasons(values, Rule.SIGMA) == [
        "intermittently 10.0% below the median of 39 peers in 4% of iterations, and too far above it in 2%"
    ]


@pytest.mark.parametrize(
    ("cards", "bad", "speed", "target"),
    [(8, 3, 0.85, 0.99), (64, 25, 0.85, 0.99), (64, 6, 0.9, 0.95), (16, 0, 1, 0)],
)
def test_detection_targets(cards, bad, speed, target):
    found = accused = 0
    for seed in range(400):
        values = fleet(cards, 30, seed=seed)
        values[:bad] *= speed
        named = np.array(slow(values))
        found += (named < bad).sum()
        accused += (named >= bad).sum()
    assert found >= target * bad * 400
    assert accused < 0.001 * (cards - bad) * 400
