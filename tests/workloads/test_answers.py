"""Real products, with real bits flipped in them."""

from dataclasses import replace
from itertools import count

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from seatrial_analysis.findings import Kind
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.readings import ANSWER, ANSWER_BASIS, CHECKED_SHARE, DEFECT
from seatrial_workloads import host, output_ring
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.checksums import checksum_mismatch, element_tolerance
from seatrial_workloads.direct import WorkerFailed, run_job
from seatrial_workloads.failures import WrongResult
from seatrial_workloads.output_ring import OutputRing
from tests.workloads.forked import BRIEF, DEVICES, ForkedWorker
from tests.workloads.in_process import build, finish, flip, one_thread, start  # noqa: F401

CPU_DTYPES = ["fp64", "fp32", "fp16", "bf16"]
SHAPE = {"m": 33, "n": 47, "k": 64}  # not a whole number of words
seeded = settings(derandomize=True, deadline=None, max_examples=25)


@pytest.fixture
def card(monkeypatch):
    """The card: a test appends what it does to each product, once made."""
    faults, multiply = [], torch.mm

    def faulty(a, b, out):
        multiply(a, b, out=out)
        for fault in faults:
            fault(out)

    monkeypatch.setattr(torch, "mm", faulty)
    return faults


def once(index, bit, after=0):
    calls = count()
    return lambda out: next(calls) == after and flip(out, index, bit)


@pytest.mark.parametrize("dtype", CPU_DTYPES)
def test_the_least_bit_of_one_product_is_caught_with_its_evidence(card, dtype):
    job = build("matmul", dtype=dtype, **SHAPE)
    made = job._ring.made
    card.append(once((32, 46), 0, after=4))
    with pytest.raises(WrongResult) as raised:
        finish(job)
    right = job._ring.reference[32, 46].clone()
    wrong = right.clone()
    flip(wrong, (), 0)
    assert raised.value.kind is Kind.CORRUPT
    assert str(raised.value).startswith(
        f"product {made + 5} differs from the first on the same inputs in 1 of 1,551 elements: "
        f"[32, 46] is {wrong.item()}, not {right.item()} (bit 0); 1 of "
    )


@seeded
@given(st.integers(0, 16), st.integers(0, 18), st.integers(0, 15), st.integers(0, 11))
def test_any_bit_of_any_product_is_kept_though_its_slot_is_used_again(row, column, bit, wrong):
    ring = OutputRing(4, (17, 19), torch.bfloat16, "cpu")
    ring.reference[::2] = float("nan")  # which never equals itself; and the zeros equal their negatives
    for number in range(12):
        slot = ring.next_slot().copy_(ring.reference)
        if number == wrong:
            flip(slot, (row, column), bit)
        if number % 3 == 2:
            ring.compare()
            assert ring.has_seen_wrong() == (number >= wrong)
    assert ring.evidence().startswith(f"product {wrong + 1} ")
    assert f"[{row}, {column}]" in ring.evidence()
    assert f"(bit {bit}); 1 of 12 " in ring.evidence()


