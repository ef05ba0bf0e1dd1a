"""What an Xid or SXid means, by its number and its payload. Live and saved logs share this one classifier.

The meanings and remedies follow NVIDIA's Xid catalogue. The origins and states are model-labelled.
"""

import re
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum

from seatrial_analysis.findings import Action, State
from seatrial_analysis.xid.records import OFF_THE_BUS, XidRecord

RECOVERY_ACTION = 154
REMAP_FAILED = 64
UNCORRECTABLE_ECC = frozenset({48, 95, 140})
# The driver's numbers, in Xid 154 and in NVML, for the recovery actions that are a reset or a reboot.
RESETS = frozenset({1, 4, 6})
REBOOTS = frozenset({2, 7})


class Origin(StrEnum):
    APPLICATION = "application"
    HARDWARE = "hardware"
    FIRMWARE = "firmware"  # or the driver
    SECONDARY = "secondary"
    INFORMATION = "information"
    UNKNOWN = "unknown"


class Depth(IntEnum):
    """Of a card's errors in one state, the deepest is taken for the cause of the others."""

    BOARD = 0
    PART = 1
    LINK = 2
    FIRMWARE = 3
    UNKNOWN = 4
    CONSEQUENCE = 5


@dataclass(frozen=True, slots=True)
class Diagnosis:
    meaning: str
    origin: Origin
    state: State | None = None  # None accuses nothing
    action: Action = Action.MONITOR
    depth: Depth = Depth.CONSEQUENCE


def _application(meaning: str) -> Diagnosis:
    return Diagnosis(meaning, Origin.APPLICATION)


def _fault(meaning: str, action: Action = Action.RESET, depth: Depth = Depth.PART) -> Diagnosis:
    return Diagnosis(meaning, Origin.HARDWARE, State.FAULTY, action, depth)


def _warning(meaning: str, action: Action = Action.MONITOR, depth: Depth = Depth.PART) -> Diagnosis:
    return Diagnosis(meaning, Origin.HARDWARE, State.WARNING, action, depth)


def _firmware(meaning: str, state: State = State.FAULTY, action: Action = Action.RESET) -> Diagnosis:
    return Diagnosis(meaning, Origin.FIRMWARE, state, action, Depth.FIRMWARE)


_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_MEDIA_ENGINES = (60, 68, 82, 83, 84, 86, 88, 89, *range(96, 106), 139)
_NVLINK5 = range(144, 151)
_UNKNOWN = Diagnosis(
    "a code that Seatrial does not know", Origin.UNKNOWN, State.WARNING, Action.RETEST, Depth.UNKNOWN
)

_XIDS: dict[int, Diagnosis] = {
    8: _application("work that stopped making progress"),
    **dict.fromkeys((11, 25, 32), _application("an invalid command stream")),
    13: _application("an exception in a kernel"),
    31: _application("an invalid memory access"),
    43: _application("work stopped after a software fault"),
    69: _application("a graphics engine class error"),
    137: _application("a forbidden access to a peer's memory"),
    45: Diagnosis("clean-up after another error, or after a killed process", Origin.SECONDARY),
    **dict.fromkeys((106, 107), Diagnosis("a test message", Origin.INFORMATION)),
    162: Diagnosis("power smoothing is on again", Origin.INFORMATION),
    54: _fault("auxiliary power is not connected", Action.CHECK_POWER, Depth.BOARD),
    REMAP_FAILED: _fault("bad memory could not be remapped", Action.REPLACE, Depth.BOARD),
    OFF_THE_BUS: _fault("the GPU has fallen off the bus", Action.REBOOT, Depth.BOARD),
    48: _fault("a double-bit ECC error"),
    95: _fault("an uncontained memory error"),
    140: _fault("an unrecovered ECC error"),
    143: _fault("the GPU failed to initialise"),
    158: _fault("a fatal timeout in the GPU"),
    74: _fault("an NVLink error", depth=Depth.LINK),
    136: _fault("an NVLink failed to train", depth=Depth.LINK),
    63: _warning("bad memory is to be remapped at the next reset", Action.RESET),
    80: _warning("commands reached the GPU corrupted", Action.RETEST),
    92: _warning("frequent single-bit ECC errors"),
    93: _warning("the InfoROM is past its wear limit"),
    94: _warning("a contained memory error, which stopped one application"),
    121: _warning("corrected errors on the link to the CPU"),
    155: _warning("software took an NVLink down", Action.RESET, Depth.LINK),
    **dict.fromkeys((156, 160), _warning("a part of the GPU is to be retired", Action.RESET)),
    **dict.fromkeys((157, 161), _warning("a part of the GPU could not be retired", Action.RETEST)),
    163: _warning("power smoothing is off"),
    **dict.fromkeys((164, 165), _warning("the power smoothing circuit is wearing out")),
    # These add detail to an Xid 48.
    171: _warning("an uncorrectable error in DRAM", Action.RESET),
    172: _warning("an uncorrectable error in SRAM", Action.RESET),
    46: _firmware("the GPU stopped processing"),
    **dict.fromkeys((62, 169), _firmware("a microcontroller halted")),
    110: _firmware("a security fault"),
    119: _firmware("the GPU's system processor (GSP) did not answer"),
    120: _firmware("an error in the GPU's system processor (GSP)"),
    # Applications can cause it too. Where the card does need a reset, a newer driver says so in Xid 154.
    109: _firmware("a context switch timed out", State.WARNING),
    **dict.fromkeys((37, 38, 44, 66, 67), _firmware("a firmware error", State.WARNING, Action.MONITOR)),
    **dict.fromkeys(_COPY_ENGINES, _firmware("a copy engine's error", State.WARNING, Action.RETEST)),
    **dict.fromkeys(_MEDIA_ENGINES, _firmware("a media engine's error", State.WARNING, Action.RETEST)),
}

