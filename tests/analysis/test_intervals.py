import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.models.scalability import scores
from seatrial_analysis.stats.intervals import mean_interval, median_interval


def correlated(correlation, length=60, trials=600):
    noise = np.random.default_rng(0).normal(size=(trials, length + 100))
    for index in range(1, noise.shape[1]):
        noise[:, index] += correlation * noise[:, index - 1]
    return 100 + noise[:, 100:]


@pytest.mark.parametrize("interval_of", [mean_interval, median_interval])
@pytest.mark.parametrize("correlation", [0, 0.5, 0.8])
def test_intervals_cover_the_truth_however_iterations_are_correlated(interval_of, correlation):
    intervals = [interval_of(series) for series in correlated(correlation)]

    assert 0.9 <= np.mean([each.low <= 100 <= each.high for each in intervals]) <= 0.995


@given(st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=50))
def test_an_interval_holds_its_figure_or_is_absent(series):
    for interval in (mean_interval(series), median_interval(series)):
        assert interval.low is None if len(series) < 4 else interval.low <= interval.value <= interval.high


def test_the_published_scores():
    scored = scores({1024: 137, 64: 10, 128: 18, 256: 35, 512: 69})

    assert [round(each.score, 3) for each in scored] == [0, 0.848, 1.807, 2.787, 3.776]
    assert [each.ideal for each in scored] == [0, 1, 2, 3, 4]
