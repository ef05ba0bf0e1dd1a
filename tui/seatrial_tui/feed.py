"""The dashboard's link to a collector: it keeps a copy of the fleet, and connects again by itself."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Finding
from seatrial_analysis.health.records import Alert, Maintenance
from seatrial_analysis.live import FleetUpdate, NodeView
from seatrial_analysis.results import RunSummary
from seatrial_proto.client import Client

_RETRY_S = 1.0
# A collector with 20,000 nodes speaks less often than this, and its age is then worth showing too.
STALE_AFTER_S = 6.0


@dataclass(frozen=True)
class Picture:
    """Replaced whole, so that the drawing thread never sees half a change."""

    nodes: tuple[NodeView, ...] = ()  # by name
    findings: tuple[Finding, ...] = ()
    runs: dict[int, RunSummary] = field(default_factory=dict)
    heard_s: float | None = None
    trouble: str = ""
    alerts: dict[Finding, Alert] = field(default_factory=dict)  # for the findings of the health checks
    maintenance: dict[str, Maintenance] = field(default_factory=dict)

    @property
    def age_s(self) -> float:
        return 0.0 if self.heard_s is None else time.monotonic() - self.heard_s

    @property
    def stale(self) -> bool:
        return bool(self.trouble) or self.age_s > STALE_AFTER_S

    def after(self, update: FleetUpdate) -> "Picture":
        nodes, runs = self.nodes, self.runs
        if update.nodes or update.removed_nodes:
            removed = set(update.removed_nodes)
            by_name = {node.name: node for node in (*nodes, *update.nodes) if node.name not in removed}
            nodes = tuple(by_name[name] for name in sorted(by_name))
        if update.runs or update.removed_runs:
            runs = {
                run.id: run for run in (*runs.values(), *update.runs) if run.id not in update.removed_runs
            }
        picture = replace(self, nodes=nodes, runs=runs, heard_s=time.monotonic(), trouble="")
        if not update.findings_changed:
            return picture
        return replace(
            picture,
            findings=update.findings,
            alerts={alert.finding: alert for alert in update.alerts},
            maintenance={period.node: period for period in update.maintenance},
        )


class Feed:
    def __init__(self, connect: Callable[[], Client]) -> None:
        self.picture = Picture()
        self._connect = connect
        self._client: Client | None = None
        self._closed = threading.Event()

    @property
    def client(self) -> Client:
        if self._client is None:
            raise InputError("the collector cannot be reached just now")
        return self._client

    def start(self, on_change: Callable[[], object]) -> None:
        """`on_change` is called on the feed's own thread."""
        threading.Thread(target=self._follow, args=(on_change,), name="feed", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if client := self._client:
            client.close()

    def _follow(self, on_change: Callable[[], object]) -> None:
        while not self._closed.is_set():
            try:
                with self._connect() as self._client:
                    picture = Picture()  # a new stream starts with everything
                    for update in () if self._closed.is_set() else self._client.watch_fleet():
                        self.picture = picture = picture.after(update)
                        on_change()
            except (InputError, ValueError) as error:  # gRPC raises the latter on a closed channel
                self.picture = replace(self.picture, trouble=str(getattr(error, "cause", error)))
            self._client = None
            if not self._closed.is_set():
                on_change()
                self._closed.wait(_RETRY_S)
