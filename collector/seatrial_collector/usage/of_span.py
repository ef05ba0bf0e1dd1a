"""Nodes' telemetry over a span of time: what they sent by routine, and during Seatrial's own tasks."""

import bisect
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from sqlite3 import Connection
from typing import NamedTuple

from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device
from seatrial_analysis.profile.usage import Usage
from seatrial_collector.state import Node
from seatrial_collector.store.reader import Reader
from seatrial_collector.store.routine import Tier
from seatrial_collector.store.telemetry import RoutineReader
from seatrial_collector.usage.sampling import Sampler
from seatrial_collector.usage.tally import Series, Tally, outline
from seatrial_collector.wording import brief, utc_moment
from seatrial_proto.v1 import types_pb2 as types

# A node's clock and the collector's differ by more over one interval only if the node started again.
_MOST_DELAY_S = 5.0


@dataclass(frozen=True, slots=True)
class Span:
    names: Sequence[str]
    since_at: float | None  # by default, from the first reading
    until_at: float
    now_at: float


class _Work(NamedTuple):
    """An assignment."""

    from_at: float
    until_at: float
    node: str
    run: int
    stage: int
    id: int


class _Row(NamedTuple):
    tier: Tier
    id: int
    at: float


class _Track:
    """One node's routine readings, some of which it skips. It never spans a gap or a task."""

    def __init__(self, series: Series, store: RoutineReader, sampler: Sampler, work: list[_Work]) -> None:
        self._series, self._store, self._sampler = series, store, sampler
        self._work_starts, self._work_ends = sorted(w.from_at for w in work), sorted(w.until_at for w in work)
        self._seen: _Row | None = None
        self._taken: tuple[_Row, float] | None = None  # with the node's own clock
        self._to_skip = 0

    def offer(self, row: _Row, stride: float) -> None:
        if seen := self._seen:
            if row.at < seen.at:  # the collector's clock was set back
                return
            at_work = bisect.bisect(self._work_starts, row.at) > bisect.bisect(self._work_ends, seen.at)
            if at_work or row.at - seen.at > self._sampler.longest_s(seen.tier.spacing_s):
                self.close()
            elif row.tier is not seen.tier:
                self._to_skip = 0
        self._seen = row
        self._to_skip -= 1
        if self._to_skip <= 0:
            self._take(row)
            self._to_skip = self._sampler.step(stride)

    def close(self) -> None:
        if self._seen and self._taken and self._taken[0] is not self._seen:
            self._take(self._seen)
        self._series.interrupt()
        self._taken, self._to_skip = None, 0

    def _take(self, row: _Row) -> None:
        frame, seconds = types.Frame.FromString(self._store.frame(row.tier, row.id)), 0.0
        if self._taken:
            seconds, own_s = row.at - self._taken[0].at, frame.monotonic_s - self._taken[1]
            if own_s >= 0 and abs(own_s - seconds) <= _MOST_DELAY_S + seconds / 1000:
                seconds = own_s
            else:
                self._series.restart()
        self._series.add(frame, seconds)
        self._taken = row, frame.monotonic_s


