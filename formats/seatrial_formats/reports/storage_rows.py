"""A storage stage's rows of the CSV report."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from seatrial_analysis.findings import STORAGE
from seatrial_analysis.models.results import Interval
from seatrial_analysis.results import StageResult
from seatrial_analysis.storage.results import Knee, ReadPoint, StorageResult
from seatrial_analysis.storage.wording import reference_of
from seatrial_formats.reports.storage_clients import figure_names

_Row = dict[str, Any]

STORAGE_COLUMNS = (
    *("location", "storage_nodes", "engine", "emulated_step_s", "reference", "node_count"),
    *("mode", "pattern", "block_bytes", "threads", "cached", "gb_s", "cached_gb_s", "iops"),
    *("node_gb_s", "slowest_node_gb_s", "latency_p50_s"),
    *("ranks", "volume_bytes", "repeats", "write_s", "write_gb_s", "slowest_write_s", "read_s"),
    *("utilization", "waiting_share", "reading_share", "host_busy_share"),
    *("ratio", "ratio_low", "ratio_high", "cache_needed", "certain"),
    *("fed", "tolerance", "max_gpus", "at_least_gpus", "confirmed", "supported"),
    *("gpus_per_storage_node", "needed_gpus", "storage_nodes_needed"),
    *("doubt", "held_up_by", "others_write_s", "core_wait_share"),
)
# The released columns `nodes` and `target` mean something else: a host list, and the far end of a link.
_RENAMED = {"nodes": "node_count", "total_iops": "iops"}


def storage_rows(stage: StageResult) -> Iterator[_Row]:
    for result in stage.storage:
        marks = {"engine": result.engine, "emulated_step_s": result.emulated_step_s}
        where = {"stage": stage.name, "subject": STORAGE + result.target, **marks}
        for row in _target_rows(result):
            yield where | {_RENAMED.get(name, name): value for name, value in row.items() if name != "target"}
    if stage.storage:
        yield from _client_rows(stage)


def _client_rows(stage: StageResult) -> Iterator[_Row]:
    where = {"record": "client", "stage": stage.name, "emulated_step_s": stage.storage[0].emulated_step_s}
    names = figure_names(stage)
    for group in stage.groups:
        for unit in group.units:
            if figures := {name: unit.figures[name] for name in names if name in unit.figures}:
                yield {**where, "subject": unit.subject, "configuration": group.title, **figures}


def _target_rows(result: StorageResult) -> Iterator[_Row]:
    yield {"record": "storage", "location": result.location, "storage_nodes": result.storage_nodes}
    yield from ({"record": "fact", "text": fact} for fact in result.facts)
    if result.knee:
        yield from _knee_rows(result.knee)
    for ratio in result.ratios:
        figures = asdict(ratio) | _bounded("ratio", ratio.ratio)
        figures |= {"cache_needed": None} if ratio.doubt else {}
        yield {"record": "ratio", "reference": reference_of(result), **figures}
    for point in result.feeding:
        figures = asdict(point) | _bounded("samples_per_s", point.images_per_s)
        figures |= _rate(point.read_gb_s, cached=point.cached)
        yield {"record": "feeding", "subject": STORAGE + point.target, **figures}
    for saved in result.checkpoints:
        read = {"gb_s": saved.read_gb_s, "cached": saved.read_gb_s is None}
        yield {"record": "checkpoint", **asdict(saved), **read}
    yield from (_read_row("read_total", point) for point in result.totals)
    yield from (_read_row("read_sweep", point) for point in result.sweep)


def _knee_rows(knee: Knee) -> Iterator[_Row]:
    yield {"record": "knee", "text": knee.summary, "reference": knee.against, **asdict(knee)}
    for point in knee.points:
        figures = {"measured": point.throughput, "unit": "images/s", **asdict(point)}
        yield {"record": "knee_point", "reference": knee.against, **figures}


def _read_row(record: str, point: ReadPoint) -> _Row:
    return {"record": record, **asdict(point), **_rate(point.total_gb_s, cached=point.cached)}


def _rate(gb_s: float | None, *, cached: bool) -> _Row:
    """In a column of its own when cached, so that no sum or chart of `gb_s` takes it for the storage's."""
    return {"gb_s": None, "cached_gb_s": gb_s} if cached else {"gb_s": gb_s}


def _bounded(name: str, interval: Interval) -> _Row:
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}
