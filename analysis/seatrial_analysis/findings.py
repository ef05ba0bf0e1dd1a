"""What Seatrial says about hardware: findings, notes and the verdict that follows from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

FLEET = "fleet"
SWITCH, STORAGE = "switch:", "storage:"  # before its name, as a subject


class Verdict(StrEnum):
    PASS = "pass"
    ABNORMAL = "abnormal"
    INCOMPLETE = "incomplete"


class State(StrEnum):
    """Worst first."""

    FAULTY = "faulty"
    WARNING = "warning"
    UNTESTED = "untested"

    @property
    def rank(self) -> int:
        """The worst has the lowest."""
        return _STATE_RANKS[self]


_STATE_RANKS = {state: rank for rank, state in enumerate(State)}


class _Growing(StrEnum):
    """Later releases add values. One that a newer collector sends is carried as it is."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        member = str.__new__(cls, value)
        member._name_, member._value_ = str(value).upper(), str(value)
        return member


class Kind(_Growing):
    SLOW = "slow"
    FAST = "fast"
    BELOW_FLOOR = "below_floor"
    CRASH = "crash"
    HANG = "hang"
    DEVICE_ERROR = "device_error"
    MISSING = "missing"
    WRONG_MODEL = "wrong_model"
    DRIVER = "driver"
    OFFLINE = "offline"
    BUSY = "busy"
    SETUP = "setup"
    UNSUPPORTED = "unsupported"
    INTERRUPTED = "interrupted"
    STOPPED = "stopped"
    NO_DATA = "no_data"
    STRAGGLER = "straggler"
    POOR_SCALING = "poor_scaling"
    CONFIGURATION = "configuration"
    UNREACHABLE = "unreachable"
    TOO_FEW_NODES = "too_few_nodes"
    CORRUPT = "corrupt"
    MEMORY = "memory"
    DECAY = "decay"
    LINK = "link"
    REGRESSION = "regression"
    STARVED = "starved"  # storage feeds fewer accelerators than it has to
    # Of the health checks.
    XID = "xid"
    ECC = "ecc"
    ROW_REMAP = "row_remap"
    RETIRED_PAGES = "retired_pages"
    THERMAL = "thermal"
    POWER_BRAKE = "power_brake"
    SLOWDOWN = "slowdown"
    PCIE = "pcie"
    NVLINK = "nvlink"
    FABRIC = "fabric"
    RECOVERY = "recovery"
    PORT_DOWN = "port_down"
    PORT_SLOW = "port_slow"
    PORT_FLAPPING = "port_flapping"
    PORT_ERRORS = "port_errors"
    HOST_MEMORY = "host_memory"
    DISK = "disk"
    MACHINE_CHECK = "machine_check"
    FAN = "fan"
    POWER_SUPPLY = "power_supply"
    SENSOR = "sensor"
    CLOCK_SKEW = "clock_skew"
    DRIFT = "drift"
    UNCHECKED = "unchecked"


class Action(_Growing):
    RETEST = "retest"
    RESET = "reset"
    RESEAT = "reseat"
    REPLACE = "replace"
    CHECK_COOLING = "check_cooling"
    CHECK_POWER = "check_power"
    CHECK_NODE = "check_node"
    CHECK_NETWORK = "check_network"
    FIX_CONFIGURATION = "fix_configuration"
    REBOOT = "reboot"
    CHECK_CABLE = "check_cable"
    FREE_SPACE = "free_space"
    MONITOR = "monitor"
    CHECK_STORAGE = "check_storage"
    EXPAND_STORAGE = "expand_storage"


class Cause(_Growing):
    """Why a result was slow, as far as the telemetry of the same seconds tells."""

    HEAT = "heat"
    POWER_LIMIT = "power_limit"
    LOW_CLOCKS = "low_clocks"
    PCIE = "pcie"
    MEMORY_ERRORS = "memory_errors"
    OTHER_PROCESS = "other_process"
    UNEXPLAINED = "unexplained"


@dataclass(frozen=True, slots=True)
class Finding:
    subject: str
    state: State
    kind: Kind
    reason: str
    action: Action
    stage: str | None = None
    measured: float | None = None
    expected: float | None = None
    unit: str | None = None
    evidence: tuple[str, ...] = ()
    uuid: str | None = None
    serial: str | None = None
    pci: str | None = None
    part: str | None = None  # which mount, sensor, check or setting, where a subject has several
    cause: Cause | None = None  # of a slow result


@dataclass(frozen=True, slots=True)
class Note:
    """A remark that accuses nothing."""

    subject: str
    text: str
    stage: str | None = None


@dataclass(slots=True)
class Remarks:
    """Findings and notes, as a judge gathers them."""

    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def node_of(subject: str) -> str:
    return subject.partition("/")[0]


def is_of_many(subject: str) -> bool:
    """The fleet, a switch or a storage target: no one node."""
    return subject == FLEET or subject.startswith((SWITCH, STORAGE))


def condemns_card(finding: Finding) -> bool:
    """It was proven to lose data, which no quiet test disproves. `check_node` leaves the part open."""
    proven = finding.kind in (Kind.CORRUPT, Kind.MEMORY) and finding.state is State.FAULTY
    return proven and finding.action is Action.REPLACE and finding.uuid is not None


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """Abnormal outranks incomplete, and untested is never a pass."""
    states = {finding.state for finding in findings}
    if states - {State.UNTESTED}:
        return Verdict.ABNORMAL
    return Verdict.INCOMPLETE if states else Verdict.PASS


def gravity(state: str, action: str) -> tuple[int, int]:
    """Higher is graver: by state, and then by how much a card's remedy takes."""
    remedies = (Action.RESET, Action.REBOOT, Action.RESEAT, Action.REPLACE)
    return -State(state).rank, remedies.index(action) if action in remedies else -1


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (finding.state.rank, finding.subject)))


def tally(findings: Iterable[Finding]) -> str:
    states = Counter(finding.state for finding in findings)
    return ", ".join(f"{states[state]:,} {state}" for state in State if states[state]) or "No findings"
