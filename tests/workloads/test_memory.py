"""The pattern tests and host copies, on real memory with real bits flipped in it."""

import pytest
import torch

from seatrial_analysis.findings import Kind
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.readings import DEFECT, FREE_BYTES, PATTERN_PASSES, TESTED_BYTES
from seatrial_workloads import host, memory_job
from seatrial_workloads.allocation import take
from seatrial_workloads.capabilities import MIB
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import WorkerFailed, run_job
from seatrial_workloads.failures import WrongResult
from seatrial_workloads.memory_job import MemoryJob
from seatrial_workloads.patterns import Comparer, memory_patterns
from tests.workloads.examples import H100
from tests.workloads.forked import BRIEF, DEVICES, ForkedWorker
from tests.workloads.in_process import build, finish, flip, one_thread, start  # noqa: F401

SMALL = {"buffer_mib": 1, "budget_mib": 7}
BLOCK_WORDS = 2 * MIB // 8
PATTERNS = [each.name for pattern in memory_patterns(0) for each in (pattern, pattern.inverse())]


@pytest.fixture
def before_reading(monkeypatch):
    """A test appends what happens to a block just before it is read."""
    faults, mismatch = [], Comparer.mismatch

    def faulty(self, words, first, pattern):
        for fault in faults:
            fault(words, first, pattern.name)
        return mismatch(self, words, first, pattern)

    monkeypatch.setattr(Comparer, "mismatch", faulty)
    return faults


@pytest.mark.parametrize("name", PATTERNS)
def test_one_flipped_bit_is_caught_in_each_pattern(before_reading, name):
    before_reading.append(lambda words, *at: at == (3 * BLOCK_WORDS, name) and flip(words, -1, 63))
    with pytest.raises(WrongResult) as raised:
        finish(build("memory", **SMALL))
    assert raised.value.kind is Kind.MEMORY
    evidence = str(raised.value)
    assert f"1 of a block's 131,072 words wrong in the {name} pattern" in evidence
    assert f"byte offset {7 * MIB - 8:#x}," in evidence
    assert evidence.endswith("(bit 63), and was still wrong when read again")


def test_a_bad_read_is_told_from_a_bad_cell(monkeypatch):
    xor, flips = torch.bitwise_xor, [5]

    def misread(words, expected, out):
        xor(words, expected, out=out)
        if flips:
            flip(out, 9, flips.pop())
        return out

    monkeypatch.setattr(torch, "bitwise_xor", misread)
    evidence = Comparer(64, "cpu").mismatch(take(64, "cpu"), 0, memory_patterns(0)[0])
    assert evidence.endswith(
        "offset 0x48, read 0x0000000000000020 for 0x0000000000000000 (bit 5), and was right when read again"
    )


def test_two_addresses_that_share_their_cells_are_caught(monkeypatch):
    shared = take(BLOCK_WORDS, "cpu")
    job = build("memory", **SMALL)
    monkeypatch.setattr(memory_job, "take", lambda words, _: shared[:words])
    with pytest.raises(WrongResult, match="pattern"):
        finish(job)


def test_the_patterns_are_what_they_are_called():
    words = {}
    for pattern in memory_patterns(1):
        pattern.fill(words.setdefault(pattern.name, take(256, "cpu")), 128)
    unsigned = {name: [word % 2**64 for word in each.tolist()] for name, each in words.items()}
    assert unsigned["walking-ones"] == [1 << (number + 1) % 64 for number in range(256)]
    assert unsigned["address"] == list(range(128, 384))
    assert all(90 < sum(word >> bit & 1 for word in unsigned["random"]) < 166 for bit in range(64))


@pytest.mark.parametrize(("share", "tested_mib"), [(1.0, 8), (0.5, 4), (0.125, 1)])
def test_what_is_reported_as_tested_was_read(before_reading, share, tested_mib):
    read = []
    before_reading.append(lambda words, _, name: name == "random" and read.append(words))
    figures = finish(build("memory", buffer_mib=1, budget_mib=8, share=share, passes=2)).figures()
    assert figures == {FREE_BYTES: 8 * MIB, TESTED_BYTES: tested_mib * MIB, PATTERN_PASSES: 2}
    assert sum({block.data_ptr(): block.nbytes for block in read}.values()) == tested_mib * MIB
    assert sum(block.nbytes for block in read) == 2 * tested_mib * MIB


