"""Reads the telemetry from outside runs, over its tiers."""

import json
import math
from collections.abc import Collection, Iterator
from sqlite3 import Connection

from seatrial_collector.store.routine import TIERS, Tier

_WITHIN = "received_at >= ? AND received_at < ? AND node IN (SELECT value FROM json_each(?))"


class RoutineReader:
    """Each moment of a span comes from the finest tier that reaches back to it, and from no other."""

    def __init__(
        self, connection: Connection, nodes: Collection[str], since_at: float, until_at: float
    ) -> None:
        self._db = connection
        self._parts: list[tuple[Tier, tuple[float, float, str]]] = []  # oldest first
        listed, until_at = json.dumps(list(nodes)), math.nextafter(until_at, math.inf)
        for tier in TIERS:
            oldest = connection.execute(
                f"SELECT received_at FROM {tier.table} ORDER BY id LIMIT 1"
            ).fetchone()
            if oldest and (from_at := max(since_at, oldest[0])) < until_at:
                self._parts.insert(0, (tier, (from_at, until_at, listed)))
                until_at = from_at

    def counts(self) -> dict[tuple[Tier, str], int]:
        """By tier and node."""
        query = f"SELECT node, count(*) FROM {{}} WHERE {_WITHIN} GROUP BY node"
        return {
            (tier, node): count
            for tier, bounds in self._parts
            for node, count in self._db.execute(query.format(tier.table), bounds)
        }

    def rows(self) -> Iterator[tuple[Tier, int, str, float]]:
        """The tier, id, node and time of each frame, oldest first."""
        for tier, bounds in self._parts:
            query = f"SELECT id, node, received_at FROM {tier.table} WHERE {_WITHIN} ORDER BY id"
            for row, node, received_at in self._db.execute(query, bounds):
                yield tier, row, node, received_at

    def frame(self, tier: Tier, row: int) -> bytes:
        return bytes(self._db.execute(f"SELECT frame FROM {tier.table} WHERE id = ?", (row,)).fetchone()[0])
