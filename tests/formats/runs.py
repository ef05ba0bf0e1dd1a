"""Runs to report on, built from the dataclasses. Their figures are made up."""

import math
import random
from dataclasses import replace
from itertools import permutations

from seatrial_analysis.findings import Action, Cause, Finding, Kind, Note, State, Verdict
from seatrial_analysis.links.results import Link, LinkMatrix, SweepPoint
from seatrial_analysis.models.results import Interval, ModelResult, ScalePoint
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import (
    FollowUp,
    GroupResult,
    Judgement,
    Purpose,
    Resolution,
    RunDetail,
    RunState,
    RunSummary,
    StageResult,
    TaskState,
    TaskStatus,
    UnitResult,
)


def around(value):
    return Interval(value, value * 0.97, value * 1.03)


def point(gpus, throughput, **changes):
    score = math.log2(throughput / 10)
    fields = {
        "task": gpus,
        "nodes": f"n[0000-{gpus // 8 - 1:04}]",
        "throughput": around(throughput),
        "score": Interval(score, score - 0.04, score + 0.04),
        "ideal": math.log2(gpus / 64),
        "efficiency": throughput / 10 / (gpus / 64),
        "latency_s": around(gpus / throughput / 10),
        "latency_p95_s": gpus / throughput / 9,
        "latency_p99_s": gpus / throughput / 8,
        "mfu": around(2.7 * throughput / gpus),
        "transport": "IB",
        "settings": {"precision": "bf16", "global_batch": str(gpus * 2)},
    }
    return ScalePoint(gpus, **(fields | changes))


def model(**changes):
    throughputs = {64: 10, 128: 18, 256: 35, 512: 69, 1024: 137}
    points = tuple(point(gpus, throughput, **changes) for gpus, throughput in throughputs.items())
    return ModelResult("llama-7b", "bf16", "H100", 6_738_415_616, "USD", points)


def model_stage(*models, verdict=Verdict.PASS):
    return StageResult("models", Scope.CLUSTER, "samples/s", verdict, models=models)


def run_of(*results, findings=(), verdict=Verdict.PASS, notes=(), tasks=(), plan_text="", **summary):
    fields = {"id": 7, "plan": "llm", "state": RunState.COMPLETED, "created_at": 0.0, "nodes": 2, "gpus": 16}
    judgement = Judgement(verdict, "The summary.", "robust", tuple(findings), tuple(notes), results)
    return RunDetail(RunSummary(**(fields | summary)), judgement, plan_text, tuple(tasks))


def fleet(cards, slow=(1,), **summary):
    rng = random.Random(1)
    units, findings = [], []
    for index in range(cards):
        subject = f"n{index // 8:04}/gpu{index % 8}"
        if index in slow:
            value = rng.uniform(540, 640)
            units.append(UnitResult(subject, value, 30, State.WARNING, value + 2))
            figures = ("matmul", value, 700.0, "TFLOPS", ("confirmed by a retest",))
            identity = (f"GPU-{index:032x}", f"165{index:010}", "0000:9b:00.0")
            reason = f"{1 - value / 700:.1%} below the median of its peers"
            findings.append(
                Finding(subject, State.WARNING, Kind.SLOW, reason, Action.RETEST, *figures, *identity)
            )
        else:
            units.append(UnitResult(subject, rng.gauss(700, 7), 30))
    verdict = Verdict.ABNORMAL if findings else Verdict.PASS
    group = GroupResult("MatMul bf16", "H100", cards, 700.0, 665.0, 735.0, 500.0, tuple(units))
    stages = StageResult("matmul", Scope.DEVICE, "TFLOPS", verdict, (group,)), model_stage(model())
    return run_of(*stages, findings=findings, verdict=verdict, **({"gpus": cards} | summary))


def copies(node=None, slow=None):
    ends = tuple(f"gpu{number}" for number in range(8))
    links = [
        Link(a, b, 185.0, State.WARNING, 370.0) if slow in (a, b) else Link(a, b, 370.0, None, 370.0)
        for a, b in permutations(ends, 2)
    ]
    return LinkMatrix("Copies between cards", ends, tuple(links), True, node)


