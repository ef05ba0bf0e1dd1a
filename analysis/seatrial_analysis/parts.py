"""The hardware that a run accuses, with what a vendor needs to see of each part."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from seatrial_analysis.findings import FLEET, STORAGE, Action, Cause, Finding, Kind, State, worst_first
from seatrial_analysis.health.records import Alert, LogEvent
from seatrial_analysis.inventory import Adapter, Device
from seatrial_analysis.outcomes import Outcome
from seatrial_analysis.results import Purpose, RunSummary, Switch
from seatrial_analysis.telemetry import Frame

_OF_SETTINGS = (Kind.CONFIGURATION, Kind.SETUP, Kind.UNSUPPORTED, Kind.UNREACHABLE, Kind.CLOCK_SKEW)
# These are a part's fault only where they ask for hands on it.
_DOUBTFUL = (Kind.DRIVER, Kind.OFFLINE, Kind.DISK, Kind.HOST_MEMORY, Kind.FAST, Kind.DRIFT, Kind.UNCHECKED)


@dataclass(frozen=True, slots=True)
class Trial:
    """One device's share of one task. Times in seconds are of the agent's monotonic clock."""

    stage: str
    task: int
    purpose: Purpose
    subject: str
    unit: str
    outcome: Outcome | None = None
    iterations: int = 0  # of which these three hold a selection
    indices: tuple[int, ...] = ()
    values: tuple[float, ...] = ()
    ended_at_s: tuple[float, ...] = ()
    readings: int = 0  # of which `frames` holds a selection, each with this device alone
    frames: tuple[Frame, ...] = ()


@dataclass(frozen=True, slots=True)
class Part:
    subject: str
    findings: tuple[Finding, ...]  # worst first
    devices: tuple[Device, ...] = ()  # the card, or all those of an accused node
    versions: dict[str, str] = field(default_factory=dict)  # its node's
    # What reproduces it. Past a limit, parts have no plan and no evidence.
    plan_text: str = ""
    nodes: tuple[str, ...] = ()
    cluster: str | None = None
    trials: tuple[Trial, ...] = ()
    log_events: tuple[LogEvent, ...] = ()
    alerts: tuple[Alert, ...] = ()
    seen: tuple[Finding, ...] = ()  # by the health checks, during the run
    adapters: tuple[Adapter, ...] = ()  # an accused port's, or all those of an accused node
    hosts: tuple[str, ...] = ()  # below an accused switch
    topology: tuple[Switch, ...] = ()  # above `nodes`, for an accused switch


@dataclass(frozen=True, slots=True)
class PartList:
    run: RunSummary
    parts: tuple[Part, ...] = ()
    others: tuple[Finding, ...] = ()  # that accuse no part


def why_no_part(finding: Finding) -> str | None:
    """None for a finding that accuses hardware."""
    if finding.state is State.UNTESTED:
        return "untested"
    if finding.cause is Cause.OTHER_PROCESS or finding.kind is Kind.BUSY:
        return "another process"
    if finding.kind in _OF_SETTINGS or finding.action in (Action.FIX_CONFIGURATION, Action.FREE_SPACE):
        return "configuration"
    if finding.subject.startswith(STORAGE) or finding.action is Action.CHECK_STORAGE:
        return "storage, which has no serial number here"
    if finding.subject == FLEET:
        return "no one part is to blame"
    if finding.kind in _DOUBTFUL and finding.action not in (Action.REPLACE, Action.RESEAT):
        return "not shown to be hardware"
    return None


def is_of_network(finding: Finding) -> bool:
    return finding.action in (Action.CHECK_CABLE, Action.CHECK_NETWORK)


def findings_by_part(findings: Iterable[Finding]) -> list[tuple[Finding, ...]]:
    """Worst first. A card is one part, whether a finding names it or its node."""
    parts: dict[object, list[Finding]] = defaultdict(list)
    for finding in worst_first(findings):
        if why_no_part(finding) is None:
            parts[finding.uuid or (finding.subject, finding.pci, finding.part)].append(finding)
    return [tuple(each) for each in parts.values()]
