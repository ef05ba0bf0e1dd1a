import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.knee import TARGET_NOISE, measure, meets_targets
from seatrial_analysis.knee.finder import Sample, find_knee
from seatrial_analysis.knee.wording import starved_finding

DOUBLING = (1, 2, 4, 8, 16, 32, 64)


def curve(fed, counts=range(1, 17), *, reference=False, scaled=None, utilization=None):
    return [
        Sample(
            gpus,
            100 * min(gpus, fed) * (scaled or {}).get(gpus, 1),
            100 * gpus if reference else None,
            utilization,
        )
        for gpus in counts
    ]


def most(samples, **options):
    return find_knee(samples, **options).knee.max_gpus


def said(answer):
    return " ".join([answer.knee.summary, *answer.remarks])


either_way = pytest.mark.parametrize("reference", [False, True])


@either_way
def test_a_drop_that_starts_at_10_and_persists_gives_9(reference):
    knee = find_knee(curve(9, reference=reference)).knee
    assert (knee.max_gpus, knee.at_least_gpus, knee.confirmed, knee.supported) == (9, 9, True, None)
    assert bool(knee.against) == reference
    assert most(curve(99, reference=reference, scaled=dict.fromkeys(range(10, 17), 0.96))) == 9


@either_way
@pytest.mark.parametrize("at", range(1, 16))
def test_a_single_dip_is_no_knee(reference, at):
    answer = find_knee(curve(99, reference=reference, scaled={at: 0.8}))
    assert answer.knee.max_gpus is None
    assert "at least 16 GPUs" in said(answer)
    assert f"the dip at {at} GPU" in said(answer)


@pytest.mark.parametrize("first", [0, 0.5, 0.9, 0.96, 1.04, 1.1, 2])
@pytest.mark.parametrize(("fed", "expected"), [(4, 4), (99, None)])
def test_a_noisy_first_point_does_not_set_the_line(first, fed, expected):
    assert most(curve(fed, DOUBLING, scaled={1: first})) == expected


@pytest.mark.parametrize("fed", [1, 2, 3])
def test_saturated_counts_do_not_drag_the_line_down(fed):
    assert most(curve(fed, range(1, 65))) == fed
    assert most(curve(fed, [1, 60, 61, 62, 63])) == 1


def test_a_curve_that_bends_from_the_start_doubts_its_first_count():
    answer = find_knee([Sample(8, 800), Sample(16, 1400), Sample(32, 2400), Sample(64, 4000)])
    assert answer.knee.max_gpus == 8
    assert "may be starved too" in said(answer)
    assert "still grows past the knee" in said(answer)


@either_way
@pytest.mark.parametrize("at", range(2, 9))
def test_a_dip_before_the_knee_does_not_move_it(reference, at):
    assert most(curve(9, reference=reference, scaled={at: 0.9})) == 9


@either_way
@pytest.mark.parametrize("at", range(11, 17))
def test_nor_does_a_lucky_point_after_it(reference, at):
    answer = find_knee(curve(9, reference=reference, scaled={at: at / 9}))
    assert answer.knee.max_gpus == 9
    assert f"the good result at {at} GPUs" in said(answer)


def test_a_drop_that_ends_is_no_knee():
    assert most(curve(99, range(1, 9), scaled={3: 0.9, 4: 0.9, 5: 0.9, 6: 0.9})) is None


def test_the_knee_lies_in_a_gap():
    knee = find_knee(curve(11, DOUBLING), needed_gpus=10).knee
    assert knee.max_gpus == 8
    assert "between 8 and 16" in knee.summary
    assert "10 lies between" in starved_finding(knee, "storage:a").evidence[-1]


def test_repeats_take_their_median():
    knee = find_knee([*curve(9), *curve(9), *curve(2)]).knee
    assert (knee.max_gpus, knee.points[3].throughput) == (9, 400)


def test_a_drop_at_the_last_count_alone_must_be_large_or_repeated():
    large = find_knee(curve(9, range(1, 11))).knee
    assert (large.max_gpus, large.confirmed, "unconfirmed" in large.summary) == (9, False, True)

    samples = curve(9.6, range(1, 11))
    small = find_knee(samples)
    assert (small.knee.max_gpus, small.knee.at_least_gpus) == (None, 9)
    assert "repeat that count" in said(small)

    again = find_knee([*samples, Sample(10, 955)]).knee
    assert (again.max_gpus, again.confirmed) == (9, True)
    assert most([*curve(9, range(1, 10)), Sample(10, 700), Sample(10, 1000)]) is None


def test_scatter_raises_what_the_last_count_must_show():
    scatter = {gpus: 1.025 if gpus % 2 else 0.975 for gpus in range(1, 9)}
    assert most(curve(99, range(1, 10), reference=True, scaled={9: 0.92})) == 8
    assert most(curve(99, range(1, 10), reference=True, scaled=scatter | {9: 0.92})) is None