def pairs(nodes, bad=(5,)):
    """Neighbours, and then each end of a slow pair with a good node."""
    ends = tuple(f"n{number:04}" for number in range(nodes))

    def link(a, b, round):
        if a in bad or b in bad:
            return Link(ends[a], ends[b], 190.0, State.WARNING, 380.0, round, (48.0,) * 7 + (6.0,))
        return Link(ends[a], ends[b], 380.0, None, 380.0, round, (48.0,) * 8)

    suspects = sorted({end for each in bad for end in (each, each ^ 1)})
    good = sorted(set(range(nodes)) - set(suspects), reverse=True)
    links = [link(a, a + 1, 1) for a in range(0, nodes, 2)]
    links += [link(a, b, 2) for a, b in zip(suspects, good, strict=False)]
    return LinkMatrix("Pairs of nodes", ends, tuple(links))


def linked(nodes=16, bad=(5,), **summary):
    """A retest, with a hot card, a slow link inside a node and one between nodes, and a slow uplink."""
    sweep = tuple(
        SweepPoint(name, size, size / rate / 1e9, rate / 1.75, rate)
        for name, peak in (("all_reduce", 470), ("all_gather", 360), ("all_to_all", 320))
        for size in (1 << power for power in range(10, 31, 4))
        for rate in [peak * size / (size + 2e7)]
    )
    units = tuple(UnitResult(f"n{n:04}", 380.0, 3, figures={"coverage": 0.93}) for n in range(nodes))
    group = GroupResult("All-reduce", "8 x H100", nodes, 380.0, units=units)
    inside = replace(
        group, facts=("Each sum was exact.",), sweep=sweep, links=(copies(), copies("n0002", "gpu3"))
    )
    between = replace(group, links=(pairs(nodes, bad),))
    hot = Finding("n0001/gpu0", State.WARNING, Kind.SLOW, "12% slow", Action.CHECK_COOLING, cause=Cause.HEAT)
    findings = [
        Finding(subject, State.WARNING, Kind.LINK, "half its peers' bandwidth", Action.CHECK_CABLE, stage)
        for subject, stage in (("n0002/gpu3", "inside"), ("n0005", "between"), ("switch:r1", "between"))
    ]
    detail = run_of(
        StageResult("inside", Scope.NODE, "GB/s", Verdict.ABNORMAL, (inside,)),
        StageResult("between", Scope.CLUSTER, "GB/s", Verdict.ABNORMAL, (between,)),
        findings=[hot, *findings],
        verdict=Verdict.ABNORMAL,
        **summary,
    )
    follow_ups = (
        FollowUp(replace(hot, subject="n0003/gpu1"), Resolution.CLEARED, "passed this time"),
        FollowUp(hot, Resolution.REMAINS, "is as slow as before"),
    )
    return replace(detail, judgement=replace(detail.judgement, retest_of=6, follow_ups=follow_ups))


def saying(text):
    """A run with `text` wherever a node or a user can put words."""
    unit = UnitResult(text, 1.0, 3, State.WARNING)
    ends = (text, *(f"{text}{number}" for number in range(20)))
    matrix = LinkMatrix(text, ends, (Link(text, ends[1], 1.0, State.WARNING),))
    sweep = tuple(SweepPoint(text, size, 1.0, 1.0, 1.0) for size in (1, 2))
    group = GroupResult(text, text, 1, 1.0, units=(unit,), facts=(text,), sweep=sweep, links=(matrix,))
    scaled = point(64, 10, nodes=text, transport=text, straggler=text, settings={text: text})
    models = (ModelResult(text, f"c{text}", text, 5, text, (scaled,)),)
    finding = Finding(
        text, State.WARNING, Kind(text), text, Action(text), text, 1.0, 2.0, text, (text,), text, text, text
    )
    finding = replace(finding, cause=Cause(text))
    task = TaskStatus(1, text, Purpose.MEASURE, TaskState.FAILED, (text,), message=text, log=text, title=text)
    detail = run_of(
        StageResult(text, Scope.DEVICE, text, Verdict.ABNORMAL, (group,), models=models),
        findings=[finding],
        verdict=Verdict.ABNORMAL,
        notes=[Note(text, text, text)],
        tasks=[task],
        plan_text=text,
        plan=text,
        cluster=text,
    )
    follow_ups = (FollowUp(finding, Resolution.REMAINS, text),)
    return replace(detail, judgement=replace(detail.judgement, retest_of=6, follow_ups=follow_ups))
