import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.conclusions import queue_sizing as sizing
from seatrial_analysis.profile.conclusions.queue_replay import replay
from seatrial_analysis.profile.history import JobHistory
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions

JOBS = st.lists(st.tuples(st.integers(0, 25), st.integers(1, 20), st.integers(1, 8)), min_size=1, max_size=30)


def naive(jobs, capacity, depth):
    """Second by second, with everything worked out afresh."""
    starts, now = {}, 0

    def free(moment):
        return capacity - sum(jobs[job][2] for job, start in starts.items() if start + jobs[job][1] > moment)

    while len(starts) < len(jobs):
        passed = []
        for job, (arrival, seconds, size) in enumerate(jobs):
            if job in starts or arrival > now or len(passed) > depth:
                continue
            fits = size <= free(now)
            if fits and passed:
                first = jobs[passed[0]][2]
                promised = next(moment for moment in range(now, now + 1000) if free(moment) >= first)
                fits = now + seconds <= promised or free(promised) - size >= first
            if fits:
                starts[job] = now
            else:
                passed.append(job)
        now += 1
    return [starts[job] for job in range(len(jobs))]


def size(jobs, starts=None, **questions):
    submit_s, duration_s, gpus = np.array(jobs, float).T
    start_s = np.full(len(jobs), np.nan) if starts is None else np.array(starts, float)
    history = JobHistory(
        "x", gpus, duration_s, submit_s, start_s, np.zeros(len(jobs), np.int16), ["X"], False
    )
    section = sizing.queue_sizing(Inputs(Questions(**questions), history))
    return section, {figure.key: figure.value for figure in section.figures}


@settings(max_examples=300)
@given(JOBS, st.integers(8, 14), st.sampled_from([0, 1, 3, 100]))
def test_the_replay_agrees_with_a_naive_one(jobs, capacity, depth):
    jobs.sort(key=lambda job: job[0])
    assert replay(*zip(*jobs, strict=True), capacity, depth) == naive(jobs, capacity, depth)


def test_a_short_job_passes_the_first_and_a_long_one_does_not():
    assert replay([0, 1, 2, 3], [100, 10, 500, 50], [6, 8, 2, 2], 8) == [0, 100, 110, 3]


@given(JOBS, st.integers(0, 30))
def test_the_answer_meets_the_target_and_one_fewer_does_not(jobs, target_s):
    jobs.sort(key=lambda job: job[0])
    needed = size(jobs, target_wait_s=target_s, wait_percentile=100)[1]["queue_gpus"]

    def longest(gpus):
        return max(start - job[0] for start, job in zip(naive(jobs, gpus, 100), jobs, strict=True))

    largest = max(job[2] for job in jobs)
    assert needed >= largest
    assert longest(needed) <= target_s
    assert needed == largest or longest(needed - 1) > target_s


def test_the_percentile_lets_some_jobs_wait():
    jobs = [(0, 100, 8)] * 10
    assert size(jobs, target_wait_s=0, wait_percentile=50)[1]["queue_gpus"] == 40
    assert size(jobs, target_wait_s=100)[1]["queue_gpus"] == 40
    assert size(jobs, target_wait_s=1e6)[1]["queue_gpus"] == 8


def test_parts_of_a_gpu_share_one():
    assert size([(0, 100, 0.25)] * 8, target_wait_s=0)[1]["queue_gpus"] == 2


def test_the_replay_is_checked_at_the_peak_seen_or_the_size_given():
    jobs = [(0, 1000, 8)] * 3
    section, _ = size(jobs, [0, 1000, 2000])
    measured, replayed = section.tables[1].rows
    assert measured[1:] == replayed[1:] == (2000, 1000, 1000, 1)
    assert "the model fits" in section.summary[-1]
    section, values = size(jobs, [0, 1000, 2000], cluster_gpus=24)
    assert values["queue_cluster_wait_s"] == 0
    assert "sizes are low" in section.summary[-1]
    with pytest.raises(InputError, match="ran on 8"):
        size(jobs, cluster_gpus=4)


def test_a_long_history_gets_a_size_that_is_proven_and_says_what_was_not_tried(monkeypatch):
    monkeypatch.setattr(sizing, "_REPLAYED_JOBS", 1)
    section, values = size([(0, 100, 1)] * 3000, target_wait_s=250, wait_percentile=100)
    assert 1000 <= values["queue_gpus"] < 1300
    assert "too long to try the sizes between" in section.summary[0]


def test_with_no_submit_times_it_says_what_to_collect():
    section, values = size([(np.nan, 100, 8)], target_wait_s=60)
    assert not values
    assert "submit time" in section.to_collect[0]


def test_an_old_job_that_was_still_alive_does_not_stretch_the_history():
    week = [(hour * 3600, 3600, 64) for hour in range(168)]
    jobs = [(-28 * 86_400, 30 * 86_400, 1), *week]
    section, values = size(jobs, [job[0] for job in jobs], target_wait_s=0)
    assert (values["queue_gpus"], values["queue_utilisation"]) == (65, pytest.approx(0.99, abs=0.005))
    assert [row[-1] for row in section.tables[1].rows] == [values["queue_utilisation"]] * 2


@pytest.mark.parametrize("target_s", [None, 60])
def test_a_backlog_makes_the_headline_a_lower_bound(target_s):
    waits = np.array([False, True, True, True])
    history = JobHistory(
        source="x",
        gpus=np.array([8.0, 64, 32, 512]),
        duration_s=np.where(waits, 0, 3600.0),
        submit_s=np.zeros(4),
        start_s=np.where(waits, np.nan, 0),
        outcomes=waits.astype(np.int16),
        outcome_names=["COMPLETED", "PENDING"],
        has_calendar=False,
        never_started=waits,
        eligible_s=np.array([0, 0, 0, np.nan]),  # the last is held
    )
    headline = sizing.queue_sizing(Inputs(Questions(target_wait_s=target_s), history)).summary[0]
    assert all(words in headline for words in ("lower bound", "2 pending jobs", "96 GPUs"))
