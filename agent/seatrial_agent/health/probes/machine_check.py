"""Errors of processors and PCIe, and those of memory that the memory check leaves, from the kernel's log."""

from typing import Any

from seatrial_agent.health.growth import leading_digit
from seatrial_agent.health.hardware_errors import HardwareError, Severity, logged_errors
from seatrial_agent.health.host_rules import (
    CORRECTED_LIMIT,
    CORRECTED_WINDOW_S,
    EDAC,
    UNCORRECTED_IS_FAULTY_S,
    hidden_slots,
    note_of_hidden_gpu,
)
from seatrial_agent.health.probe import THIS_NODE, Look, Memory, Probe, Sight
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.xid.records import slot_of

_DAY_S = 24 * 3600.0
_KEPT_S = {
    Severity.CORRECTED: CORRECTED_WINDOW_S,
    Severity.CONTAINED: _DAY_S,
    Severity.RECOVERED: _DAY_S,
    Severity.EARLIER_BOOT: _DAY_S,
    Severity.UNCORRECTED: float("inf"),
}
_CORRECTED_PCIE_LIMIT = 100  # a healthy link has a few
_RECOVERY_S = 60.0
_STEP_S = 60.0
_SAME_ERROR_S = 2.0  # processor, firmware and kernel each log it


class MachineCheck(Probe):
    name = "machine checks"

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        # By severity and place: the first message, the time of the last, and recent counts by reporter.
        self._series: dict[str, dict[str, Any]] = memory.of_boot.setdefault("series", {})
        self._report: dict[str, Any] = memory.of_boot.setdefault("report", {})
        # By severity, the time of the last error that was left to the memory check.
        self._in_memory_s: dict[str, float] = memory.of_boot.setdefault("in memory", {})
        self._hidden_slots: set[str] = set()

    def look(self, look: Look) -> Sight:
        self._hidden_slots = hidden_slots(look.inventory, self._hidden_slots)
        for error, line, at_s in logged_errors(look, self._report):
            if error.severity is Severity.RECOVERED:
                self._recover(at_s)
            elif not self._leave_to_memory_check(error, at_s, look):
                self._add(error, line, at_s)
        for key, series in list(self._series.items()):
            if look.now_s - series["last_s"] > _KEPT_S[series["severity"]]:
                del self._series[key]
        sight = Sight()
        for series in self._series.values():
            if not (finding := _finding(series, look.now_s)):
                continue
            if series["pci"] and slot_of(series["pci"]) in self._hidden_slots:
                sight.notes.append(note_of_hidden_gpu(series["pci"], finding.reason))
            else:
                sight.findings.append(finding)
        return sight

    def _leave_to_memory_check(self, error: HardwareError, at_s: float, look: Look) -> bool:
        """It reports what EDAC counts, with the module's name, and every uncorrected error in memory."""
        if error.pci:
            return False
        counted_by_edac = (look.root / EDAC / error.reporter / "ce_count").exists()
        if error.severity is Severity.CORRECTED:
            return counted_by_edac
        if counted_by_edac or (error.in_memory and error.severity is Severity.UNCORRECTED):
            self._in_memory_s[error.severity] = at_s
            series = self._series.get(_key(error))
            if series and at_s - series["first_s"] <= _SAME_ERROR_S:
                del self._series[_key(error)]
        return at_s - self._in_memory_s.get(error.severity, float("-inf")) <= _SAME_ERROR_S

    def _add(self, error: HardwareError, line: str, at_s: float) -> None:
        key = _key(error)
        series = self._series.get(key)
        if series is None or at_s - series["last_s"] > _KEPT_S[error.severity]:
            series = self._series[key] = {
                "severity": error.severity.value,
                "pci": error.pci,
                "text": line,
                "first_s": at_s,
                "counts": {},
            }
        series["last_s"] = at_s
        steps = series["counts"].setdefault(error.reporter, [])
        if not steps or (error.severity is Severity.CORRECTED and at_s - steps[-1][0] > _STEP_S):
            steps[:] = [step for step in steps if at_s - step[0] <= CORRECTED_WINDOW_S] + [[at_s, 0]]
        steps[-1][1] += error.count

    def _recover(self, at_s: float) -> None:
        """The kernel says so of the bridge, not of the device, so it is tied to the error by time."""
        fatal = [
            (series["last_s"], key)
            for key, series in self._series.items()
            if series["pci"] and series["severity"] == Severity.UNCORRECTED
            if at_s - series["first_s"] <= _RECOVERY_S
        ]
        if fatal:
            series = self._series.pop(max(fatal)[1]) | {"severity": Severity.RECOVERED.value}
            self._series[f"{Severity.RECOVERED} {series['pci']}"] = series


def _key(error: HardwareError) -> str:
    return f"{error.severity} {error.pci}"


def _finding(series: dict[str, Any], now_s: float) -> Finding | None:
    severity, pci = Severity(series["severity"]), series["pci"]
    since_s = now_s - CORRECTED_WINDOW_S if severity is Severity.CORRECTED else float("-inf")
    count = max(sum(n for at_s, n in steps if at_s >= since_s) for steps in series["counts"].values())
    place = f"the PCIe device at {pci}" if pci else "the processors or memory"
    state, action = State.WARNING, Action.RESEAT if pci else Action.CHECK_NODE
    if severity is Severity.CORRECTED:
        if count < (_CORRECTED_PCIE_LIMIT if pci else CORRECTED_LIMIT):
            return None
        action = Action.MONITOR
        reason = f"{place} had at least {leading_digit(count):,} corrected errors in an hour"
    elif severity is Severity.CONTAINED:
        action, reason = Action.MONITOR, f"{place if pci else 'the host'} had a non-fatal hardware error"
    elif severity is Severity.EARLIER_BOOT:
        reason = "the host kept a record of an uncorrected hardware error from before this boot"
    else:
        reason = f"{place} had {'a fatal error' if pci else 'an uncorrected error'}"
        if severity is Severity.RECOVERED:
            reason += ", and a reset of the link recovered it"
        elif now_s - series["last_s"] < UNCORRECTED_IS_FAULTY_S:
            state = State.FAULTY
        else:
            reason += ", earlier in this boot"
    return Finding(
        THIS_NODE,
        state,
        Kind.MACHINE_CHECK,
        reason,
        action,
        measured=leading_digit(count),
        expected=0,
        unit="errors",
        evidence=(series["text"],),
        part=f"{pci} {severity}" if pci else severity.value,
    )
