"""The health checks' tables: what is written to them, and what is read."""

from collections.abc import Iterable, Mapping, Sequence
from sqlite3 import Connection

from seatrial_analysis.findings import Finding
from seatrial_analysis.health.records import Alert, LogEvent, Maintenance
from seatrial_collector.health.baseline import Baseline
from seatrial_collector.store.documents import dump, load
from seatrial_collector.store.writer import Statement, Writer

MAX_LOG_EVENTS_PER_NODE = 10_000
_EVENTS_BETWEEN_TRIMS = 500


def history_of(finding: Finding) -> str:
    """A card takes its past along to another node."""
    return finding.serial or finding.uuid or f"{finding.subject} {finding.part or ''}"


class HealthJournal:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._untrimmed: dict[str, int] = {}

    def save_alert(self, alert: Alert) -> None:
        def statements() -> Iterable[Statement]:
            finding, is_open = alert.finding, alert.cleared_at is None
            keys = (alert.id, alert.node, history_of(finding), finding.uuid, str(finding.kind))
            row = (*keys, is_open, alert.simulated, dump(alert))
            return [("INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)]

        self.writer.change(("alert", alert.id), statements)

    def forget_node(self, name: str) -> None:
        """Its cards' history stays, unless they were simulated."""
        self._change(("alerts", name), "DELETE FROM alerts WHERE node = ? AND simulated", name)
        self._change(("log events", name), "DELETE FROM log_events WHERE node = ?", name)

    def save_maintenance(self, node: str, maintenance: Maintenance | None) -> None:
        key = ("maintenance", node)
        if maintenance:
            self._change(key, "INSERT OR REPLACE INTO maintenance VALUES (?, ?)", node, dump(maintenance))
        else:
            self._change(key, "DELETE FROM maintenance WHERE node = ?", node)

    def add_log_events(self, node: str, events: Sequence[LogEvent]) -> None:
        for event in events:
            self.writer.append("INSERT OR IGNORE INTO log_events", (node, event.key, dump(event)))
        self._untrimmed[node] = self._untrimmed.get(node, _EVENTS_BETWEEN_TRIMS) + len(events)
        if self._untrimmed[node] > _EVENTS_BETWEEN_TRIMS:
            self._untrimmed[node] = 0
            statement = """DELETE FROM log_events WHERE rowid IN
                (SELECT rowid FROM log_events WHERE node = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)"""
            self._change(("trim log events", node), statement, node, MAX_LOG_EVENTS_PER_NODE)

    def save_baseline(self, uuid: str, baseline: Baseline) -> None:
        statement = "INSERT OR REPLACE INTO baselines VALUES (?, ?)"
        self.writer.change(("baseline", uuid), lambda: [(statement, (uuid, dump(baseline)))])

    def delete_baseline(self, uuid: str) -> None:
        self._change(("baseline", uuid), "DELETE FROM baselines WHERE uuid = ?", uuid)

    def _change(self, key: tuple[str, ...], statement: str, *values: object) -> None:
        self.writer.change(key, lambda: [(statement, values)])


class StoredNotebook:
    """Implements an outlet's `Notebook`."""

    def __init__(self, writer: Writer, outlet: str, entries: Mapping[str, str]) -> None:
        self.entries = dict(entries)
        self._writer, self._outlet = writer, outlet

    def put(self, key: str, text: str) -> None:
        self.entries[key] = text
        statement = ("INSERT OR REPLACE INTO notebooks VALUES (?, ?, ?)", (self._outlet, key, text))
        self._writer.change(("notebook", self._outlet, key), lambda: [statement])

    def delete(self, key: str) -> None:
        self.entries.pop(key, None)
        statement = ("DELETE FROM notebooks WHERE outlet = ? AND key = ?", (self._outlet, key))
        self._writer.change(("notebook", self._outlet, key), lambda: [statement])

    async def settle(self) -> bool:
        return await self._writer.settle()


class HealthReader:
    def __init__(self, connection: Connection) -> None:
        self._db = connection

    def open_alerts(self) -> list[Alert]:
        return [load(Alert, each) for (each,) in self._db.execute("SELECT document FROM alerts WHERE open")]

    def last_alert_id(self) -> int:
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'alerts'").fetchone()
        return int(row[0]) if row else 0

    def cleared_counts(self) -> dict[tuple[str, str], int]:
        """By history and kind."""
        query = "SELECT history, kind, count(*) FROM alerts WHERE NOT open GROUP BY history, kind"
        return {(history, kind): number for history, kind, number in self._db.execute(query)}

    def alerts(self, nodes_json: str | None, card: str | None, limit: int) -> list[Alert]:
        """Newest first. `card` is a serial number or a UUID."""
        query = """SELECT document FROM alerts
            WHERE (:nodes IS NULL OR node IN (SELECT value FROM json_each(:nodes)))
            AND (:card IS NULL OR history = :card OR uuid = :card) ORDER BY id DESC LIMIT :limit"""
        rows = self._db.execute(query, {"nodes": nodes_json, "card": card, "limit": limit})
        return [load(Alert, each) for (each,) in rows]

    def maintenance(self) -> list[Maintenance]:
        return [load(Maintenance, each) for (each,) in self._db.execute("SELECT document FROM maintenance")]

    def log_events(self, node: str, limit: int) -> list[LogEvent]:
        """The newest, oldest first."""
        query = "SELECT document FROM log_events WHERE node = ? ORDER BY rowid DESC LIMIT ?"
        return [load(LogEvent, each) for (each,) in self._db.execute(query, (node, limit))][::-1]

    def baselines(self) -> dict[str, Baseline]:
        return {uuid: load(Baseline, each) for uuid, each in self._db.execute("SELECT * FROM baselines")}

    def notebook(self, outlet: str) -> dict[str, str]:
        return dict(self._db.execute("SELECT key, text FROM notebooks WHERE outlet = ?", (outlet,)))