def span_usage(connection: Connection, span: Span, interval_s: float) -> Usage:
    reader, names = Reader(connection), set(span.names)
    nodes = {node.name: node for node in reader.nodes() if node.name in names}
    since_at = span.since_at or 0.0
    store, sampler, tally = (
        RoutineReader(connection, nodes, since_at, span.until_at),
        Sampler(interval_s),
        Tally(),
    )
    work, counts = _work_in(reader, nodes, since_at, span), store.counts()
    series_count = len(counts) + len(work)
    work_by_node = defaultdict(list)
    for each in work:
        work_by_node[each.node].append(each)
    tracks = {
        name: _Track(Series(tally, name, _all_devices(node)), store, sampler, work_by_node[name])
        for name, node in nodes.items()
    }
    strides = {(tier.table, node): sampler.stride(n, series_count) for (tier, node), n in counts.items()}
    first_at = min((each.from_at for each in work), default=math.inf)
    for tier, row, name, at in store.rows():
        first_at = min(first_at, at)
        tracks[name].offer(_Row(tier, row, at), strides[tier.table, name])
    for track in tracks.values():
        track.close()
    _add_work(reader, tally, sampler, nodes, work, span, series_count)

    heard = [nodes[name] for name in tally.covered_s]
    if not heard:
        since = f" from {utc_moment(since_at)}" if span.since_at is not None else ""
        raise InputError(
            f"no telemetry of {brief(names)} is stored{since} to {utc_moment(span.until_at)}: "
            "choose a longer span, in which `seatrial agent` ran there"
        )
    since_at = first_at if span.since_at is None else since_at
    seconds = max(span.until_at - since_at, *tally.covered_s.values())
    source = f"{brief(tally.covered_s)}, {utc_moment(since_at)} to {utc_moment(span.until_at)}"
    devices = (device for node in heard for device in node.inventory.devices)
    usage = outline(
        source, len(heard), devices, seconds, sum(tally.covered_s.values()) / len(heard) / seconds
    )
    remarks = list(sampler.remarks)
    if silent := names - tally.covered_s.keys():
        remarks.append(f"Left out, for want of readings in this span: {brief(silent)}.")
    if spacing_s := max((tier.spacing_s for tier, _ in counts), default=0):
        remarks.append(f"Older readings are kept up to {spacing_s:g} s apart, and may miss short peaks.")
    if runs := sorted({each.run for each in work}):
        listed = ", ".join(map(str, runs[:10])) + (" and more" if runs[10:] else "")
        remarks.append(f"This includes the load of Seatrial's own run{'s' * (len(runs) > 1)} {listed}.")
    simulated = any(node.inventory.simulated for node in heard)
    return tally.fill(replace(usage, simulated=simulated, remarks=tuple(remarks)))


def _work_in(reader: Reader, nodes: Mapping[str, Node], since_at: float, span: Span) -> list[_Work]:
    def overlaps(started_at: float, ended_at: float | None) -> bool:
        return started_at < span.until_at and (ended_at or span.now_at) > since_at

    return [
        _Work(task.started_at, task.ended_at or span.now_at, each.node, summary.id, task.stage, each.id)
        for summary in reader.summaries()
        if overlaps(summary.created_at, summary.ended_at)
        for task in reader.run(summary.id).tasks
        if task.started_at and overlaps(task.started_at, task.ended_at)
        for each in task.assignments
        if each.node in nodes
    ]


def _add_work(
    reader: Reader,
    tally: Tally,
    sampler: Sampler,
    nodes: Mapping[str, Node],
    work: list[_Work],
    span: Span,
    series_count: int,
) -> None:
    """A task's readings have no date. They come at an even pace, so they are spread over its duration."""
    by_stage: dict[tuple[int, int], dict[int, _Work]] = defaultdict(dict)
    for each in work:
        by_stage[each.run, each.stage][each.id] = each
    for (run, stage), own in by_stage.items():
        series = {each.id: Series(tally, each.node, _all_devices(nodes[each.node])) for each in own.values()}
        last: dict[int, tuple[float, float]] = {}
        for reading in sampler.task_readings(reader, run, stage, own, series_count):
            each, now_s = own[reading.assignment], reading.frame.monotonic_s
            at = each.from_at + reading.progress * (each.until_at - each.from_at)
            if (span.since_at or 0.0) <= at <= span.until_at:
                then_at, then_s = last.get(each.id, (at, now_s))
                last[each.id] = at, now_s
                # A node that was lost stopped reading early, and a simulated one runs faster than real time.
                seconds = min(at - then_at, now_s - then_s) if now_s - then_s <= reading.longest_s else 0.0
                series[each.id].add(reading.frame, seconds)


def _all_devices(node: Node) -> tuple[Device, ...]:
    return (*node.former_devices, *node.inventory.devices)
