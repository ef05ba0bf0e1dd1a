"""The tests of links: their settings, and real ranks over gloo."""

import math
from dataclasses import replace
from functools import partial
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis import readings
from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Kind
from seatrial_analysis.links.bus_bandwidth import COLLECTIVES
from seatrial_analysis.outcomes import Ending
from seatrial_workloads.catalogue import WORKLOADS, Needless, Unsupported
from seatrial_workloads.copy_turns import copy_turns
from seatrial_workloads.direct import WorkerFailed, job_specs, run_job
from seatrial_workloads.protocol import Alive, Go, Iteration, Pulse
from tests.workloads.examples import H100
from tests.workloads.forked import DEVICES, ForkedWorker

INSIDE, BETWEEN = WORKLOADS["collectives"], WORKLOADS["links"]
SMALL = {"size_bytes": 2**16, "iterations": 2, "iteration_seconds": 0.02, "warmup_seconds": 0}
HASTY = """
import torch, torch.distributed as dist
from seatrial_workloads import exchanges, link_jobs, measuring
link_jobs._TIMINGS, link_jobs._MOST_REPEATS, measuring._CHUNK_SECONDS = 1, 2, 0.02
"""
# On rank 0, flips one bit of what a real exchange delivered.
FLIP = """
def flipping(real, calls=[]):
    def call(given, *args, **kwargs):
        real(given, *args, **kwargs)
        tensor = given if torch.is_tensor(given) else given.tensor
        if dist.get_rank() == 0 and tensor.numel() > 1 and {when}:
            calls.append(1)
            if len(calls) == {call}:
                tensor.view(torch.int32)[77] ^= 1
    return call
{function} = flipping({function})
"""


def run(workload, ranks, prelude="", start=ForkedWorker, **parameters):
    resolved = workload.resolve(SMALL | parameters, DEVICES[:2])
    start = partial(start, prelude=HASTY + prelude)
    return resolved, run_job(
        workload.name, resolved, DEVICES[:ranks], over_tcp=workload is BETWEEN, start=start
    )


def test_a_lone_device_has_no_links_inside_its_node_but_has_a_rail():
    with pytest.raises(Needless):
        INSIDE.resolve({}, [H100])
    resolved = BETWEEN.resolve({}, [H100])
    assert BETWEEN.title(resolved) == "All-reduce of 1 GiB between two nodes"
    assert BETWEEN.work_per_step(resolved, 16) == pytest.approx(2**30 / 1e9 * 30 / 16)


def test_sizes_that_cannot_run_are_refused():
    with pytest.raises(InputError, match="size_bytes should be a multiple of 1024"):
        INSIDE.check({"size_bytes": 100_001})
    with pytest.raises(Unsupported, match=r"4 GiB .* needs about 19\.3 GB"):
        INSIDE.resolve({"size_bytes": 2**32}, [replace(H100, model="Tesla T4")] * 2)


def test_only_a_node_too_large_for_pcie_copies_several_pairs_at_once():
    assert [INSIDE.resolve({}, [H100] * n)["pairs_at_once"] for n in (8, 16, 72)] == [False, False, True]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(2, 72), st.booleans())
def test_every_ordered_pair_copies_once_and_no_rank_twice_in_a_turn(ranks, at_once):
    turns = copy_turns(ranks, at_once=at_once)
    assert sorted(pair for turn in turns for pair in turn) == list(permutations(range(ranks), 2))
    assert all(len({rank for pair in turn for rank in pair}) == 2 * len(turn) for turn in turns)
    assert len(turns) <= 2 * ranks if at_once else len(turns) == ranks * (ranks - 1)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(2, 72), st.integers(64, 2**22))
def test_a_sweep_reaches_the_largest_size_in_equal_shares(ranks, size_kib):
    sweep = INSIDE.sweep_sizes({"size_bytes": size_kib * 1024}, ranks)
    assert len(set(sweep)) == len(sweep) and dict(sweep)["all_reduce"] == size_kib * 1024
    assert all(dict(sweep)[name] > 0.98 * size_kib * 1024 for name in COLLECTIVES)
    assert all(size > 0 and size % (4 if name == "all_reduce" else 4 * ranks) == 0 for name, size in sweep)


@pytest.mark.parametrize(("ranks", "at_once"), [(3, False), (4, True)])
def test_a_node_reports_every_copy_and_the_whole_sweep(ranks, at_once):
    resolved, results = run(INSIDE, ranks, pairs_at_once=at_once)
    for rank, (iterations, finished) in enumerate(results):
        steps = [each.value * each.seconds / INSIDE.work_per_step(resolved, ranks) for each in iterations]
        assert steps == pytest.approx([round(steps[0])] * 2)
        expected = {readings.copy_gb_s(other) for other in range(ranks) if other != rank}
        if rank == 0:
            expected |= {readings.sweep_seconds(*point) for point in INSIDE.sweep_sizes(resolved, ranks)}
        assert {name for name in finished.figures if "/" in name} == expected
        assert all(0 < finished.figures[name] < math.inf for name in expected)


