"""Inputs for a profile: made by hand, and drawn at random."""

from dataclasses import astuple, fields

import numpy as np
from hypothesis import strategies as st

from seatrial_analysis.findings import Verdict
from seatrial_analysis.gpus import DTYPES
from seatrial_analysis.models.results import Interval, ModelResult, ScalePoint
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.profile.history import JobHistory
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Fabric, Questions
from seatrial_analysis.profile.steps import Budget, Collectives, JobSteps, Operator, RankSteps, Recorded
from seatrial_analysis.profile.usage import Spread, Usage
from seatrial_analysis.results import StageResult
from seatrial_analysis.storage.results import CheckpointPoint, FeedPoint, Knee, StorageResult

H100 = "NVIDIA H100 80GB HBM3"
PARTS = [each.name for each in fields(Budget)]


def job(world=8, *, on_gpu=True, step_noise=0.01, **given):
    """Parts of the budget are named among the other fields. The step is their sum."""
    budget = Budget(*(given.pop(name, 0.0) for name in PARTS))
    ranks = [RankSteps(rank, "all alike", 4, budget.compute_s, budget.imbalance_s) for rank in range(world)]
    return JobSteps("traces", world, on_gpu, 5, sum(astuple(budget)), step_noise, budget, ranks, **given)


def calls(transfer_s, exposed_s, *, kind="all-reduce", ranks=8, size=10**8, count=10, groups=()):
    return Collectives(kind, kind, ranks, size, count, transfer_s, transfer_s, exposed_s, groups)


def usage(*, models=(), storage=(), **readings):
    stage = StageResult("stage", next(iter(Scope)), "", Verdict.PASS, models=models, storage=storage)
    return Usage("run 1", 2, 16, 0, 600.0, 1.0, stages=(stage,), **readings)


def scaled(throughputs):
    """A model with a batch of 100 on each device."""
    points = tuple(
        ScalePoint(gpus, 1, "n1", Interval(rate), Interval(0), 0, 1, Interval(100 * gpus / rate), 1, 1)
        for gpus, rate in throughputs.items()
    )
    return (ModelResult("gpt", "small", H100, 10**8, points=points),)


def fed(most_gpus, gb_s, *, reached=True):
    """A target of four nodes."""
    point = FeedPoint("lustre", "buffered", most_gpus, 2, Interval(1000.0), gb_s, 0.99, 0.01)
    knee = Knee(
        most_gpus if reached else None,
        most_gpus,
        "",
        0.03,
        "It feeds so many.",
        gpus_per_storage_node=most_gpus / 4,
    )
    written = CheckpointPoint(2, 16, 8 * 10**9, 3, 4.0, 2.0, 1.0, None, 5.0)
    return (StorageResult("lustre", "/data", 4, feeding=(point,), knee=knee, checkpoints=(written,)),)


def history(*jobs):
    """Of (GPUs, hours)."""
    gpus, hours = np.array(jobs, np.float64).reshape(-1, 2).T
    unknown = np.full(len(jobs), np.nan)
    return JobHistory(
        "jobs", gpus, hours * 3600, unknown, unknown, np.zeros(len(jobs), np.int16), [""], False
    )


def section_of(sections, key):
    return next(each for each in sections if each.key == key)


def values(section):
    return {each.key: each.value for each in section.figures}


def rows(section, key):
    table = next(each for each in section.tables if each.key == key)
    return [dict(zip((column.key for column in table.columns), row, strict=True)) for row in table.rows]


def _maybe(strategy):
    return st.none() | strategy


_SECONDS = st.just(0.0) | st.floats(1e-6, 100)
_SHARES = st.integers(0, 100).map(lambda percent: percent / 100)
_BYTES = _maybe(st.integers(0, 10**12))
_RATES = _maybe(st.just(0.0) | st.floats(1, 1e12))
_SPREADS = _maybe(st.lists(_SHARES, min_size=4, max_size=4).map(lambda four: Spread(*sorted(four))))
_CARDS = st.sampled_from([None, H100, "Tesla T4", "Unheard of"])
_KINDS = "all-reduce all-gather reduce-scatter all-to-all broadcast reduce send-recv barrier other".split()  # noqa: SIM905


