"""Storage runs to show, built from the dataclasses. Their figures are made up."""

from dataclasses import replace
from itertools import product

from seatrial_analysis.findings import Action, Finding, Kind, State, Verdict
from seatrial_analysis.models.results import Interval
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import GroupResult, StageProgress, StageResult, StageState, UnitResult
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN
from seatrial_analysis.storage.results import (
    CheckpointPoint,
    FeedPoint,
    Knee,
    KneePoint,
    RatioPoint,
    ReadPoint,
    StorageResult,
)
from tests.formats.runs import run_of

CACHED_GB_S = 77.77
COUNTS = (1, 2, 4, 8, 16, 20, 21, 22, 24, 32)
SUMMARY = "It feeds 21 GPUs."


def read_point(nodes, gb_s, mode="direct", pattern="sequential", block=1 << 20, threads=16, cached=False):
    each = gb_s / nodes
    latencies = (0.0011, 0.0022, 0.0044)
    return ReadPoint(
        mode, pattern, block, threads, cached, nodes, gb_s, gb_s * 1e9 / block, each, 0.9 * each, *latencies
    )


def reads(name="scratch"):
    settings = product(("direct", "mmap"), ("sequential", "random"), (1 << 17, 1 << 24), (1, 16))
    sweep = [read_point(1, 0.5 + each[-1] / 8, *each) for each in settings]
    sweep.append(read_point(1, CACHED_GB_S, "buffered", cached=True))
    totals = tuple(read_point(nodes, min(3.0 * nodes, 7.5)) for nodes in (1, 2, 4))
    return StorageResult(name, f"/mnt/{name}", 3, (f"{name} is Lustre.",), "fio", totals, tuple(sweep))


def checkpoints(name="scratch"):
    points = (
        CheckpointPoint(1, 8, 8 << 30, 3, 4.3, 2.0, 0.123, None, 4.5),
        CheckpointPoint(4, 32, 32 << 30, 3, 6.9, 5.0, 4.6, 7.4, 7.3),
    )
    return StorageResult(name, f"/mnt/{name}", 3, checkpoints=points)


def training(name="scratch", reference="nvme", summary=SUMMARY, feeds=21):
    def share(gpus):
        return min(1.0, feeds / gpus) * 0.995

    def feed(target, mode, gpus, part):
        rate = 2500 * gpus * part
        images = Interval(rate, rate * 0.99, rate * 1.01)
        return FeedPoint(target, mode, gpus, -(-gpus // 8), images, rate * 1.1e-4, part, 1 - part, 0.3)

    def ratio(mode, gpus):
        value = share(gpus) - 0.02 * (mode == "mmap")
        interval = Interval(value, value - 0.01, value + 0.01)
        return RatioPoint(mode, gpus // 8, gpus, interval, value < 0.97, abs(value - 0.97) > 0.01)

    pairs = list(product(("buffered", "mmap"), (8, 16, 32)))
    feeding = [feed(name, *each, share(each[1])) for each in pairs]
    feeding += [feed(reference, *each, 0.999) for each in pairs]
    points = tuple(KneePoint(n, 2500 * n * share(n), 2500 * n, n <= feeds, share(n)) for n in COUNTS)
    most = feeds if feeds < COUNTS[-1] else None
    knee = Knee(most, feeds, reference, 0.03, summary, points, True, True, feeds / 3, 512, 74)
    ratios = tuple(ratio(*each) for each in pairs)
    return StorageResult(
        name, f"/mnt/{name}", 3, emulated_step_s=0.1, feeding=tuple(feeding), ratios=ratios, knee=knee
    )


def clients(title, nodes=4, slow=()):
    figures = {"gb_s": 1.9, "iops": 1812.0, "latency_p50_s": 0.0087, "latency_p99_s": 0.0213}
    units = tuple(
        UnitResult(
            f"n{n}", 0.9 if n in slow else 1.9, 9, State.WARNING if n in slow else None, figures=figures
        )
        for n in range(nodes)
    )
    return GroupResult(title, "8 x H100", nodes, 1.9, 1.8, 2.0, units=units)


def stage_of(name, unit, *results, groups=(), verdict=Verdict.PASS):
    return StageResult(name, Scope.CLUSTER, unit, verdict, groups, storage=results)


def stored(name="scratch", reference="nvme", text=SUMMARY, nodes=4, **summary):
    """A target that feeds 21 of 32 GPUs, and a client that is slow with it alone."""
    groups = (clients(f"Reads from {reference}", nodes), clients(f"Reads from {name}", nodes, slow=(1,)))
    starved = Finding(f"storage:{name}", State.WARNING, Kind.STARVED, text, Action.EXPAND_STORAGE, "train")
    slow = Finding("n1", State.WARNING, Kind.SLOW, "reads slowly", Action.CHECK_NODE, "read", part=name)
    stages = {"read": READ, "save": CHECKPOINT, "train": TRAIN}
    return run_of(
        stage_of("read", "GB/s", replace(reads(reference), sweep=()), reads(name), groups=groups),
        stage_of("save", "GB/s", checkpoints(name)),
        stage_of("train", "images/s", training(name, reference, text), verdict=Verdict.ABNORMAL),
        findings=[starved, slow],
        verdict=Verdict.ABNORMAL,
        stages=tuple(StageProgress(*each, StageState.COMPLETED) for each in stages.items()),
        **summary,
    )