@pytest.mark.parametrize("counts", [(1, 2, 4), (8, 16)])
def test_degraded_from_the_first_count(counts):
    knee = find_knee(curve(0.5, counts, reference=True), storage_nodes=2, needed_gpus=8).knee
    assert (knee.max_gpus, knee.gpus_per_storage_node, knee.storage_nodes_needed) == (0, 0, None)
    assert ("between 0 and 8" in knee.summary) == (counts[0] == 8)


@either_way
@pytest.mark.parametrize("tolerance", [0.01, 0.03, 0.07, 0.1])
def test_exactly_the_tolerance_is_fed(reference, tolerance):
    for nudge, expected in ((0, None), (1e-6, 4)):
        scaled = dict.fromkeys(range(5, 17), 1 - tolerance - nudge)
        assert most(curve(99, reference=reference, scaled=scaled), tolerance=tolerance) == expected


def test_a_reference_with_gaps_is_bridged():
    answer = find_knee(
        [Sample(1, 100), Sample(2, 200, 200), Sample(3, 280), Sample(4, 360, 360), Sample(8, 720)]
    )
    assert [point.expected for point in answer.knee.points] == [100, 200, 280, 360, 720]
    assert answer.knee.max_gpus is None
    assert "no figure at 1, 3 and 8 GPUs" in said(answer)


@either_way
def test_zero_is_starved(reference):
    assert most(curve(99, (1, 2, 3), reference=reference, scaled={3: 0}), tolerance=0.6) == 2
    assert most(curve(0, reference=reference)) == 0


def test_too_few_points_have_no_answer():
    assert find_knee([]) is None
    assert find_knee([Sample(4, 400), Sample(4, 401)]) is None
    assert find_knee([Sample(4, 384, 400)]) is None
    assert find_knee([Sample(4, 400, 400)]).knee.at_least_gpus == 4


@pytest.mark.parametrize(
    ("utilization", "reference", "supported", "words"),
    [
        (0.98, False, True, "supports"),
        (0.6, False, False, "linear scaling proves little"),
        (0.6, True, False, "does not support"),
        (0.966, True, False, "under the 98% that would support this, but by no more than the tolerance"),
    ],
)
def test_utilisation_supports_and_never_decides(utilization, reference, supported, words):
    knee = find_knee(curve(9, reference=reference, utilization=utilization)).knee
    assert (knee.max_gpus, knee.supported, words in knee.summary) == (9, supported, True)


def test_sizing_rounds_up_and_is_a_bound_with_no_knee():
    knee = find_knee(curve(9), storage_nodes=2, needed_gpus=64).knee
    assert (knee.gpus_per_storage_node, knee.storage_nodes_needed) == (4.5, 15)
    bound = find_knee(curve(99), storage_nodes=2, needed_gpus=64).knee
    assert "at least 8 GPUs a storage node, so feeding 64 GPUs takes at most 8 storage" in bound.summary
    assert starved_finding(bound, "storage:a") is None


@given(st.data(), st.integers(1, 12), st.booleans(), st.floats(1e-6, 1e9))
def test_small_noise_scale_and_order_change_nothing(data, fed, reference, scale):
    noise = {gpus: data.draw(st.floats(0.99, 1.01)) for gpus in range(1, 17)}
    samples = [
        Sample(each.gpus, each.throughput * scale, each.reference and each.reference * scale)
        for each in curve(fed, reference=reference, scaled=noise)
    ]
    assert most(data.draw(st.permutations(samples))) == fed


rates = st.floats(1e-100, 1e100) | st.floats(90, 110)


@given(
    st.lists(
        st.builds(
            Sample, st.integers(1, 9), st.none() | st.just(0.0) | rates, st.none() | rates, st.floats(0, 1)
        ),
        max_size=12,
    ),
    st.floats(0, 0.99),
)
def test_any_answer_agrees_with_its_points(samples, tolerance):
    if (answer := find_knee(samples, tolerance=tolerance, storage_nodes=3, needed_gpus=5)) is None:
        counts = {each.gpus for each in samples if each.throughput is not None}
        assert len(counts) < 2 or any(each.reference for each in samples)
        return
    knee = answer.knee
    assert knee.at_least_gpus in [0, *(point.gpus for point in knee.points if point.fed)]
    if knee.max_gpus is not None:
        assert not next(point for point in knee.points if point.gpus > knee.max_gpus).fed


@pytest.mark.parametrize("with_reference", [False, True])
def test_false_and_missed_knees_are_rare_under_noise(with_reference):
    assert meets_targets(measure(TARGET_NOISE, with_reference=with_reference, curves=200))
