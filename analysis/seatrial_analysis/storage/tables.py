"""A storage target's figures as tables of text. Cold and cached reads never share one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from seatrial_analysis.storage.results import CheckpointPoint, FeedPoint, Knee, ReadPoint, StorageResult
from seatrial_analysis.storage.wording import (
    CACHED_WARNING,
    ENOUGH_RATIO,
    cache_verdict,
    expectation_of,
    interval_text,
    reference_of,
    setting_text,
    share_text,
    written,
)
from seatrial_analysis.wording import count, size_text

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    cached: bool = False


def storage_tables(result: StorageResult, noun: str, *, brief: bool) -> Iterator[Table]:
    """Brief ones fit 80 columns, and leave the reference's own figures out. Cached reads come last."""
    if result.ratios:
        yield _ratios(result, noun)
    if result.knee and result.knee.points:
        yield _knee(result.knee, noun)
    own = [point for point in result.feeding if point.target == result.target]
    if feeding := own if brief else result.feeding:
        yield _feeding(feeding, noun, brief=brief)
    if result.checkpoints:
        yield _checkpoints(result.checkpoints, brief=brief)
    for cached in (False, True):
        totals = [point for point in result.totals if point.cached == cached]
        for setting, points in _grouped(totals, _headline).items():
            title = _read_title(f"as nodes are added, {setting}", cached=cached)
            columns = {"nodes": lambda point: f"{point.nodes:,}", **_read_columns(brief=brief)}
            yield _table(title, points, columns, cached=cached)
        sweep = [point for point in result.sweep if point.cached == cached]
        for nodes, points in _grouped(sweep, lambda point: count(point.nodes, "node")).items():
            points.sort(key=lambda point: (point.mode, point.pattern, point.block_bytes, point.threads))
            yield (_sweep_digest if brief else _sweep)(points, nodes)


def milliseconds_text(seconds: float | None) -> str:
    return written(None if seconds is None else 1000 * seconds)


def _table(
    title: str, points: Sequence[T], columns: Mapping[str, Callable[[T], str]], *, cached: bool = False
) -> Table:
    return Table(title, list(columns), [[cell(each) for cell in columns.values()] for each in points], cached)


def _grouped(points: Sequence[ReadPoint], name: Callable[[ReadPoint], str]) -> dict[str, list[ReadPoint]]:
    groups = defaultdict(list)
    for point in points:
        groups[name(point)].append(point)
    return groups


def _headline(point: ReadPoint) -> str:
    return f"{setting_text(point)}, {count(point.threads, 'thread')}"


def _read_title(what: str, *, cached: bool) -> str:
    return f"Cached reads ({CACHED_WARNING}) {what}" if cached else f"Cold reads {what}"


def _read_columns(*, brief: bool) -> dict[str, Callable[[ReadPoint], str]]:
    columns: dict[str, Callable[[ReadPoint], str]] = {
        "total GB/s": lambda point: written(point.total_gb_s),
        "IOPS": lambda point: written(point.total_iops),
        "median node": lambda point: written(point.node_gb_s),
        "slowest node": lambda point: written(point.slowest_node_gb_s),
        "p50 ms": lambda point: milliseconds_text(point.latency_p50_s),
        "p95 ms": lambda point: milliseconds_text(point.latency_p95_s),
        "p99 ms": lambda point: milliseconds_text(point.latency_p99_s),
    }
    return {name: cell for name, cell in columns.items() if not brief or name != "p95 ms"}


def _sweep(points: Sequence[ReadPoint], nodes: str) -> Table:
    cached = points[0].cached
    setting = {"reads": setting_text, "threads": lambda point: f"{point.threads:,}"}
    title = _read_title(f"by setting, on {nodes}", cached=cached)
    return _table(title, points, {**setting, **_read_columns(brief=False)}, cached=cached)


def _sweep_digest(points: Sequence[ReadPoint], nodes: str) -> Table:
    """A column a block size."""
    cached, blocks = points[0].cached, sorted({point.block_bytes for point in points})
    rows = []
    for name, own in _grouped(points, lambda point: f"{point.mode} {point.pattern}").items():
        rates = ([point.total_gb_s for point in own if point.block_bytes == block] for block in blocks)
        most_iops = max(point.total_iops for point in own)
        rows.append([name, *(written(max(each)) if each else "-" for each in rates), written(most_iops)])
    title = _read_title(f"on {nodes}, GB/s at the best count of threads", cached=cached)
    return Table(title, ["reads", *map(size_text, blocks), "most IOPS"], rows, cached)


def _checkpoints(points: Sequence[CheckpointPoint], *, brief: bool) -> Table:
    columns: dict[str, Callable[[CheckpointPoint], str]] = {
        "nodes": lambda point: f"{point.nodes:,}",
        "ranks": lambda point: f"{point.ranks:,}",
        "volume": lambda point: size_text(point.volume_bytes),
        "write s": lambda point: written(point.write_s),
        "write GB/s": lambda point: written(point.write_gb_s),
        "slowest s" if brief else "slowest repeat s": lambda point: written(point.slowest_write_s),
        "read s": lambda point: "cached" if point.read_gb_s is None else written(point.read_s),
        "read GB/s": lambda point: "cached" if point.read_gb_s is None else written(point.read_gb_s),
    }
    if not brief:
        columns["repeats"] = lambda point: f"{point.repeats:,}"
    return _table("Checkpoints, synced and read back: the median repeat, and the slowest", points, columns)


def _feeding(points: Sequence[FeedPoint], noun: str, *, brief: bool) -> Table:
    columns: dict[str, Callable[[FeedPoint], str]] = {
        "from": lambda point: point.target,
        "reads": lambda point: point.mode,
        f"{noun}s": lambda point: f"{point.gpus:,}",
        "nodes": lambda point: f"{point.nodes:,}",
        "images/s": lambda p: written(p.images_per_s.value) if brief else interval_text(p.images_per_s),
        "GB/s": lambda point: "cached" if point.cached else written(point.read_gb_s),
        "utilisation": lambda point: share_text(point.utilization),
        "waiting": lambda point: share_text(point.waiting_share),
        "loaders reading": lambda point: share_text(point.reading_share),
    }
    if brief:
        del columns["from"], columns["loaders reading"]
    ordered = sorted(points, key=lambda point: (point.mode, point.gpus, point.target))
    return _table("Training, and the share of its time that it waits for data", ordered, columns)


def _ratios(result: StorageResult, noun: str) -> Table:
    rows = [
        [p.mode, f"{p.nodes:,}", f"{p.gpus:,}", interval_text(p.ratio, share_text), cache_verdict(p)]
        for p in sorted(result.ratios, key=lambda point: (point.mode, point.nodes, point.gpus))
    ]
    enough = f"a cache is needed under {ENOUGH_RATIO:.0%}"
    title = f"Training from {result.target} against {reference_of(result)}: {enough}"
    return Table(title, ["reads", "nodes", f"{noun}s", "ratio (95% interval)", "local cache"], rows)


def _knee(knee: Knee, noun: str) -> Table:
    rows = [
        [
            f"{point.gpus:,}",
            written(point.throughput),
            written(point.expected),
            share_text(point.throughput / point.expected if point.expected else None),
            share_text(point.utilization),
            ("yes" if point.fed else "no") + (", the knee" if point.gpus == knee.max_gpus else ""),
        ]
        for point in knee.points
    ]
    title = f"The knee: fed is within {100 * knee.tolerance:g}% of {expectation_of(knee)}"
    return Table(title, [f"{noun}s", "images/s", "expected", "share", "utilisation", "fed"], rows)
