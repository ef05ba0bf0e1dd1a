"""What each operation waits for, and a replay of the steps with other durations.

The method is that of Lin et al., "Understanding Stragglers in Large Model Training Using What-if Analysis".
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seatrial_analysis.profile.operations.layout import Layout
from seatrial_analysis.profile.operations.peers import Peers
from seatrial_analysis.profile.operations.table import Ints, Mask, Seconds, Work, labels, largest, ordinals
from seatrial_analysis.profile.steps import ALL_GATHER

Edge = tuple[int, int, float]  # the second operation waits until this share of the first is done


class DeadlockError(Exception):
    """The operations wait for each other."""


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    """Operations that share a meeting begin together, when all are ready."""

    step: Ints
    meeting: Ints
    # For each edge, in an order in which they can be followed, a level at a time.
    source: Ints
    target: Ints
    share: Seconds
    levels: list[slice]

    def replay(self, durations_s: Seconds) -> float:
        """The mean step, if each operation took that long and began as soon as it could."""
        begin_s = np.zeros(self.meeting.max() + 1)
        after_s, origin = durations_s[self.source] * self.share, self.meeting[self.source]
        for level in self.levels:
            np.maximum.at(begin_s, self.target[level], begin_s[origin[level]] + after_s[level])
        return float(largest(self.step, begin_s[self.meeting] + durations_s).mean())


def job_graph(layout: Layout, peers: Peers) -> Graph:
    edges = [*_stream_edges(layout, peers), *peers.deliveries]
    if not layout.point_to_point.any():
        edges += _micro_batch_edges(layout)
    return _ordered(layout, peers.meeting, edges)


def lone_graph(layout: Layout, peers: Peers) -> Graph:
    """Each rank by itself, which no order can deadlock."""
    return _ordered(layout, np.arange(len(layout.step)), list(_stream_edges(layout, peers)))


def _stream_edges(layout: Layout, peers: Peers) -> Iterator[Edge]:
    bounds = np.flatnonzero(np.diff(layout.lane, prepend=-1, append=-1)).tolist()
    for first, last in pairwise(bounds):
        rows = np.arange(first, last)
        beside = peers.in_background[first:last]
        main = rows[~beside]
        before: list[int] = []
        current: list[int] = []
        previous_batch = -1
        for row, batch in zip(main.tolist(), peers.batch[main].tolist(), strict=True):
            if batch != previous_batch:
                before, current, previous_batch = current, [], batch
            current.append(row)
            for earlier in before:
                yield earlier, row, 1.0
        if beside.any():
            yield from _background_edges(layout, main, rows[beside & (layout.work[rows] != Work.OTHER)])


def _background_edges(layout: Layout, main: Ints, background: Ints) -> Iterator[Edge]:
    """Each type has a stream. An operation is launched where it was, and holds up what needs its result."""
    starts_s = layout.start_s[main].tolist()
    last_of_type: dict[int, int] = {}
    fed: dict[int, int] = {}
    for row in background.tolist():
        start_s, type_ = layout.start_s[row], int(layout.type_of[row])
        if type_ in last_of_type:
            yield last_of_type[type_], row, 1.0
        last_of_type[type_] = row
        launched = bisect_left(starts_s, start_s)
        if launched:
            host = int(main[launched - 1])
            length_s = layout.end_s[host] - layout.start_s[host]
            if layout.end_s[host] <= start_s:
                yield host, row, 1.0
            elif layout.work[host] <= Work.UPDATE:
                yield host, row, float((start_s - layout.start_s[host]) / length_s)
            elif launched > 1:
                yield int(main[launched - 2]), row, 1.0
        if layout.work[row] == Work.SEND:
            continue
        # Rounding may put the end a little after the start of what waited for it.
        ended_s = layout.end_s[row] - 0.01 * (layout.end_s[row] - start_s)
        first = max(bisect_left(starts_s, ended_s), fed.get(type_, 0))
        for place in range(first, len(main)):
            if _needs(layout, int(main[place]), row):
                yield row, int(main[place]), 1.0
                if layout.work[row] == Work.RECEIVE:
                    fed[type_] = place + 1
                break


def _needs(layout: Layout, later: int, row: int) -> bool:
    is_pass = bool(layout.work[later] == Work.PASS)
    if layout.work[row] == Work.RECEIVE:
        return is_pass and bool(layout.direction[later] == layout.direction[row])
    if layout.meanings[layout.type_of[row]].kind == ALL_GATHER:
        return is_pass and bool(layout.chunk[later] == layout.chunk[row])
    return bool(layout.work[later] in (Work.UPDATE, Work.COLLECTIVE))


def _micro_batch_edges(layout: Layout) -> list[Edge]:
    """For a table without sends: a pass follows the same pass on the stage before."""
    rows = np.flatnonzero((layout.work == Work.PASS) & (layout.direction != 0))
    rank, type_of, chunk = layout.rank[rows], layout.type_of[rows], layout.chunk[rows]
    number = ordinals(labels(layout.lane[rows], type_of, chunk))
    journey = labels(layout.step[rows], layout.pipeline[rank], type_of, number)
    depth = (chunk * layout.stages + layout.stage[rank]) * layout.direction[rows]
    order = np.lexsort((depth, journey))
    linked: Mask = np.diff(journey[order]) == 0
    pairs = zip(rows[order[:-1]][linked].tolist(), rows[order[1:]][linked].tolist(), strict=True)
    return [(earlier, later, 1.0) for earlier, later in pairs]


def _ordered(layout: Layout, meeting: Ints, edges: list[Edge]) -> Graph:
    table = np.array(edges, dtype=np.float64).reshape(-1, 3)
    source, target = table[:, 0].astype(np.int64), meeting[table[:, 1].astype(np.int64)]
    meetings = int(meeting.max()) + 1
    by_origin = np.argsort(meeting[source], kind="stable")
    leaving = np.bincount(meeting[source], minlength=meetings)
    first = np.cumsum(leaving) - leaving
    awaited = np.bincount(target, minlength=meetings)
    ready = np.flatnonzero(awaited == 0)
    followed: list[Ints] = []
    while len(ready):
        sizes = leaving[ready]
        level = by_origin[np.repeat(first[ready] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())]
        followed.append(level)
        reached, times = np.unique(target[level], return_counts=True)
        awaited[reached] -= times
        ready = reached[awaited[reached] == 0]
    if awaited.any():
        raise DeadlockError
    order = np.concatenate(followed)
    bounds = np.cumsum([0, *map(len, followed)]).tolist()
    levels = [slice(begin, end) for begin, end in pairwise(bounds)]
    return Graph(layout.step, meeting, source[order], target[order], table[order, 2], levels)
