"""The open findings of the health checks: when each opens, stays and clears."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Finding, gravity
from seatrial_analysis.health.causes import Key, key_of
from seatrial_analysis.health.records import Alert, Maintenance
from seatrial_collector.store.health import HealthJournal, HealthReader, history_of

# One that comes back within this many of its waits must then stay away twice as long.
_RELAPSE_WAITS = 10
_MOST_DOUBLINGS = 6


@dataclass(slots=True)
class _Entry:
    alert: Alert
    wait_s: float
    holds: bool = False  # it was seen at the last look
    better_since_s: float | None = None  # gone, or in a milder state


class Ledger:
    """Implements the outlets' `Findings`."""

    def __init__(
        self, journal: HealthJournal, reader: HealthReader, clear_s: float, tell: Callable[[Alert, str], None]
    ) -> None:
        self.revision = 0
        self.maintenance = {each.node: each for each in reader.maintenance()}
        self._journal, self._clear_s, self._tell = journal, clear_s, tell
        self._last_id = reader.last_alert_id()
        self._cleared = Counter(reader.cleared_counts())
        self._entries: dict[str, dict[Key, _Entry]] = defaultdict(dict)
        self._relapses: dict[Key, tuple[float, float]] = {}  # until when it is one, and the wait then
        self._sorted: tuple[Alert, ...] | None = None
        for alert in reader.open_alerts():
            self._entries[alert.node][key_of(alert.finding)] = _Entry(alert, clear_s)

    def open_alerts(self) -> Sequence[Alert]:
        if self._sorted is None:
            alerts = (entry.alert for own in self._entries.values() for entry in own.values())
            self._sorted = tuple(
                sorted(alerts, key=lambda a: (a.finding.state.rank, a.finding.subject, a.id))
            )
        return self._sorted

    def holding(self, node: str) -> list[Finding]:
        """Without those that only wait to clear."""
        entries = self._entries.get(node, {}).values()
        return [entry.alert.finding for entry in entries if entry.holds and entry.better_since_s is None]

    def unsettled_nodes(self) -> list[str]:
        """Those with a finding that time alone may clear."""
        return [
            node
            for node, own in self._entries.items()
            if any(not e.holds or e.better_since_s is not None for e in own.values())
        ]

    def observe(
        self,
        node: str,
        findings: Sequence[Finding],
        now_s: float,
        *,
        unseen: Callable[[Finding], bool] = lambda _: False,
        simulated: bool = False,
    ) -> None:
        """All that holds on that node now. What is `unseen` may hold too, though it is left out."""
        seen = {key_of(finding): finding for finding in findings}
        if not (seen or node in self._entries):
            return
        own = self._entries[node]
        for key, finding in seen.items():
            if key not in own:
                own[key] = self._open(node, key, finding, now_s, simulated)
        for key, entry in list(own.items()):
            known, now = entry.alert.finding, seen.get(key)
            entry.holds = now is not None
            if now and now.state.rank <= known.state.rank:
                entry.better_since_s = None
                self._update(entry, now)
            elif unseen(known):
                entry.better_since_s = None
            elif entry.better_since_s is None:
                entry.better_since_s = now_s
            elif now_s - entry.better_since_s >= entry.wait_s:
                entry.better_since_s = None
                if now:
                    self._update(entry, now)
                else:
                    self._clear(own.pop(key), key, now_s)
        if not own:
            del self._entries[node]

    def acknowledge(self, numbers: Iterable[int], by: str, comment: str, *, undo: bool) -> None:
        entries = {entry.alert.id: entry for own in self._entries.values() for entry in own.values()}
        if unknown := [number for number in numbers if number not in entries]:
            raise InputError(f"no finding {unknown[0]} is open: `seatrial findings` lists those that are")
        for number in numbers:
            at, name, text = (None, "", "") if undo else (time.time(), by, comment)
            alert = entries[number].alert
            self._save(
                entries[number], replace(alert, acknowledged_at=at, acknowledged_by=name, comment=text)
            )

    def set_maintenance(self, node: str, maintenance: Maintenance | None) -> None:
        if maintenance:
            self.maintenance[node] = maintenance
        elif self.maintenance.pop(node, None) is None:
            return
        self._journal.save_maintenance(node, maintenance)
        self.revision += 1

    def expire(self, now_s: float) -> None:
        now_at = time.time()
        for node in [n for n, each in self.maintenance.items() if each.until and each.until <= now_at]:
            self.set_maintenance(node, None)
        self._relapses = {key: each for key, each in self._relapses.items() if each[0] > now_s}

    def forget(self, node: str) -> None:
        for key, entry in self._entries.pop(node, {}).items():
            self._clear(entry, key, 0.0)
        self.set_maintenance(node, None)
        self._journal.forget_node(node)

    def _open(self, node: str, key: Key, finding: Finding, now_s: float, simulated: bool) -> _Entry:
        self._last_id += 1
        until_s, wait_s = self._relapses.pop(key, (0.0, 0.0))
        earlier = self._cleared[history_of(finding), finding.kind]
        alert = Alert(self._last_id, node, finding, time.time(), earlier=earlier, simulated=simulated)
        entry = _Entry(alert, wait_s if now_s < until_s else self._clear_s)
        self._save(entry, alert)
        self._tell(entry.alert, "opened")
        return entry

    def _update(self, entry: _Entry, finding: Finding) -> None:
        before = entry.alert.finding
        if finding == before:
            return
        alert = replace(
            entry.alert, finding=finding, earlier=self._cleared[history_of(finding), finding.kind]
        )
        if gravity(finding.state, finding.action) > gravity(before.state, before.action):
            # Whoever acknowledged it had seen something milder.
            alert = replace(alert, acknowledged_at=None, acknowledged_by="")
            self._tell(alert, "worsened")
        self._save(entry, alert)

    def _clear(self, entry: _Entry, key: Key, now_s: float) -> None:
        finding = entry.alert.finding
        if not entry.alert.simulated:
            self._cleared[history_of(finding), finding.kind] += 1
        longer_s = min(2 * entry.wait_s, self._clear_s * 2**_MOST_DOUBLINGS)
        self._relapses[key] = now_s + _RELAPSE_WAITS * entry.wait_s, longer_s
        self._save(entry, replace(entry.alert, cleared_at=time.time()))
        self._tell(entry.alert, "cleared")

    def _save(self, entry: _Entry, alert: Alert) -> None:
        entry.alert, self._sorted = alert, None
        self.revision += 1
        self._journal.save_alert(alert)
