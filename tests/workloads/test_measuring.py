"""The loop against a pretend device that works behind the host's back, in pretend time."""

from itertools import cycle, pairwise
from types import SimpleNamespace

import pytest

from seatrial_workloads import measuring
from seatrial_workloads.measuring import MeasuringLoop
from seatrial_workloads.protocol import Alive, Iteration, Warm
from seatrial_workloads.stopwatch import Stopwatch
from seatrial_workloads.workload import Job


class Card(Job):
    """Is the job, the timeline and the link. Launching and sending cost the host time."""

    def __init__(self, step_seconds_at, heats_up):
        self.step_seconds_at, self.heats_up = step_seconds_at, heats_up
        self.host_s = self.busy_until_s = self.idle_s = 0.0
        self.steps_per_iteration = None
        self.sent = []
        self.stopwatch = Stopwatch(self, keeps_position=True)

    def step(self):
        self.host_s += 1e-5
        self.idle_s += max(0, self.host_s - self.busy_until_s)
        start_s = max(self.host_s, self.busy_until_s)
        self.busy_until_s = start_s + self.step_seconds_at(start_s)

    def verify(self):
        pass

    def mark(self):
        return max(self.host_s, self.busy_until_s)

    stamp = mark

    def has_passed(self, stamp):
        return stamp <= self.host_s

    def seconds_between(self, start, end):
        assert self.has_passed(end)  # CUDA raises an error
        return end - start

    def wait(self, start, end):
        self.host_s = max(self.host_s, end)
        return end - start, end

    def send(self, event):
        self.host_s += 0.005
        self.sent.append((self.host_s, event))

    def events(self, kind):
        return [event for _, event in self.sent if isinstance(event, kind)]


@pytest.fixture
def start(monkeypatch):
    def start(step_seconds_at, heats_up=True, least=lambda value: value):
        card = Card(step_seconds_at, heats_up)
        monkeypatch.setattr(measuring, "time", SimpleNamespace(monotonic=lambda: card.host_s))
        return card, MeasuringLoop(card, card, card, least, card.stopwatch)

    return start


@pytest.mark.parametrize("steps", [1, 7, 50, 333])
def test_iterations_read_the_true_rate_and_the_card_never_idles(start, steps):
    card, loop = start(lambda _: 0.01)
    loop.warm_up(1)
    idle_s = card.idle_s
    loop.measure(4, steps, work_per_step=3)
    iterations = card.events(Iteration)
    assert [it.value for it in iterations] == pytest.approx([300] * 4)
    assert iterations[3].ended_at_s - iterations[0].ended_at_s == pytest.approx(3 * steps * 0.01)
    assert card.idle_s == idle_s


@pytest.mark.parametrize(("steps", "most_unchecked"), [(1, None), (50, None), (50, 3)])
def test_a_check_is_not_timed_and_does_not_let_the_card_idle(start, steps, most_unchecked):
    card, loop = start(lambda _: 0.01)
    checks = []

    def check():
        checks.append(card.busy_until_s)
        card.busy_until_s += 0.03

    card.check, card.most_steps_unchecked = check, most_unchecked
    loop.warm_up(1)
    idle_s = card.idle_s
    loop.measure(4, steps, work_per_step=3)
    assert [it.value for it in card.events(Iteration)] == pytest.approx([300] * 4)
    assert card.events(Warm)[0].step_seconds == pytest.approx(0.01)
    assert card.idle_s == idle_s
    assert card.busy_until_s == pytest.approx(checks[-1] + 0.03)  # no step is left behind the last check
    longest_s = max(later - earlier - 0.03 for earlier, later in pairwise(checks))
    assert longest_s == pytest.approx(0.01 * (most_unchecked or 10))


def test_a_slow_first_step_is_neither_warm_up_nor_part_of_the_step_time(start):
    card, loop = start(lambda now_s: 20 if now_s < 1 else 0.002)
    loop.warm_up(5)
    assert card.host_s >= 25
    assert card.events(Warm)[0].step_seconds == pytest.approx(0.002)


def test_a_steady_card_warms_up_for_the_time_asked(start):
    warmup = start(lambda _: 0.002)[1].warm_up(15)
    assert warmup.settled
    assert 15 <= warmup.seconds < 16


def test_warm_up_waits_for_a_card_that_is_still_slowing_down(start):
    card, loop = start(lambda now_s: 0.002 * (1 + 0.01 * min(now_s, 25)))
    assert loop.warm_up(15).settled
    assert card.events(Warm)[0].step_seconds == pytest.approx(0.0025)


@pytest.mark.parametrize(("heats_up", "limit_s"), [(True, 45), (False, 15)])
def test_a_rate_that_never_settles_is_not_waited_for_forever(start, heats_up, limit_s):
    warmup = start(lambda now_s: 0.002 * 1.03**now_s, heats_up)[1].warm_up(15)
    assert not warmup.settled
    assert limit_s <= warmup.seconds < limit_s + 4


def test_a_long_iteration_is_not_silent(start):
    card, loop = start(lambda _: 0.01)
    loop.warm_up(0)
    loop.measure(1, 30_000, 1)
    times_s = [at_s for at_s, _ in card.sent]
    assert len(card.events(Alive)) > 250
    assert max(later - earlier for earlier, later in pairwise(times_s)) < 1.5


def test_a_rank_holds_its_load_until_go_has_reached_the_others(start):
    others = iter([0, 0, 0, 9])
    card, loop = start(lambda _: 0.01, least=lambda value: min(value, next(others)))
    card.steps_per_iteration = 9
    assert loop.hold_until_go() == 9
    assert card.busy_until_s == pytest.approx(0.04, abs=0.001)


def test_a_job_that_does_not_time_its_steps_reports_no_compute_or_latency(start):
    card, loop = start(lambda _: 0.01)
    loop.warm_up(1)
    loop.measure(1, 20, 1)
    assert card.events(Iteration)[0].compute_seconds is None
    assert loop.figures() == {}


def test_compute_and_latency_are_those_of_the_iterations_own_steps():
    card = Card(lambda _: 0.01, heats_up=True)
    waits_s = cycle([0.002] * 49 + [0.09])

    def step():
        card.stopwatch.run()
        card.step()
        card.stopwatch.pause()
        card.busy_until_s += next(waits_s)
        card.stopwatch.run()
        card.step()
        card.stopwatch.end_step()

    job = SimpleNamespace(step=step, verify=card.verify, check=None)
    loop = MeasuringLoop(job, card, card, lambda value: value, card.stopwatch)
    loop.warm_up(1)
    loop.measure(4, 50, 1)
    assert [it.compute_seconds for it in card.events(Iteration)] == pytest.approx([1.0] * 4)
    assert [it.seconds for it in card.events(Iteration)] == pytest.approx([1.188] * 4)
    assert loop.figures() == pytest.approx({"step_p50_s": 0.022, "step_p95_s": 0.022, "step_p99_s": 0.11})


def test_the_position_is_the_devices_and_not_the_hosts():
    card = Card(lambda _: 1.0, heats_up=True)
    for _ in range(3):
        card.stopwatch.run()
        card.step()
        card.stopwatch.end_step()
    assert card.stopwatch.position() == 1
    card.host_s = 1.5
    assert card.stopwatch.position() == 3

    def broken(stamp):
        raise RuntimeError("CUDA error: unspecified launch failure")

    card.host_s, card.has_passed = 9, broken
    assert card.stopwatch.position() == 3
