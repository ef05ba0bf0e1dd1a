"""Telemetry from outside runs: thinner the older it is, and bounded in size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from seatrial_collector.store.writer import Statement, Writer

_ROW_OVERHEAD_BYTES = 40
_DAY_S = 86_400


@dataclass(frozen=True, slots=True)
class Tier:
    table: str
    spacing_s: float
    kept_s: float
    share: float  # of the room


# Finest first. Each is written as frames come, so nothing is ever rewritten.
TIERS = (
    Tier("routine_frames", 0, _DAY_S / 4, 0.4),
    Tier("minute_frames", 60, 14 * _DAY_S, 0.3),
    Tier("quarter_hour_frames", 900, 400 * _DAY_S, 0.3),
)


@dataclass(slots=True)
class _Shelf:
    tier: Tier
    insert: str
    frames: int = 0
    size_bytes: int = 0
    written_at: dict[str, float] = field(default_factory=dict)

    def add(self, writer: Writer, node: str, received_at: float, frame: bytes) -> None:
        writer.append(self.insert, (node, received_at, frame))
        self.frames += 1
        self.size_bytes += len(frame) + _ROW_OVERHEAD_BYTES


class RoutineFrames:
    def __init__(self, writer: Writer, limit_bytes: int) -> None:
        self._writer, self._limit_bytes = writer, limit_bytes
        self._finest, *self._thinned = (
            _Shelf(tier, f"INSERT INTO {tier.table} (node, received_at, frame)") for tier in TIERS
        )

    def add(self, node: str, received_at: float, frame: bytes, in_full: Callable[[], bytes]) -> None:
        """`in_full` gives the frame with every counter, also those that came with the frames before."""
        self._finest.add(self._writer, node, received_at, frame)
        for shelf in self._thinned:
            if abs(received_at - shelf.written_at.get(node, -math.inf)) < shelf.tier.spacing_s:
                return
            shelf.written_at[node] = received_at
            shelf.add(self._writer, node, received_at, in_full())

    def trim(self, now_at: float) -> None:
        statements: list[Statement] = []
        for shelf in (self._finest, *self._thinned):
            table, last = shelf.tier.table, f"(SELECT max(id) FROM {shelf.tier.table})"
            first_young = f"(SELECT id FROM {table} WHERE received_at >= ? ORDER BY id LIMIT 1)"
            by_age = f"DELETE FROM {table} WHERE id < coalesce({first_young}, {last})"
            statements.append((by_age, (now_at - shelf.tier.kept_s,)))
            if shelf.frames:
                # As many of the newest as fit, at their usual size.
                kept = int(shelf.tier.share * self._limit_bytes * shelf.frames / shelf.size_bytes)
                statements.append((f"DELETE FROM {table} WHERE id <= {last} - ?", (kept,)))
        self._writer.change("trim", lambda: statements)
