"""Runs to report on, built from the dataclasses. Their figures are made up."""

import math
import random

from seatrial_analysis.findings import Action, Finding, Kind, Note, State, Verdict
from seatrial_analysis.model_results import Interval, ModelResult, ScalePoint
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import (
    GroupResult,
    Judgement,
    Purpose,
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


def saying(text):
    """A run with `text` wherever a node or a user can put words."""
    unit = UnitResult(text, 1.0, 3, State.WARNING)
    group = GroupResult(text, text, 1, 1.0, units=(unit,))
    scaled = point(64, 10, nodes=text, transport=text, straggler=text, settings={text: text})
    models = (ModelResult(text, f"c{text}", text, 5, text, (scaled,)),)
    finding = Finding(
        text, State.WARNING, Kind(text), text, Action(text), text, 1.0, 2.0, text, (text,), text, text, text
    )
    task = TaskStatus(1, text, Purpose.MEASURE, TaskState.FAILED, (text,), message=text, log=text, title=text)
    return run_of(
        StageResult(text, Scope.DEVICE, text, Verdict.ABNORMAL, (group,), models=models),
        findings=[finding],
        verdict=Verdict.ABNORMAL,
        notes=[Note(text, text, text)],
        tasks=[task],
        plan_text=text,
        plan=text,
        cluster=text,
    )
