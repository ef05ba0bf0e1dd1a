"""All the probes of one node, as one look. The agent and `seatrial check` both use it."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from seatrial_agent.hardware import Hardware
from seatrial_agent.health.log_source import LogRecord, LogSource
from seatrial_agent.health.memory_file import MemoryFile
from seatrial_agent.health.probe import Look, Probe
from seatrial_agent.health.probes.driver import STALL_S
from seatrial_agent.health.turns import Turns
from seatrial_agent.probes.files import read_boot_id
from seatrial_analysis.findings import Finding, Note
from seatrial_analysis.health.records import MAX_REMARKS, LogEvent, NodeHealth, Port
from seatrial_analysis.inventory import Inventory
from seatrial_analysis.telemetry import Frame, Traffic
from seatrial_analysis.wording import printable

_LOG = "position in the kernel log"
_MAX_TEXT_CHARS = 400
_MAX_EVIDENCE_LINES = 8


@dataclass(frozen=True, slots=True)
class Outlook:
    health: NodeHealth  # the same object for as long as nothing changes
    events: Sequence[LogEvent]
    traffic: Sequence[Traffic]


class Checkup:
    def __init__(
        self,
        hardware: Hardware,
        probes: Iterable[type[Probe]],
        kernel_log: LogSource,
        root: Path | None,
        memory_path: Path | None,
    ) -> None:
        """With no `root`, the node is simulated."""
        self.root = root
        self.memory = MemoryFile(memory_path, read_boot_id(root) if root else "")
        self.log_is_caught_up = True
        self._hardware, self._kernel_log = hardware, kernel_log
        self._turns = [
            Turns(kind(self.memory.of(kind.name)), self.memory.of(f"said by {kind.name}")) for kind in probes
        ]
        self._seen: object = None
        self._health = NodeHealth()

    def look(self, inventory: Inventory, frames: Sequence[Frame], notes: Sequence[Note] = ()) -> Outlook:
        records: Sequence[LogRecord] = ()
        log_error = None
        try:
            records = self._kernel_log.read(self.memory.of(_LOG).of_boot)
        except OSError as error:
            log_error = error.strerror or str(error)
        self.log_is_caught_up = not records
        driver = self._hardware.driver_state()
        answers = not driver.problem and driver.waiting_s < STALL_S
        look = Look(
            time.monotonic(),
            time.time(),
            self.root or Path(),
            inventory,
            frames if answers else (),
            self._hardware.vitals() if answers else {},
            records,
            log_error,
            driver,
        )
        for turns in self._turns:
            turns.offer(look)
        return self._gather(look.now_s, given=notes)

    def settle(self, patience_s: float) -> Outlook:
        """Waits for the probes that block. Those that take longer are unchecked."""
        deadline_s = time.monotonic() + patience_s
        for turns in self._turns:
            turns.wait(max(0.0, deadline_s - time.monotonic()))
        return self._gather(time.monotonic(), patience_s)

    def remember(self) -> None:
        for turns in self._turns:
            turns.note_findings()
        self.memory.save(in_use={turns.probe.name for turns in self._turns if turns.busy})

    def close(self) -> None:
        self._kernel_log.close()
        for turns in self._turns:
            turns.close()

    def _gather(self, now_s: float, patience_s: float | None = None, given: Sequence[Note] = ()) -> Outlook:
        findings: list[Finding] = []
        notes = list(given)
        ports: list[Port] = []
        events: list[LogEvent] = []
        traffic: list[Traffic] = []
        # First: a thread may finish at any moment.
        ports_unread = any(turns.probe.lists_ports and not turns.has_looked for turns in self._turns)
        for turns in self._turns:
            sight = turns.sight(now_s, patience_s or turns.probe.patience_s)
            findings += sight.findings
            notes += sight.notes
            ports += sight.ports
            events += sight.events
            traffic += sight.traffic
        if (findings, notes, ports, ports_unread) != self._seen:
            self._seen = findings, notes, ports, ports_unread
            worst = sorted(findings, key=lambda finding: finding.state.rank)
            self._health = NodeHealth(
                tuple(map(_tidy, worst[:MAX_REMARKS])),
                tuple(Note(_short(note.subject), _short(note.text)) for note in notes[:MAX_REMARKS]),
                tuple(ports[:MAX_REMARKS]),
                ports_unread,
            )
        return Outlook(
            self._health,
            [replace(event, text=_short(event.text)) for event in events],
            [each for each in traffic if each.name.isprintable()],
        )


def _short(text: str) -> str:
    """A file's name may be no Unicode at all, which no message could carry."""
    return printable(text)[:_MAX_TEXT_CHARS]


def _tidy(finding: Finding) -> Finding:
    return replace(
        finding,
        subject=_short(finding.subject),
        reason=_short(finding.reason),
        evidence=tuple(map(_short, finding.evidence[:_MAX_EVIDENCE_LINES])),
        part=finding.part and _short(finding.part),
    )