@st.composite
def any_collectives(draw, world):
    groups = draw(
        st.lists(st.lists(st.integers(0, world - 1), min_size=1, max_size=9, unique=True), max_size=2)
    )
    size = len(groups[0]) if groups else draw(_maybe(st.integers(1, world)))
    transfer_s, count = draw(_SECONDS), draw(st.floats(0.25, 500))
    kind, exposed_s = draw(st.sampled_from(_KINDS)), transfer_s * draw(_SHARES)
    return calls(transfer_s, exposed_s, kind=kind, ranks=size, size=draw(_BYTES), count=count, groups=groups)


@st.composite
def any_steps(draw):
    world = draw(st.sampled_from([1, 2, 3, 8, 12, 64]))
    names, dtypes = st.sampled_from(["aten::mm", "aten::add", "x"]), _maybe(st.sampled_from(DTYPES))
    operators = st.builds(Operator, names, st.just(""), dtypes, st.just(1.0), _SECONDS, _RATES, _RATES)
    times, counts = _maybe(_SECONDS), _maybe(st.integers(0, 1000))
    recorded = st.builds(
        Recorded,
        *(st.integers(0, 5), _SECONDS, times, counts, _RATES, _BYTES, _BYTES, _BYTES, _BYTES),
        *(_maybe(_SHARES), times, _BYTES, counts, _RATES),
    )
    others = {
        "on_gpu": st.booleans(),
        "step_noise": _maybe(_SHARES),
        "collectives": st.lists(any_collectives(world), max_size=3),
        "operators": st.lists(operators, max_size=3),
        "recorded": st.lists(recorded, max_size=2),
        "sees_waits": st.booleans(),
        "sees_data": st.booleans(),
        "loads_in_step": st.booleans(),
        "device_model": _CARDS,
        "to_device_bytes": _RATES,
        "peak_memory_bytes": _BYTES,
        "memory_capacity_bytes": _BYTES,
        "pipeline_stages": st.sampled_from([1, min(2, world)]),
    }
    return job(world, **draw(st.fixed_dictionaries({**dict.fromkeys(PARTS, _SECONDS), **others})))


_USAGES = st.builds(
    usage,
    models=st.dictionaries(st.sampled_from([1, 2, 8, 64]), st.floats(1, 1e5), max_size=3).map(scaled),
    storage=st.just(()) | st.builds(fed, st.integers(0, 64), _SHARES, reached=st.booleans()),
    gpu_model=_CARDS,
    **dict.fromkeys(["utilization", "memory_used", "memory_activity", "host_cpu", "power_w"], _SPREADS),
    **dict.fromkeys(["nvlink_sent_b_s", "rdma_sent_b_s", "storage_read_b_s", "energy_j"], _RATES),
)
FABRICS = st.builds(
    Fabric,
    st.sampled_from([4, 8, 72]),
    _maybe(st.integers(0, 4)),
    st.integers(1, 32),
    st.sampled_from([1.0, 1.5, 3.0]),
    _maybe(st.floats(1, 800)),
)
_QUESTIONS = st.builds(
    Questions,
    gpu_model=_CARDS,
    dtype=_maybe(st.sampled_from(DTYPES)),
    target_gpus=_maybe(st.integers(1, 2048)),
    fabric=_maybe(FABRICS),
    **dict.fromkeys(
        ["samples_per_step", "model_flops_per_sample", "target_throughput"], _maybe(st.floats(1, 1e6))
    ),
)
_JOBS = st.lists(st.tuples(st.sampled_from([0, 0.5, 1, 8, 20, 600, np.nan]), _SECONDS), max_size=4)
INPUTS = st.builds(
    Inputs,
    _QUESTIONS,
    _maybe(_JOBS.map(lambda jobs: history(*jobs))),
    st.one_of(any_steps(), st.none(), any_steps()),
    _maybe(_USAGES),
    _maybe(_USAGES),
)