def test_sums_stay_right_over_more_steps_than_fp32_could_double_and_one_rail_needs_no_group():
    prelude = """
link_jobs.AllReduces.step = lambda self, step=link_jobs.AllReduces.step, more=iter([150]): [
    step(self) for _ in range(next(more, 1))
]
"""
    _, results = run(BETWEEN, 2, prelude)
    assert all(finished.figures[readings.RAIL_GB_S] > 0 for _, finished in results)


@pytest.mark.parametrize(
    ("workload", "function", "when", "call", "message"),
    [
        (INSIDE, "dist.all_reduce", "True", 3, "all_reduce of 64 KiB over 2 ranks .* must be 0"),
        (INSIDE, "exchanges._transfer", "given.op is dist.irecv", 1, "from rank 1 to rank 0 .* value 77 of"),
        (INSIDE, "dist.all_reduce", "tensor.numel() < 2**14", 1, "all_reduce of 8 KiB .* value 77 of 2,048"),
        (INSIDE, "exchanges._all_gather", "True", 1, "all_gather of 8 KiB"),
        (INSIDE, "exchanges._reduce_scatter", "True", 1, "reduce_scatter of 8 KiB"),
        (INSIDE, "dist.all_to_all_single", "True", 1, "all_to_all of 8 KiB"),
        (BETWEEN, "dist.all_reduce", "tensor[0] == 3", 1, "all_reduce of 64 KiB .* value 77"),
    ],
    ids=["step", "copy", *COLLECTIVES, "rail"],
)
def test_one_flipped_bit_is_caught(workload, function, when, call, message):
    with pytest.raises(WorkerFailed, match=message) as raised:
        run(workload, 2, FLIP.format(function=function, when=when, call=call))
    failed = raised.value.failed
    assert (failed.ending, failed.details[readings.DEFECT]) == (Ending.DEVICE_ERROR, Kind.CORRUPT)


def test_a_very_slow_rail_is_timed_briefly_and_those_that_wait_are_still_heard():
    prelude = """
import time
link_jobs._TIMINGS, link_jobs._MOST_REPEATS, measuring._ALIVE_SECONDS = 5, 200, 0.3
def slow(tensor, *args, real=dist.all_reduce, group=None):
    if group and group.size() == 2 and tensor.numel() > 1 and dist.get_rank() % 2 == 0:
        time.sleep(0.6)
        print("crossed")
    real(tensor, *args, group=group)
dist.all_reduce = slow
"""
    workers, crossings = [], []

    class Watched(ForkedWorker):
        def __exit__(self, *details):
            workers.insert(0, self)
            crossings.insert(0, self.log().count("crossed"))
            super().__exit__(*details)

    _, results = run(BETWEEN, 4, prelude, Watched)
    rates = [finished.figures[readings.RAIL_GB_S] for _, finished in results]
    assert max(rates[0], rates[2]) < 2**16 / 0.6e9 < min(rates[1], rates[3])
    assert crossings == [2, 0, 2, 0]  # one checked, and one timed
    heard = [type(event) for event in workers[1].events]
    assert heard[::-1][: heard[::-1].index(Iteration)].count(Alive) >= 2


def test_a_rank_that_stalls_while_it_checks_falls_behind_those_that_wait_for_it(tmp_path):
    prelude = """
import signal
from seatrial_workloads import worker
worker._PULSE_SECONDS = 0.02
def build(self, placement, *args, real=link_jobs.AllReduces.__init__):
    def stall(*_):
        print(f"stalled at {placement.stopwatch.position()} points")
        signal.pause()
    exchanges._compare = stall
    real(self, placement, *args)
link_jobs.AllReduces.__init__ = build
"""
    specs = job_specs(INSIDE.name, INSIDE.resolve(SMALL, DEVICES[:2]), DEVICES[:2], tmp_path)
    start = partial(ForkedWorker, prelude=HASTY + prelude)
    with start(specs[0]) as sender, start(specs[1]) as receiver:
        for worker in (sender, receiver):
            worker.send(Go(1))
        while " points" not in receiver.log():
            sender.until(Pulse), receiver.until(Pulse)
        stalled_at = int(receiver.log().split("stalled at ")[1].split()[0])
        while (stuck := receiver.until(Pulse)).position < stalled_at:
            pass
        while (waiting := sender.until(Pulse)).position <= stalled_at:
            pass
    assert stuck == Pulse(stalled_at, computing=True) and not waiting.computing
