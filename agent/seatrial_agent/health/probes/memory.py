"""The host's memory: how much is left, how much there is, and its errors."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatrial_agent.health.growth import leading_digit, recent_rise
from seatrial_agent.health.hardware_errors import Severity, logged_errors
from seatrial_agent.health.host_rules import (
    CORRECTED_LIMIT,
    CORRECTED_WINDOW_S,
    EDAC,
    UNCORRECTED_IS_FAULTY_S,
    shortage,
    unchecked,
)
from seatrial_agent.health.pace import Every
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_agent.probes.files import names_in, read_line, read_number
from seatrial_analysis.findings import Action, Finding, Kind, State

_READ_PERIOD_S = 1.8  # every second look. The kernel's log is read at each
_KIB_PER_GIB = 1 << 20
_SHORT_PERCENT = 2.0
# Less than a module; more than a new kernel, or its crash area, takes.
_LOST_KIB, _LOST_SHARE = 6 * _KIB_PER_GIB, 0.01
_LOSS_IS_ACCEPTED_S = 7 * 24 * 3600.0
_FIELDS = {
    name: re.compile(rf"{name}: +(\d+) kB") for name in ("MemTotal", "MemAvailable", "HardwareCorrupted")
}


class HostMemory(Probe):
    name = "host memory"

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self._controllers: list[str] = []
        self._read_pace, self._search_pace = Every(_READ_PERIOD_S), Every(60.0)
        self._total_kib = self._installed_kib = 0
        self._sight = Sight()
        self._report: dict[str, Any] = memory.of_boot.setdefault("report", {})
        # Of uncorrected errors in the kernel's log: the first one's line, and the last one's time.
        self._logged: dict[str, Any] = memory.of_boot.setdefault("logged", {})

    def look(self, look: Look) -> Sight:
        is_due = self._read_pace.due(look.now_s)
        for error, line, at_s in logged_errors(look, self._report):
            if error.in_memory and error.severity is Severity.UNCORRECTED:
                self._logged.setdefault("line", line)
                self._logged["at_s"], is_due = at_s, True
        if is_due:
            self._sight = self._read(look)
        return self._sight

    def _read(self, look: Look) -> Sight:
        sight = Sight()
        text = read_line(f"{look.root}/proc/meminfo")
        if total_kib := _kib(text, "MemTotal"):
            if total_kib != self._total_kib:
                self._total_kib, self._installed_kib = total_kib, _beside_cpus_kib(look.root) or total_kib
            sight.findings += self._exhausted(_kib(text, "MemAvailable"))
            sight.findings += self._shrunk(look.wall_s)
        elif (look.root / "proc/meminfo").exists():
            sight.findings.append(unchecked(self.name, "/proc/meminfo cannot be read"))
        if self._search_pace.due(look.now_s):
            self._controllers = [name for name in names_in(look.root / EDAC) if name.startswith("mc")]
        sight.findings += self._errors(look, _kib(text, "HardwareCorrupted"))
        return sight

    def _errors(self, look: Look, corrupted_kib: int | None) -> Iterator[Finding]:
        """One uncorrected error may show in EDAC, in the log and as a corrupted page. It is told once."""
        uncorrected = []
        for controller in self._controllers:
            folder = f"{look.root}/{EDAC}/{controller}"
            if finding := self._uncorrected(controller, folder, look.now_s):
                uncorrected.append(finding)
            elif finding := self._corrected(controller, folder, look.now_s):
                yield finding
        if self._logged and not uncorrected:
            uncorrected.append(_uncorrectable("uncorrected", 1, look.now_s - self._logged["at_s"], ()))
        corrupted = list(_corrupted(corrupted_kib))
        if not uncorrected:
            yield from corrupted
        lines = [self._logged["line"]] if self._logged else []
        for finding in uncorrected:
            yield replace(finding, evidence=(*finding.evidence, *lines, *(each.reason for each in corrupted)))

    def _exhausted(self, available_kib: int | None) -> Iterator[Finding]:
        if available_kib is None:
            return
        percent = shortage(
            self.memory.of_boot, "short", 100 * available_kib / self._total_kib, _SHORT_PERCENT
        )
        if percent is not None:
            yield Finding(
                THIS_NODE,
                State.WARNING,
                Kind.HOST_MEMORY,
                f"memory is nearly exhausted: what is available fell to {percent:g}%",
                Action.CHECK_NODE,
                measured=percent,
                expected=_SHORT_PERCENT,
                unit="%",
                evidence=(f"MemAvailable, of {self._total_kib / _KIB_PER_GIB:,.0f} GiB",),
                part="available",
            )

    def _shrunk(self, wall_s: float) -> Iterator[Finding]:
        lasting, now_kib = self.memory.lasting, self._installed_kib
        before_kib = lasting.get("installed_kib", now_kib)
        lost = before_kib - now_kib >= max(_LOST_KIB, _LOST_SHARE * before_kib)
        if not lost or wall_s - lasting.setdefault("shrunk_at", wall_s) > _LOSS_IS_ACCEPTED_S:
            lasting["installed_kib"] = now_kib
            lasting.pop("shrunk_at", None)
            return
        now_gib, before_gib = round(now_kib / _KIB_PER_GIB), round(before_kib / _KIB_PER_GIB)
        yield Finding(
            THIS_NODE,
            State.WARNING,
            Kind.HOST_MEMORY,
            f"the node has {now_gib:,} GiB of memory, and had {before_gib:,} before",
            Action.CHECK_NODE,
            measured=now_gib,
            expected=before_gib,
            unit="GiB",
            evidence=("Firmware leaves out a module that fails at boot: see the BMC's event log",),
            part="total",
        )

    def _uncorrected(self, controller: str, folder: str, now_s: float) -> Finding | None:
        # The counter begins at boot. A rise is dated to the reading before it, the earliest that it can be.
        known = self.memory.of_boot.setdefault(f"{controller} ue", {"count": 0, "read_s": 0.0})
        count = read_number(f"{folder}/ue_count")
        if count is not None:
            if count > known["count"]:
                known["rose_s"] = known["read_s"]
            known["count"], known["read_s"] = count, now_s
        if not known["count"]:
            return None
        age_s = now_s - max(known["rose_s"], self._logged.get("at_s", 0.0))
        evidence = _evidence(controller, folder, "ue_count")
        return _uncorrectable(f"{controller} uncorrected", known["count"], age_s, evidence)

    def _corrected(self, controller: str, folder: str, now_s: float) -> Finding | None:
        count = read_number(f"{folder}/ce_count")
        rise = recent_rise(self.memory.of_boot, f"{controller} ce", count, now_s, CORRECTED_WINDOW_S)
        if rise < CORRECTED_LIMIT:
            return None
        return Finding(
            THIS_NODE,
            State.WARNING,
            Kind.HOST_MEMORY,
            f"ECC corrected at least {leading_digit(rise):,} memory errors in an hour",
            Action.MONITOR,
            measured=leading_digit(rise),
            expected=0,
            unit="errors",
            evidence=_evidence(controller, folder, "ce_count"),
            part=f"{controller} corrected",
        )


def _kib(meminfo: str, name: str) -> int | None:
    match = _FIELDS[name].search(meminfo)
    return int(match[1]) if match else None


def _beside_cpus_kib(root: Path) -> int:
    """On Grace, the GPUs' memory joins the total while their driver is loaded, in nodes without CPUs."""
    return sum(
        _kib(read_line(f"{node}/meminfo"), "MemTotal") or 0
        for node in root.glob("sys/devices/system/node/node[0-9]*")
        if read_line(f"{node}/cpulist")
    )


