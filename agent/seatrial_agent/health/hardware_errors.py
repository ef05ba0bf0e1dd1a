"""Reads machine checks, memory errors and PCIe errors from the kernel's messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from seatrial_agent.health.probe import Look
from seatrial_analysis.wording import printable


class Severity(StrEnum):
    CORRECTED = "corrected"
    CONTAINED = "contained"  # not corrected, but nothing is known to be lost
    UNCORRECTED = "uncorrected"
    EARLIER_BOOT = "earlier boot"
    RECOVERED = "recovered"  # news of the last fatal PCIe error


@dataclass(frozen=True, slots=True)
class HardwareError:
    severity: Severity
    reporter: str  # several may report one error
    pci: str | None = None  # none for processors and memory
    count: int = 1
    in_memory: bool = False  # a processor's own record of the same error does not say so


# The kernel reads what the processors kept over a reset as it starts them.
_PROCESSORS_START_S = 60.0
_EVIDENCE_CHARACTERS = 300
_UNCORRECTED_BIT = 1 << 61
_ADDRESS = r"([0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
# Each is matched from a line's start, so that a process cannot pose as one by its name.
_STATUS = re.compile(
    r"(?:mce: )?\[Hardware Error\]: CPU(?: \d+: Machine Check(?P<exception> Exception)?: \w+ Bank \d+: "
    r"|:\d+ \S+ MC\d+_STATUS\[(?P<flags>[^\]]*)\]: 0x)(?P<status>[0-9a-f]{16})"
)
_EDAC = re.compile(r"EDAC MC(\d+): (\d{1,9}) (CE|UE) ")
_FIRMWARE = re.compile(r"(\{\d+\})?\[Hardware Error\]: +(event severity|section[_ ]type|device_id): (.*)")
_AER = re.compile(rf"\S+ {_ADDRESS}: (?:AER: )?(?:PCIe|CXL) Bus Error: severity=([^,]*),")
_AER_RECOVERED = re.compile(rf"\S+ {_ADDRESS}: AER: [Dd]evice recovery successful")
_FIRMWARE_SEVERITIES = {
    "corrected": Severity.CORRECTED,
    "recoverable": Severity.UNCORRECTED,
    "fatal": Severity.UNCORRECTED,
}


def logged_errors(look: Look, report: dict[str, Any]) -> Iterator[tuple[HardwareError, str, float]]:
    """Each with its line and its time. `report` is kept between looks: the firmware's take several lines."""
    for record in look.log:
        if _may_hold_error(record.text):
            at_s = look.now_s - record.age_s
            for line in record.text.splitlines():
                if error := _parse_error(line, at_s, report):
                    yield error, printable(line[:_EVIDENCE_CHARACTERS]), at_s


def _may_hold_error(text: str) -> bool:
    return "Error" in text or "EDAC" in text or "AER" in text or "mce: " in text


def _parse_error(line: str, uptime_s: float, report: dict[str, Any]) -> HardwareError | None:
    if match := _STATUS.match(line):
        return HardwareError(_status_severity(match, uptime_s), "mce")
    if line.startswith("mce: [Hardware Error]: Machine check events logged"):
        # All that shows where mcelog or rasdaemon takes the details.
        return HardwareError(Severity.CORRECTED, "notice")
    if line.startswith("mce: Uncorrected hardware memory error"):
        return HardwareError(Severity.UNCORRECTED, "notice", in_memory=True)
    if match := _EDAC.match(line):
        severity = Severity.CORRECTED if match[3] == "CE" else Severity.UNCORRECTED
        if severity is Severity.UNCORRECTED and uptime_s < _PROCESSORS_START_S:
            severity = Severity.EARLIER_BOOT
        return HardwareError(severity, f"mc{match[1]}", count=int(match[2]), in_memory=True)
    if match := _AER.match(line):
        if match[2].startswith("Correct"):
            return HardwareError(Severity.CORRECTED, "aer", match[1])
        return HardwareError(
            Severity.UNCORRECTED if "(Fatal)" in match[2] else Severity.CONTAINED, "aer", match[1]
        )
    if match := _AER_RECOVERED.match(line):
        return HardwareError(Severity.RECOVERED, "aer", match[1])
    if match := _FIRMWARE.match(line):
        return _firmware_error(match[2], match[3].strip(), report, of_this_boot=bool(match[1]))
    return None


def _status_severity(match: re.Match[str], uptime_s: float) -> Severity:
    if not int(match["status"], 16) & _UNCORRECTED_BIT:
        return Severity.CONTAINED if "Deferred" in (match["flags"] or "") else Severity.CORRECTED
    if uptime_s < _PROCESSORS_START_S and not match["exception"]:
        return Severity.EARLIER_BOOT
    return Severity.UNCORRECTED


def _firmware_error(
    field: str, value: str, report: dict[str, Any], of_this_boot: bool
) -> HardwareError | None:
    """APEI. A report of this boot has a number in braces; one from the boot error table has none."""
    if field == "event severity":
        report.clear()
        if of_this_boot:
            report["severity"] = value
        elif _FIRMWARE_SEVERITIES.get(value) is Severity.UNCORRECTED:
            return HardwareError(Severity.EARLIER_BOOT, "apei")
        return None
    severity = _FIRMWARE_SEVERITIES.get(report.get("severity", ""))
    if severity is None:
        return None
    address = re.fullmatch(_ADDRESS, value)
    if field == "device_id":
        if not address or not report.pop("pcie", False):
            return None
    elif value.startswith("PCIe"):
        report["pcie"] = True
        return None
    if report["severity"] == "recoverable" and "memory" not in value and "processor" not in value:
        severity = Severity.CONTAINED  # PCIe's non-fatal errors, and vendors' own records
    return HardwareError(severity, "apei", address[1] if address else None, in_memory="memory" in value)
