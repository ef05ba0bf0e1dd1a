"""The fleet's health between runs: what a node says of itself, and what the collector keeps."""

from dataclasses import dataclass

from seatrial_analysis.findings import Finding, Note

# Of each of a node's findings, notes and ports.
MAX_REMARKS = 256
IDLE_CHECK = "idle check"  # as a finding's part
NVLINK_CHECK = "NVLink"


@dataclass(frozen=True, slots=True)
class Port:
    """An InfiniBand or RoCE port."""

    name: str  # mlx5_0, or mlx5_0:2 for any but a device's first
    link_layer: str  # InfiniBand or Ethernet
    active: bool
    state: str = ""  # such as "DOWN, Polling"
    rate_gbit_s: float | None = None  # while it is active
    excused: bool = False  # it is out of use on purpose, or cannot be read


@dataclass(frozen=True, slots=True)
class LogEvent:
    """One Xid or SXid record of a node's kernel log."""

    key: str  # the same each time that the record is read
    at: float  # Unix seconds
    kind: str  # xid or sxid
    code: int
    pci: str | None
    origin: str  # application, hardware, and so on
    text: str


@dataclass(frozen=True, slots=True)
class NodeHealth:
    """All that holds now. A subject is a port's name, or empty: a card is named by its UUID or address."""

    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    ports: tuple[Port, ...] = ()
    ports_unread: bool = False  # as yet, so that none is listed


@dataclass(frozen=True, slots=True)
class Alert:
    """One finding of the health checks, from its opening to its clearing. Times are Unix seconds."""

    id: int
    node: str  # or "fleet"
    finding: Finding  # as it last stood
    opened_at: float
    cleared_at: float | None = None
    acknowledged_at: float | None = None
    acknowledged_by: str = ""
    comment: str = ""
    earlier: int = 0  # findings of this kind on this card, by serial, or else on this subject
    simulated: bool = False


@dataclass(frozen=True, slots=True)
class Maintenance:
    node: str
    since: float
    until: float | None = None
    by: str = ""
    reason: str = ""


@dataclass(frozen=True, slots=True)
class AlertList:
    alerts: tuple[Alert, ...] = ()
    maintenance: tuple[Maintenance, ...] = ()
    more: bool = False  # the limit left some out
    watched_nodes: int = 0  # that are being checked now
    known_nodes: int = 0
