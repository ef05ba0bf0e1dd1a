"""What a client that watches the fleet is told."""

from dataclasses import dataclass, field
from enum import StrEnum

from seatrial_analysis.findings import Finding, Note, State
from seatrial_analysis.health.records import Alert, LogEvent, Maintenance
from seatrial_analysis.results import NodeStatus, RunSummary
from seatrial_analysis.telemetry import Frame

UNKNOWN_READING = 255


class Health(StrEnum):
    """Worst first. A view carries a health as its place here."""

    FAULTY = "faulty"
    WARNING = "warning"
    OFFLINE = "offline"
    UNTESTED = "untested"
    TESTING = "testing"
    OK = "ok"


@dataclass(frozen=True, slots=True)
class NodeView:
    """A byte a device, so that thousands can change each second. With no device, one for the node."""

    name: str
    labels: tuple[str, ...] = ()
    healths: bytes = b""
    utilization_percent: bytes = b""
    temperature_c: bytes = b""
    power_percent: bytes = b""  # of the card's limit
    simulated: bool = False


@dataclass(frozen=True, slots=True)
class FleetUpdate:
    """The first has everything, and later ones what has changed. One comes every few seconds at least."""

    nodes: tuple[NodeView, ...] = ()
    removed_nodes: tuple[str, ...] = ()
    findings_changed: bool = False
    findings: tuple[Finding, ...] = ()  # all that are open, worst first
    runs: tuple[RunSummary, ...] = ()
    removed_runs: tuple[int, ...] = ()
    # These two come whole, with the findings.
    alerts: tuple[Alert, ...] = ()  # the findings that are the health checks'
    maintenance: tuple[Maintenance, ...] = ()


@dataclass(frozen=True, slots=True)
class PastResult:
    subject: str
    stage: str
    title: str
    value: float | None
    peers_value: float | None
    unit: str
    state: State | None = None
    uuid: str | None = None


@dataclass(frozen=True, slots=True)
class NodeResult:
    """What one run said of one node."""

    run: int
    judged_at: float
    results: tuple[PastResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    uuids: tuple[str, ...] = ()  # of the devices that it had


@dataclass(frozen=True, slots=True)
class NodeEvent:
    at: float
    text: str


@dataclass(frozen=True, slots=True)
class NodeDetail:
    status: NodeStatus
    events: tuple[NodeEvent, ...] = ()  # since the collector started, oldest first
    processes: dict[str, str] = field(default_factory=dict)  # a phrase for each busy card, by UUID
    results: tuple[NodeResult, ...] = ()  # oldest first
    history: tuple[Frame, ...] = ()  # the last minutes, if they were asked for
    notes: tuple[Note, ...] = ()  # of its health checks
    log_events: tuple[LogEvent, ...] = ()  # the newest, oldest first


@dataclass(frozen=True, slots=True)
class Series:
    """One unit's iterations, beside its peers'."""

    unit: str
    values: tuple[float, ...] = ()
    retest: tuple[float, ...] = ()
    # By iteration. Empty with too few peers.
    medians: tuple[float, ...] = ()
    lows: tuple[float, ...] = ()
    highs: tuple[float, ...] = ()
    floor: float | None = None


@dataclass(frozen=True, slots=True)
class Template:
    name: str
    description: str
    text: str
