"""Judges kernel logs that were saved. No card can be asked, so only the log itself can show a recovery."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.wording import count
from seatrial_analysis.xid.causes import judge_xids
from seatrial_analysis.xid.kernel_lines import BOOT_BANNER
from seatrial_analysis.xid.ledger import Ledger
from seatrial_analysis.xid.records import DriverLoad, DriverMessages, Identity, XidRecord, slot_of

MAX_LISTED_REPEATS = 1000


@dataclass(frozen=True, slots=True)
class SavedMessage:
    text: str
    path: str
    line: int
    time: str | None = None  # as written
    at_s: float = 0.0
    times: int = 1


@dataclass(slots=True)
class SavedLog:
    """One node's messages that matter here, oldest first."""

    name: str  # of the host, or else of the file
    is_named: bool  # whether subjects begin with the name
    messages: list[SavedMessage] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class SavedEvent:
    kind: str
    code: int
    pci: str
    origin: str
    meaning: str
    implied: bool
    host: str | None
    time: str | None
    path: str
    line: int
    text: str


def judge_saved_logs(logs: Iterable[SavedLog]) -> tuple[list[SavedEvent], Remarks]:
    events: list[SavedEvent] = []
    remarks = Remarks()
    for log in logs:
        events += _judge(log, remarks)
    return events, remarks


def _judge(log: SavedLog, remarks: Remarks) -> Sequence[SavedEvent]:
    parser, ledger = DriverMessages(), Ledger()
    host = log.name if log.is_named else None
    events: list[SavedEvent] = []
    implied: dict[str, SavedEvent] = {}
    cards: dict[str, Identity] = {}
    garbled: list[str] = []
    unlisted = 0
    for saved in log.messages:
        if saved.text.startswith(BOOT_BANNER):
            ledger.rebooted()
            implied.clear()
        for message in parser.parse(saved.text):
            if isinstance(message, DriverLoad):
                ledger.driver_loaded()
            elif isinstance(message, Identity):
                cards[message.pci] = message
            elif not isinstance(message, XidRecord):
                garbled.append(f"{saved.path}, line {saved.line}: {message.text}")
            elif tally := ledger.add(message, saved.at_s, saved.times):
                event = SavedEvent(
                    kind=message.kind,
                    code=message.code,
                    pci=message.pci,
                    origin=tally.diagnosis.origin,
                    meaning=tally.diagnosis.meaning,
                    implied=message.implied,
                    host=host,
                    time=saved.time,
                    path=saved.path,
                    line=saved.line,
                    text=message.text,
                )
                if tally.key in implied:
                    events.remove(implied.pop(tally.key))  # its Xid has come after all
                times = 1 if message.implied else saved.times
                if message.implied:
                    implied[tally.key] = event
                events += [event] * min(times, MAX_LISTED_REPEATS)
                unlisted += max(times - MAX_LISTED_REPEATS, 0)

    judged = judge_xids(ledger.tallies.values(), lambda pci: f"{host}/{pci}" if host else pci)
    for finding in judged.findings:
        card = cards.get(slot_of(finding.pci)) if finding.pci else None
        remarks.findings.append(replace(finding, uuid=card.uuid, serial=card.serial) if card else finding)
    remarks.notes += judged.notes
    if garbled:
        reason = f"{count(len(garbled), 'error')} of the NVIDIA driver could not be understood"
        remarks.findings.append(
            Finding(
                log.name,
                State.UNTESTED,
                Kind.UNCHECKED,
                reason,
                Action.CHECK_NODE,
                evidence=tuple(garbled[:3]),
            )
        )
    if unlisted:
        remarks.notes.append(Note(log.name, f"{count(unlisted, 'repeat')} counted, but not listed as events"))
    return events
