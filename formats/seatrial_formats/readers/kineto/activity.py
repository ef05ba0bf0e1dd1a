"""When a rank stepped, computed and waited."""

import numpy as np

from seatrial_analysis.profile.trace import Spans
from seatrial_formats.readers.kineto.events import OPTIMIZER_STEP, Events, Role
from seatrial_formats.readers.kineto.tables import Mask, Table, Tables, Times

_EARLIEST = np.iinfo(np.int64).min


def spans(start: Times, end: Times) -> Spans:
    order = np.argsort(start, kind="stable")
    return Spans(start[order] / 1e9, end[order] / 1e9)


def merged(table: Table, chosen: Mask) -> Spans:
    return spans(*_union(table.start[chosen], table.end[chosen]))


def on_training_thread(events: Events, host: Table) -> Mask:
    """The thread that marks steps; or else the main one; or else the one with the most operators."""
    marking = host.lane[host.are(Role.STEP)]
    if len(marking):
        return np.isin(host.lane, marking)
    lanes = host.lane[host.are(Role.OPERATOR)]
    mains = [lane for (pid, tid), lane in events.threads.items() if str(pid) == str(tid)]
    if (is_main := np.isin(lanes, mains)).any():
        lanes = lanes[is_main]
    return np.isin(host.lane, [np.bincount(lanes).argmax()] if len(lanes) else mains)


def on_autograd_thread(events: Events, host: Table) -> Mask:
    is_backward = np.array([each.name.startswith("autograd::engine") for each in events.signatures])
    return np.isin(host.lane, np.unique(host.lane[is_backward[host.signature]]))


def updates(events: Events, host: Table) -> Spans:
    """By name, since old releases record them as operators."""
    is_update = np.array([each.name.startswith(OPTIMIZER_STEP) for each in events.signatures], np.bool_)
    return merged(host, is_update[host.signature])


def host_compute(host: Table, working: Mask) -> Spans:
    """Each working thread's operators, less the time in which it loads, saves or communicates."""
    starts, ends = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    is_operator, is_asking = host.are(Role.OPERATOR), host.are(Role.ASKING)
    is_pause = host.are(Role.DATA, Role.CHECKPOINT, Role.ASKING)
    for lane in np.unique(host.lane[working]):
        here = host.lane == lane
        start, end = host.start[here & is_operator], host.end[here & is_operator]
        if not len(start):
            continue
        # The wait for a collective leaves no event. It shows as the gap until the next operator.
        pause_end = host.end[here & is_pause]
        resumed = np.append(start, end.max())[np.searchsorted(start, pause_end)]
        pause_end = np.where(is_asking[here & is_pause], np.maximum(pause_end, resumed), pause_end)
        start, end = _without(*_union(start, end), *_union(host.start[here & is_pause], pause_end))
        starts.append(start)
        ends.append(end)
    return spans(np.concatenate(starts), np.concatenate(ends))


def steps(events: Events, tables: Tables) -> tuple[Spans, list[int]]:
    host = tables.host
    rows = np.flatnonzero(host.are(Role.STEP))
    rows = rows[np.argsort(host.start[rows], kind="stable")]
    others = host.start[~host.are(Role.STEP, Role.DATA)]
    # A loop that ends while the profiler is on leaves a last step with nothing in it.
    if len(rows) > 1 and len(others) and others.max() < host.start[rows[-1]]:
        lengths = host.end[rows] - host.start[rows]
        rows = rows[:-1] if 2 * lengths[-1] < np.median(lengths[:-1]) else rows
    numbers = [int(events.signatures[each].name.rpartition("#")[2]) for each in host.signature[rows]]
    start, end = host.start[rows], host.end[rows]
    if len(rows) and (tables.launch >= 0).any():
        start, end = _on_device(tables, start, end)
    return Spans(start / 1e9, end / 1e9), numbers


def _on_device(tables: Tables, start: Times, end: Times) -> tuple[Times, Times]:
    """The host runs ahead. The device passes a step's edge once it has done all that was launched before."""
    work, known = tables.work, tables.launch >= 0
    launched = tables.host.start[tables.launch[known]]
    order = np.argsort(launched, kind="stable")
    launched, first = launched[order], np.flatnonzero(known)[order[0]]
    is_older = ~known & (work.link < work.link[known].min()) & (work.link > 0)
    if is_older.any():
        backlog_end = work.end[is_older].max()
    else:  # work from before the trace shows only in how long the first launch was queued
        backlog_end = start[0] + work.start[first] - launched[0] if launched[0] >= start[0] else _EARLIEST
    done = np.maximum.accumulate(np.append(backlog_end, work.end[known][order]))
    start, end = (np.maximum(edge, done[np.searchsorted(launched, edge)]) for edge in (start, end))
    return start, end


def _union(start: Times, end: Times) -> tuple[Times, Times]:
    if not len(start):
        return start, end
    order = np.argsort(start, kind="stable")
    start, reach = start[order], np.maximum.accumulate(end[order])
    is_gap = start[1:] > reach[:-1]
    return start[np.append(True, is_gap)], reach[np.append(is_gap, True)]


def _without(start: Times, end: Times, hole_start: Times, hole_end: Times) -> tuple[Times, Times]:
    """Both are disjoint and in order. What is left lies between the holes and the gaps."""
    gap_start = np.concatenate(([start[0] - 1], end, hole_start))
    gap_end = np.concatenate((start, [end[-1] + 1], hole_end))
    gap_start, gap_end = _union(gap_start, gap_end)
    is_inside = (gap_end[:-1] >= start[0]) & (gap_start[1:] <= end[-1])
    return gap_end[:-1][is_inside], gap_start[1:][is_inside]
