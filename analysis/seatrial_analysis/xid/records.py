"""Finds what NVIDIA's drivers say among the kernel's messages."""

import re
from dataclasses import dataclass

OFF_THE_BUS = 79
# How the drivers' messages begin. Another message may quote one, as in a file's name.
_PREFIXES = ("NVRM:", "nvidia-nvswitch")
DRIVER_PREFIX = re.compile(r"NVRM:|nvidia-nvswitch\d+:")

_MAX_TEXT_CHARACTERS = 500
_ADDRESS = r"(?P<pci>(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2,4}:[0-9a-fA-F]{2}(?:\.[0-7])?)"
_RECORD = re.compile(
    rf"(?:NVRM:|nvidia-nvswitch\d+:)\s+(?P<kind>S?Xid) \((?:PCI:)?{_ADDRESS}(?:,? GPU-C?I:\d+)*\):"
    r" (?P<code>\d{1,9})\b[,:]? ?"
    # A process chooses its own name, of up to 15 characters, so that is no part of the payload.
    r"(?:pid=[^,]*, ?(?:name=(?P<process>.{0,15}?), )?)?(?P<payload>.*)"
)
_LIKE_A_RECORD = re.compile(r"\S+\s+S?Xid\b")
_FALLEN = re.compile(rf"NVRM:\s+(?:The NVIDIA GPU|GPU at|GPU) (?:PCI:)?{_ADDRESS}\b")
_FALLEN_WORDS = "fallen off the bus"
_FALLEN_LINES = 3
_UUID = re.compile(rf"NVRM: GPU at (?:PCI:)?{_ADDRESS}: (?P<uuid>GPU-[0-9a-f-]{{36}})")
_SERIAL = re.compile(r"NVRM: GPU Board Serial Number: (\w+)")


@dataclass(frozen=True, slots=True)
class XidRecord:
    kind: str  # xid or sxid
    code: int
    pci: str  # a GPU's has no function, as in the log: 0000:1a:00
    payload: str
    text: str
    process: str | None = None
    implied: bool = False  # a card fell off the bus, in a message with no Xid


@dataclass(frozen=True, slots=True)
class DriverLoad:
    pass


@dataclass(frozen=True, slots=True)
class Identity:
    """The driver names a card before its first Xid."""

    pci: str
    uuid: str
    serial: str | None = None


@dataclass(frozen=True, slots=True)
class Garbled:
    """It says Xid, but its address or code cannot be read."""

    text: str


DriverMessage = XidRecord | DriverLoad | Identity | Garbled


class DriverMessages:
    """Takes one node's messages in order, since some logs cut a message into its lines."""

    def __init__(self) -> None:
        self._begun: list[str] = []
        self._named: Identity | None = None

    def parse(self, text: str) -> list[DriverMessage]:
        if not text.startswith(_PREFIXES):
            return []
        return [message for line in text.split("\n") if (message := self._parse_line(line.strip()))]

    def _parse_line(self, line: str) -> DriverMessage | None:
        line = line[:_MAX_TEXT_CHARACTERS]
        if record := _RECORD.match(line):
            kind = record["kind"].lower()
            pci = record["pci"].lower() if kind == "sxid" else slot_of(record["pci"])
            process = record["process"] if record["process"] != "<unknown>" else None
            return XidRecord(kind, int(record["code"]), pci, record["payload"], line, process)
        if _LIKE_A_RECORD.match(line):
            return Garbled(line)
        if named := _UUID.match(line):
            self._named = Identity(slot_of(named["pci"]), named["uuid"])
            return self._named
        if self._named and (serial := _SERIAL.match(line)):
            card, self._named = self._named, None
            return Identity(card.pci, card.uuid, serial[1] if serial[1].strip("0") else None)
        if line.startswith("NVRM: loading NVIDIA"):
            return DriverLoad()
        return self._fallen(line)

    def _fallen(self, line: str) -> XidRecord | Garbled | None:
        begun, self._begun = self._begun, []
        lines = [line] if _FALLEN.match(line) else [*begun, line.removeprefix("NVRM:").strip()]
        text = " ".join(lines)
        card = _FALLEN.match(text)
        if _FALLEN_WORDS in text:
            if card is None:
                return Garbled(line)
            return XidRecord("xid", OFF_THE_BUS, slot_of(card["pci"]), "", text, implied=True)
        if text.startswith("NVRM: The NVIDIA GPU") and len(lines) < _FALLEN_LINES:
            self._begun = lines
        return None


def slot_of(address: str) -> str:
    """A GPU's address as Xids spell it, from the spelling of sysfs, NVML or an old driver."""
    *domain, bus, device = address.lower().partition(".")[0].split(":")
    return f"{(domain[0] if domain else '').lstrip('0'):0>4}:{bus[-2:]}:{device}"


def full_address(pci: str) -> str:
    """As sysfs spells it."""
    return pci if "." in pci else f"{pci}.0"
