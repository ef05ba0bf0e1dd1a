"""Events in order, on one clock, and tied together: a call to its caller, a kernel to its launch."""

from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seatrial_formats.readers.kineto.events import Columns, Events, Role

Times = NDArray[np.int64]  # nanoseconds
Rows = NDArray[np.int32]
Mask = NDArray[np.bool_]

# Kineto counts from a multiple of this, `baseTimeNanoseconds`, and its older releases from 1970. Counting
# all traces its way keeps the ranks' clocks together, and nanoseconds within a float's precision.
_BASE_PERIOD_US = 7_889_238 * 10**6
_FARTHEST_US = 7 * 86400e6  # from the middle of the trace: CUPTI gives some records a time of zero


@dataclass(frozen=True, slots=True)
class Table:
    start: Times
    end: Times
    signature: Rows
    role: NDArray[np.int8]
    lane: Rows
    link: NDArray[np.int64]

    def are(self, *roles: Role) -> Mask:
        return np.isin(self.role, roles)


@dataclass(frozen=True, slots=True)
class Tables:
    host: Table  # by thread, then start
    parent: Rows  # of each of those, or -1
    work: Table  # of the busiest device, by start
    launch: Rows  # for each of those, the host's row that launched it, or -1
    caller: Rows  # and the innermost call around that
    copied_bytes: NDArray[np.int64]
    device: int | str | None
    mistimed: int


def arrange(events: Events) -> Tables:
    """Empties the events' columns as it goes."""
    starts = np.asarray(events.host.start_us or events.device.start_us)
    starts = np.sort(starts[:: 1 + len(starts) // 1000])
    middle_us = float(starts[len(starts) // 2])
    roles = np.array([signature.role for signature in events.signatures], np.int8)
    on_host, on_device = _well_timed(events.host, middle_us), _well_timed(events.device, middle_us)
    mistimed = int((~on_host).sum() + (~on_device).sum())
    device = None
    if on_device.any():
        lanes = np.asarray(events.device.lane)
        busiest = np.bincount(lanes, np.asarray(events.device.length_us) * on_device).argmax()
        on_device &= lanes == busiest
        device = list(events.devices)[busiest]
    host, _ = _table(events.host, on_host, middle_us, roles)
    events.host = Columns()
    work, order = _table(events.device, on_device, middle_us, roles)
    events.device = Columns()
    parent = _parents(host)
    is_launch = host.are(Role.LAUNCH)
    launch = _find(host, is_launch, work.link)
    caller = np.append(parent, np.int32(-1))[launch]
    named = _find(host, ~is_launch, np.asarray(events.external_ids)[order])
    caller = np.where(caller < 0, named, caller)
    return Tables(
        host, parent, work, launch, caller, np.asarray(events.copied_bytes)[order], device, mistimed
    )


def _well_timed(columns: Columns, middle_us: float) -> Mask:
    is_near = np.abs(np.asarray(columns.start_us) - middle_us) < _FARTHEST_US
    return np.asarray(is_near & (np.asarray(columns.length_us) < _FARTHEST_US))


def _table(columns: Columns, kept: Mask, middle_us: float, roles: NDArray[np.int8]) -> tuple[Table, Rows]:
    start_us, length_us = np.asarray(columns.start_us), np.asarray(columns.length_us)
    lane, signature = np.asarray(columns.lane), np.asarray(columns.signature)
    # Of two that start together, the longer is the caller. A launch calls nothing.
    order = np.lexsort((roles[signature] == Role.LAUNCH, -length_us, start_us, lane)).astype(np.int32)
    order = order[kept[order]]
    base_us = middle_us // _BASE_PERIOD_US * _BASE_PERIOD_US
    start = np.rint((start_us[order] - base_us) * 1e3).astype(np.int64)
    end = start + np.rint(length_us[order] * 1e3).astype(np.int64)
    signature = signature[order]
    return Table(start, end, signature, roles[signature], lane[order], np.asarray(columns.link)[order]), order


def _parents(host: Table) -> Rows:
    parents, ends = array("i"), host.end.data
    # Gloo's annotation of an isend or irecv lasts until its wait, across whatever the thread does meanwhile.
    leaves = (int(Role.LAUNCH), int(Role.GLOO))
    open_rows: list[int] = []
    thread = -1
    for row, (start, lane, role) in enumerate(
        zip(host.start.data, host.lane.data, host.role.data, strict=True)
    ):
        if lane != thread:
            open_rows, thread = [], lane
        while open_rows and ends[open_rows[-1]] <= start:
            open_rows.pop()
        parents.append(open_rows[-1] if open_rows else -1)
        if role not in leaves:
            open_rows.append(row)
    return np.asarray(parents)


def _find(host: Table, among: Mask, links: NDArray[np.int64]) -> Rows:
    rows = np.flatnonzero(among & (host.link != 0)).astype(np.int32) if len(links) else np.empty(0, np.int32)
    if not len(rows):
        return np.full(len(links), -1, np.int32)
    rows = rows[np.argsort(host.link[rows], kind="stable")]
    found = rows[np.searchsorted(host.link[rows], links).clip(max=len(rows) - 1)]
    return np.where(host.link[found] == links, found, np.int32(-1))