_SEVERITY = re.compile(r"\b(non-? ?)?fatal\b|^Severity ([01])\b", re.IGNORECASE)
_RECOVERY = re.compile(r"from 0x([0-9a-f]{1,8}) .*?to 0x([0-9a-f]{1,8})(?: \((.{1,40}?)\))?", re.IGNORECASE)
_NEEDS_RESET = re.compile(r"(?<!D-)RST: Yes")


def classify(record: XidRecord) -> Diagnosis:
    payload = record.payload
    if record.kind == "sxid":
        if payload.startswith("Data {"):
            return Diagnosis("the registers of an NVSwitch error", Origin.SECONDARY)
        return _by_severity("NVSwitch error", payload)
    if record.code in _NVLINK5 or (record.code == 74 and _SEVERITY.search(payload)):
        return _by_severity("NVLink error", payload)
    if record.code == RECOVERY_ACTION:
        return _named_action(payload)
    if record.code == 94 and _NEEDS_RESET.search(payload):
        return _fault("a contained memory error, after which the GPU needs a reset")
    if record.code == 94 and "D-RST: Yes" in payload:
        return replace(_XIDS[94], action=Action.RESET)
    return _XIDS.get(record.code, _UNKNOWN)


def ends_recovery(record: XidRecord) -> bool:
    """The driver had asked for a reset or a reboot, and now asks for nothing."""
    change = _RECOVERY.search(record.payload) if record.code == RECOVERY_ACTION else None
    return bool(change and int(change[1], 16) in RESETS | REBOOTS and int(change[2], 16) == 0)


def _by_severity(what: str, payload: str) -> Diagnosis:
    severity = _SEVERITY.search(payload)
    if severity is None:
        return _warning(f"an {what} of unstated severity", Action.RETEST, Depth.LINK)
    if severity[1] or severity[2] == "0":
        return _warning(f"a non-fatal {what}", depth=Depth.LINK)
    return _fault(f"a fatal {what}", depth=Depth.LINK)


def _named_action(payload: str) -> Diagnosis:
    change = _RECOVERY.search(payload)
    number = int(change[2], 16) if change else None
    if number == 0:
        return Diagnosis("the driver asks for no more recovery", Origin.INFORMATION)
    if number in RESETS:
        return Diagnosis(
            "the driver asks for a reset of the GPU", Origin.INFORMATION, State.FAULTY, Action.RESET
        )
    if number in REBOOTS:
        return Diagnosis("the driver asks for a reboot", Origin.INFORMATION, State.FAULTY, Action.REBOOT)
    name = f": {change[3]}" if change and change[3] else ""
    return Diagnosis(
        f"the driver asks for a recovery action{name}", Origin.INFORMATION, State.WARNING, Action.CHECK_NODE
    )