def _uncorrectable(part: str, count: int, age_s: float, evidence: tuple[str, ...]) -> Finding:
    recent = age_s < UNCORRECTED_IS_FAULTY_S
    return Finding(
        THIS_NODE,
        State.FAULTY if recent else State.WARNING,
        Kind.HOST_MEMORY,
        "memory had errors that ECC could not correct" + ("" if recent else ", earlier in this boot"),
        Action.REPLACE,
        measured=leading_digit(count),
        expected=0,
        unit="errors",
        evidence=evidence,
        part=part,
    )


def _corrupted(kib: int | None) -> Iterator[Finding]:
    if kib:
        yield Finding(
            THIS_NODE,
            State.WARNING,
            Kind.HOST_MEMORY,
            f"the kernel has taken {kib:,} KiB of memory out of use after hardware errors",
            Action.MONITOR,
            measured=kib,
            expected=0,
            unit="KiB",
            evidence=("HardwareCorrupted in /proc/meminfo",),
            part="corrupted pages",
        )


def _evidence(controller: str, folder: str, counter: str) -> tuple[str, ...]:
    modules = (f"{folder}/{name}" for name in names_in(folder) if name.startswith(("dimm", "rank")))
    return (
        f"EDAC's {counter} of {controller}",
        *(f"Module {read_line(f'{m}/dimm_label')}" for m in modules if read_number(f"{m}/dimm_{counter}")),
    )
