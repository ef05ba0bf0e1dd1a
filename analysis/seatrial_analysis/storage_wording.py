"""What every view says about a storage target, before its tables: how it was measured, and the answers."""

import math
from collections.abc import Callable, Sequence

from seatrial_analysis.bus_bandwidth import size_text
from seatrial_analysis.model_results import Interval
from seatrial_analysis.results import RunSummary
from seatrial_analysis.storage_results import Knee, RatioPoint, ReadPoint, StorageResult
from seatrial_analysis.wording import count, figure

ENOUGH_RATIO = 0.97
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
        return "emulated GPU"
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
    return marks + ([f"engine: {result.engine}"] if result.engine else [])


def cache_verdict(point: RatioPoint) -> str:
    if point.doubt:
        return "unknown"
    verdict = "needed" if point.cache_needed else "not needed"
    return verdict if point.certain else f"{verdict} (unsure)"


def answers(result: StorageResult) -> list[str]:
    """The weightiest first. A knee's summary also sizes the storage."""
    said = [result.knee.summary] if result.knee and result.knee.summary else []
    if result.ratios:
        said.append(_ratio_answer(result))
    if cold := [point for point in result.totals if not point.cached]:
        best = max(cold, key=lambda point: point.total_gb_s)
        said.append(f"Cold reads reach {written(best.total_gb_s)} GB/s, on {count(best.nodes, 'node')}.")
    elif result.totals:
        said.append("The speed of cold reads is unknown: the nodes' memory may have served them.")
    if result.checkpoints:
        widest = max(result.checkpoints, key=lambda point: point.ranks)
        said.append(
            f"A checkpoint of {size_text(widest.volume_bytes)} from {count(widest.ranks, 'rank')} is written "
            f"and synced in {written(widest.write_s)} s, at {written(widest.write_gb_s)} GB/s."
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