def test_a_gpus_way_of_keeping_evidence_unasked_does_the_same(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    ring = OutputRing(2, (16, 16), torch.float32, "cpu")
    for wrong_column in (None, 3, 9, None):
        for _ in range(3):  # one more than it holds
            slot = ring.next_slot().zero_()
        if wrong_column:
            slot[0, wrong_column] = -0.0
        ring.compare()
    assert ring.evidence() == (
        "product 6 differs from the first on the same inputs in 1 of 256 elements: "
        "[0, 3] is -0.0, not 0.0 (bit 31); 2 of 8 compared products differ"
    )


def test_the_last_product_is_checked_though_the_host_has_not_heard_of_it(card, monkeypatch):
    job = build("matmul", **SHAPE)
    monkeypatch.setattr(OutputRing, "has_seen_wrong", lambda _: False)  # as a GPU lags
    loop = start(job)
    card.append(once((0, 0), 0))
    loop.hold()
    loop.drain()
    with pytest.raises(WrongResult, match="bit 0"):
        job.survey(loop)


@pytest.mark.parametrize("part", ["_a", "_b", "_product"])
def test_a_flip_in_an_input_or_the_reference_is_caught(part):
    job = build("soak", **SHAPE)
    flip(getattr(job, part), (3, 5), 20)
    with pytest.raises(WrongResult, match="differs from the first"):
        finish(job)


def test_a_gross_flip_at_the_very_start_is_no_mere_rounding(card):
    card.append(once((1, 2), 30, after=1))
    with pytest.raises(WrongResult, match=r"product 1 differs .*\(bit 30\)"):
        build("matmul", **SHAPE)


@pytest.mark.parametrize("dtype", CPU_DTYPES)
@pytest.mark.parametrize(
    "fault",
    [
        lambda out: out[8:16, 16:32].zero_(),
        lambda out: out[:, 7].neg_(),
        lambda out: out[4, 4].fill_(float("nan")),
        lambda out: out.mul_(1.25),
    ],
    ids=["a dead tile", "a stuck sign", "NaN", "all too large"],
)
def test_a_card_that_is_steadily_wrong_fails_the_checksums(card, dtype, fault):
    card.append(fault)
    with pytest.raises(WrongResult, match=r"fail the checksum of the inputs; \w+ \d+ sums to"):
        build("matmul", dtype=dtype, **SHAPE)


def test_a_steady_small_error_changes_the_answer_but_not_its_basis(card):
    healthy, same = (finish(build("matmul", **SHAPE)).details() for _ in range(2))
    card.append(lambda out: flip(out, (5, 5), 0))
    wrong = finish(build("matmul", **SHAPE)).details()
    assert healthy == same
    assert (wrong[ANSWER] != healthy[ANSWER], wrong[ANSWER_BASIS]) == (True, healthy[ANSWER_BASIS])


def test_the_basis_follows_the_shape_the_type_and_the_environment(monkeypatch):
    changes = [{}, {"k": 65}, {"dtype": "fp64"}]
    bases = [build("matmul", **SHAPE | change).details()[ANSWER_BASIS] for change in changes]
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    assert len({*bases, build("matmul", **SHAPE).details()[ANSWER_BASIS]}) == 4


def test_a_kernel_that_sums_in_another_order_each_time_is_not_accused(monkeypatch):
    multiply = torch.mm

    def shuffled(a, b, out):
        order = torch.randperm(len(b))
        multiply(a[:, order], b[order], out=out)

    monkeypatch.setattr(torch, "mm", shuffled)
    job = finish(build("matmul", **SHAPE))
    assert (list(job.details()), job.figures()) == ([ANSWER_BASIS], {CHECKED_SHARE: 0})


def test_a_library_that_is_told_to_compute_in_bf16_is_not_accused(monkeypatch):
    multiply = torch.mm
    monkeypatch.setenv("ONEDNN_DEFAULT_FPMATH_MODE", "BF16")
    monkeypatch.setattr(
        torch, "mm", lambda a, b, out: multiply(a.bfloat16().float(), b.bfloat16().float(), out=out)
    )
    assert ANSWER in finish(build("matmul", **SHAPE)).details()


def test_products_that_the_ring_cannot_hold_count_as_unchecked(monkeypatch):
    monkeypatch.setattr(output_ring, "_CPU_BUDGET_BYTES", 15_000)
    job = build("matmul", **SHAPE)
    made = job._ring.made
    for _ in range(10):
        job.step()
    job.check()
    assert job.figures()[CHECKED_SHARE] == (made + 2) / (made + 10)


def test_with_no_room_for_a_ring_it_still_runs_and_answers(monkeypatch):
    roomy = finish(build("matmul", **SHAPE))
    monkeypatch.setattr(host, "spare_memory_bytes", lambda: 0)
    tight = finish(build("matmul", **SHAPE))
    assert (roomy.figures()[CHECKED_SHARE], tight.figures()[CHECKED_SHARE]) == (1, 0)
    assert tight.details() == roomy.details()


@seeded
@given(st.sampled_from(CPU_DTYPES), st.integers(16, 80), st.integers(16, 80), st.integers(16, 600))
@example("bf16", 16, 16, 131_072)
@example("fp16", 16, 16, 131_072)
@example("fp32", 16, 16, 131_072)
@example("fp64", 16, 16, 131_072)
@example("bf16", 131_072, 16, 16)
@example("fp32", 16, 131_072, 16)
def test_healthy_products_pass_the_checksums_with_room_to_spare(dtype, m, n, k):
    stored = {"fp64": torch.float64, "fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
    generator = torch.Generator().manual_seed(m + n + k)
    a, b = (torch.randn(side, k, generator=generator).to(stored[dtype]) for side in (m, n))
    assert checksum_mismatch(a, b.t(), a @ b.t(), element_tolerance(dtype, k) / 4) is None


def cut(values, kept_bits):
    """Truncates float32 values to that many bits behind the point."""
    return (values.view(torch.int32) & -(1 << 23 - kept_bits)).view(torch.float32)


@pytest.mark.parametrize("k", [16, 8192, 32_768])
@pytest.mark.parametrize("dtype", ["tf32", "fp8", "bf16", "fp16"])
def test_the_roughest_arithmetic_that_a_gpu_is_allowed_passes_the_checksums(dtype, k):
    """Imitated: truncated inputs, a short truncating accumulator, and 64 partial sums added in 16 bits."""
    stored = {"tf32": torch.float32, "fp8": torch.float8_e4m3fn, "bf16": torch.bfloat16, "fp16": torch.half}
    generator = torch.Generator().manual_seed(k)
    a, b = (torch.randn(side, k, generator=generator).to(stored[dtype]) for side in (48, 32))
    x, y = (cut(each, 10) if dtype == "tf32" else each.float() for each in (a, b))
    terms, total = 32 if dtype == "fp8" else max(16, k // 64), torch.zeros(48, 32)
    for left, right in zip(x.split(terms, 1), y.split(terms, 1), strict=True):
        total += left @ right.t()
        total = cut(total, 13) if dtype == "fp8" else total.to(stored[dtype]).float()
    product = total.bfloat16() if dtype == "fp8" else total
    assert checksum_mismatch(a, b.t(), product, element_tolerance(dtype, k) / 2) is None


def test_workers_agree_whatever_their_rank_and_seed():
    resolved = WORKLOADS["soak"].resolve(BRIEF | {"size": 256}, DEVICES[:1])
    devices = [DEVICES[0], replace(DEVICES[0], uuid="another")]
    (_, one), (_, other) = run_job("soak", resolved, devices, start=ForkedWorker)
    assert ANSWER in one.details
    assert one.details == other.details
    assert one.figures[CHECKED_SHARE] == 1


def test_a_flip_in_a_worker_reaches_its_agent_as_a_corrupt_card():
    prelude = """
import itertools, torch
multiply, calls = torch.mm, itertools.count()
def faulty(a, b, out):
    multiply(a, b, out=out)
    if next(calls) == 18:
        out.view(torch.int32)[100, 7] ^= 1
torch.mm = faulty
"""
    resolved = WORKLOADS["matmul"].resolve(BRIEF | {"size": 128}, DEVICES[:1])
    with pytest.raises(WorkerFailed) as raised:
        run_job("matmul", resolved, DEVICES[:1], start=lambda *args: ForkedWorker(*args, prelude=prelude))
    failed = raised.value.failed
    assert (failed.ending, failed.details) == (Ending.DEVICE_ERROR, {DEFECT: Kind.CORRUPT})
    assert "product 18 differs from the first on the same inputs in 1 of 16,384 elements" in failed.message


def test_a_product_that_is_never_written_is_caught():
    job = build("matmul", **SHAPE)
    loop = start(job)
    loop.drain()
    job._multiply = lambda out: None
    job.step()
    job.check()
    with pytest.raises(WrongResult, match="1,551 of 1,551 elements"):
        job.verify()