def test_a_host_that_runs_short_leaves_the_budget_partly_untested(monkeypatch):
    job = build("memory", buffer_mib=1, budget_mib=2**20)
    monkeypatch.setattr(memory_job, "_MOST_BLOCK_BYTES", 4 * MIB)
    taken = []

    def counted(words, device):
        taken.append(take(words, device))
        return taken[-1]

    monkeypatch.setattr(memory_job, "take", counted)
    monkeypatch.setattr(host, "spare_memory_bytes", lambda: 11 * MIB - sum(each.nbytes for each in taken))
    figures = finish(job).figures()
    assert [each.nbytes // MIB for each in taken] == [4, 4, 2]
    assert (figures[FREE_BYTES], figures[TESTED_BYTES]) == (2**40, 12 * MIB)


@pytest.mark.parametrize("free_gib", [4, 14.5, 78.7, 280])
def test_a_cards_default_covers_nine_tenths_of_what_is_free(monkeypatch, free_gib):
    """Sizes alone, on tensors that have no storage."""
    buffers_bytes = 2048 * MIB
    monkeypatch.setattr(memory_job, "free_bytes", lambda _: int(free_gib * 2**30) - buffers_bytes)
    monkeypatch.setattr(memory_job, "release", lambda _: None)
    monkeypatch.setattr(memory_job, "_march", lambda *_: None)
    monkeypatch.setattr(Comparer, "mismatch", lambda *_: None)
    monkeypatch.setattr("seatrial_workloads.allocation.shares_host_memory", lambda _: False)
    job = MemoryJob(WORKLOADS["memory"].resolve({}, [H100]), "meta")
    job.survey(start(job))
    figures = job.figures()
    assert 0.9 <= figures[TESTED_BYTES] / figures[FREE_BYTES] <= 0.95
    assert figures[FREE_BYTES] - figures[TESTED_BYTES] >= 256 * MIB


@pytest.mark.parametrize("workload", ["memory", "host-copy"])
def test_buffers_that_the_host_cannot_spare_are_not_taken(monkeypatch, workload):
    monkeypatch.setattr(host, "spare_memory_bytes", lambda: 10 * MIB)
    with pytest.raises(MemoryError, match="more of the host's memory, which has 10 MiB to spare"):
        build(workload)


@pytest.mark.parametrize(
    ("workload", "parameters", "kind", "message"),
    [
        ("memory", SMALL, Kind.MEMORY, "after the timed copies"),
        ("host-copy", {"direction": "to-device"}, Kind.CORRUPT, "a copy to device arrived changed"),
        ("host-copy", {"direction": "to-host"}, Kind.CORRUPT, "a copy to host arrived changed"),
    ],
)
def test_a_bit_flipped_in_a_timed_copy_is_caught(workload, parameters, kind, message):
    job = build(workload, **{"buffer_mib": 5} | parameters)
    loop = start(job)
    loop.drain()
    flip(job._target, -1, 17)
    with pytest.raises(WrongResult, match=rf"{message}: .*\(bit 17\)") as raised:
        job.survey(loop)
    assert raised.value.kind is kind


def test_a_copy_that_no_longer_arrives_is_caught():
    job = build("host-copy", buffer_mib=1)
    loop = start(job)
    job.step = lambda: None
    with pytest.raises(WrongResult, match="131,072 of a block's 131,072 words wrong"):
        job.survey(loop)


@pytest.mark.parametrize(("workload", "parameters"), [("memory", SMALL), ("host-copy", {"buffer_mib": 2})])
def test_a_worker_counts_the_bytes_that_it_moved(workload, parameters):
    resolved = WORKLOADS[workload].resolve(BRIEF | parameters, DEVICES[:1])
    ((iterations, _),) = run_job(workload, resolved, DEVICES[:1], start=ForkedWorker)
    steps = [iteration.value * iteration.seconds * 1e9 / (2 * MIB) for iteration in iterations]
    assert steps == pytest.approx([max(1, round(steps[0]))] * 3)


def test_a_flip_in_a_workers_pattern_reaches_its_agent_as_bad_memory():
    prelude = """
import torch
invert = torch.Tensor.bitwise_not_
def faulty(words):
    torch.Tensor.bitwise_not_ = invert
    invert(words)[4] ^= 8
torch.Tensor.bitwise_not_ = faulty
"""
    resolved = WORKLOADS["memory"].resolve(BRIEF | SMALL, DEVICES[:1])
    with pytest.raises(WorkerFailed) as raised:
        run_job("memory", resolved, DEVICES[:1], start=lambda *args: ForkedWorker(*args, prelude=prelude))
    failed = raised.value.failed
    assert (failed.ending, failed.details) == (Ending.DEVICE_ERROR, {DEFECT: Kind.MEMORY})
    assert "offset 0x20, read 0xfffffffffffffff7 for 0xffffffffffffffff (bit 3)" in failed.message
