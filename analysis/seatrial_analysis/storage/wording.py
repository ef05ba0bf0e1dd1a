"""What every view says about a storage target, before its tables: how it was measured, and the answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from seatrial_analysis.findings import STORAGE
from seatrial_analysis.models.results import Interval
from seatrial_analysis.results import RunDetail, RunSummary
from seatrial_analysis.storage.results import CheckpointPoint, Knee, RatioPoint, ReadPoint, StorageResult
from seatrial_analysis.wording import count, figure, size_text

ENOUGH_RATIO = 0.97
EMULATED = "emulated GPU"
TOO_NOISY = "the rates are too noisy"
CACHED_WARNING = "from the nodes' memory: not the storage's speed"


def written(value: float | None, style: Callable[[float], str] = figure) -> str:
    return "unknown" if value is None or not math.isfinite(value) else style(value)


def share_text(share: float | None) -> str:
    return written(share, "{:.1%}".format)


def interval_text(interval: Interval, style: Callable[[float], str] = figure) -> str:
    value = written(interval.value, style)
    if interval.low is None or interval.high is None:
        return value
    return f"{value} ({written(interval.low, style)} to {written(interval.high, style)})"


def setting_text(point: ReadPoint) -> str:
    return f"{point.mode} {point.pattern} {size_text(point.block_bytes)}"


def accelerator_noun(result: StorageResult, run: RunSummary) -> str:
    if result.emulated_step_s is not None:
        return EMULATED
    return "GPU" if not run.cpu_devices else "device" if run.gpus else "CPU device"


def reference_of(result: StorageResult) -> str:
    others = (point.target for point in result.feeding if point.target != result.target)
    return next(others, result.knee.against if result.knee else "") or "its reference"


def expectation_of(knee: Knee) -> str:
    return knee.against or "linear scaling"


def target_title(result: StorageResult) -> str:
    size = f", {count(result.storage_nodes, 'storage node')}" if result.storage_nodes else ""
    return f"Storage {result.target} at {result.location}{size}"


def method_marks(result: StorageResult, run: RunSummary) -> list[str]:
    """What must stand beside its figures."""
    marks = ["simulated"] if run.simulated else []
    if result.emulated_step_s is not None:
        marks.append(f"emulated accelerators, {figure(1000 * result.emulated_step_s)} ms a step")
    elif result.feeding and run.cpu_devices and not run.gpus:
        marks.append("training on CPU devices says nothing about GPUs")
    return marks + ([f"engine: {result.engine}"] if result.engine else [])


def cache_verdict(point: RatioPoint) -> str:
    if point.doubt:
        return "could not tell" if point.doubt == TOO_NOISY else "unknown"
    verdict = "needed" if point.cache_needed else "not needed"
    return verdict if point.certain else f"{verdict} (unsure)"


def answers(result: StorageResult) -> list[str]:
    """The weightiest first. A knee's summary also sizes the storage."""
    said = [result.knee.summary] if result.knee and result.knee.summary else []
    if result.ratios:
        said.append(_ratio_answer(result))
    if cold := [point for point in result.totals if not point.cached]:
        said.append(_read_answer(cold, [point for point in result.sweep if not point.cached]))
    elif result.totals:
        said.append("The speed of cold reads is unknown: the nodes' memory may have served them.")
    if result.checkpoints:
        said.append(_checkpoint_answer(max(result.checkpoints, key=lambda point: point.ranks)))
    return said


def answers_by_target(detail: RunDetail) -> dict[str, list[str]]:
    """Of all stages, under each target's title. A stage's name carries the state of a finding there."""
    said: dict[str, list[str]] = {}
    for stage in detail.judgement.stages:
        findings = {f.subject: f for f in reversed(detail.judgement.findings) if f.stage == stage.name}
        for result in stage.storage:
            finding = findings.get(STORAGE + result.target)
            marks = [
                *([finding.state] if finding else []),
                *method_marks(replace(result, engine=""), detail.run),
            ]
            name = f"{stage.name} ({'; '.join(marks)})" if marks else stage.name
            first, *others = answers(result) or [
                f"No answer: {finding.reason}." if finding else "Not measured."
            ]
            lines = said.setdefault(target_title(result), [])
            lines += [f"{name}: {first}", *(f"{stage.name}: {each}" for each in others)]
    return said


def _read_answer(totals: Sequence[ReadPoint], sweep: Sequence[ReadPoint]) -> str:
    def rate(point: ReadPoint) -> str:
        setting = f"{setting_text(point)}, {count(point.threads, 'thread')}"
        return f"{written(point.total_gb_s)} GB/s on {count(point.nodes, 'node')} ({setting})"

    headline = max(totals, key=lambda point: point.total_gb_s)
    best = max((headline, *sweep), key=lambda point: point.total_gb_s)
    more = f" The sweep's best setting gave {rate(best)}." if best is not headline else ""
    return f"Cold reads reach {rate(headline)}.{more}"


def _checkpoint_answer(point: CheckpointPoint) -> str:
    said = (
        f"A checkpoint of {size_text(point.volume_bytes)} from {count(point.ranks, 'rank')} is written "
        f"and synced in {written(point.write_s)} s, at {written(point.write_gb_s)} GB/s."
    )
    if point.held_up_by:
        said += (
            f" It was held up by {point.held_up_by}: the other nodes took {written(point.others_write_s)} s."
        )
    return said


def _cache_answer(ratios: Sequence[RatioPoint]) -> str:
    if short := [point for point in ratios if point.cache_needed and not point.doubt]:
        sure = [point for point in short if point.certain]
        first = count(min(point.nodes for point in sure or short), "node")
        return f"A local cache {'is' if sure else 'may be'} needed, first at {first}"
    doubted = min((point for point in ratios if point.doubt), key=lambda point: point.nodes, default=None)
    said = []
    if clear := [point for point in ratios if doubted is None or point.nodes < doubted.nodes]:
        most = count(max(point.nodes for point in clear), "node")
        certain = all(point.certain for point in clear)
        said.append(f"No local cache {'is' if certain else 'seems'} needed, up to {most}")
    if doubted:
        where = count(doubted.nodes, "node")
        if doubted.doubt == TOO_NOISY:
            said.append(
                f"Could not tell whether a local cache is needed at {where}: {doubted.doubt}, with a ratio "
                f"of {interval_text(doubted.ratio, share_text)}. Stop other work on the nodes and the "
                "storage, raise `iterations`, and run it again"
            )
        else:
            said.append(f"Whether a local cache is needed is not known at {where}, where {doubted.doubt}")
    return ". ".join(said)


def _ratio_answer(result: StorageResult) -> str:
    worst = min(result.ratios, key=lambda point: (bool(point.doubt), point.ratio.value))
    verdict = _cache_answer(result.ratios)
    if any(point.doubt for point in result.ratios) and (worst.doubt or not worst.cache_needed):
        return f"{verdict}."
    said = (
        f"{verdict}. At worst, training runs at {interval_text(worst.ratio, share_text)} of its rate from "
        f"{reference_of(result)}, with {worst.mode} reads on {count(worst.nodes, 'node')}."
    )
    if any(point.cached for point in result.feeding if point.target == result.target):
        said += " The nodes' memory served some of the reads, so the storage may do worse."
    return said
