"""One finding for each device with Xids: on the cause, with what followed it as evidence."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.wording import count, printable
from seatrial_analysis.xid.catalogue import RECOVERY_ACTION, Depth, Origin
from seatrial_analysis.xid.ledger import Tally
from seatrial_analysis.xid.records import OFF_THE_BUS, XidRecord, full_address

SAME_INCIDENT_S = 60.0

_MAX_LISTED = 10


def judge_xids(tallies: Iterable[Tally], subject_of: Callable[[str], str]) -> Remarks:
    """`subject_of` takes a record's address."""
    ordered = sorted(tallies, key=_likeliest_cause_first)
    faults = [t for t in ordered if t.diagnosis.state is State.FAULTY and t.record.code != RECOVERY_ACTION]
    faults = [fault for fault in faults if not any(_echoes(fault, other) for other in faults)]
    devices: dict[str, list[Tally]] = {}
    echoes: dict[str, list[Tally]] = {}
    for tally in ordered:
        if source := next((fault for fault in faults if _echoes(tally, fault)), None):
            echoes.setdefault(source.record.pci, []).append(tally)
        else:
            devices.setdefault(tally.record.pci, []).append(tally)
    remarks = Remarks()
    for pci, own in sorted(devices.items()):
        accusing = [tally for tally in own if tally.state]
        related = [t for t in own if t.state or any(_overlap(t, other) for other in accusing)]
        if accusing:
            remarks.findings.append(_finding(subject_of(pci), related, echoes.get(pci, [])))
        if harmless := [tally for tally in own if tally not in related]:
            remarks.notes.append(_note(subject_of(pci), harmless))
    return remarks


def name_of(record: XidRecord) -> str:
    return f"{'SXid' if record.kind == 'sxid' else 'Xid'} {record.code}"


def _likeliest_cause_first(tally: Tally) -> tuple[bool, bool, bool, bool, int, float]:
    return (
        tally.state is None,
        tally.state is not State.FAULTY,
        bool(tally.recovery),
        tally.diagnosis.state is not State.FAULTY,
        tally.diagnosis.depth,
        tally.first_s,
    )


def _echoes(tally: Tally, fault: Tally) -> bool:
    """A lost card takes its peers' links down, and a call for a reboot is logged for every card."""
    if tally.record.pci == fault.record.pci or abs(tally.first_s - fault.first_s) > SAME_INCIDENT_S:
        return False
    if (tally.state is State.FAULTY and fault.state is not State.FAULTY) or (
        fault.recovery and not tally.recovery
    ):
        return False
    if tally.record.code == RECOVERY_ACTION:
        return tally.diagnosis.action is Action.REBOOT
    return tally.diagnosis.depth is Depth.LINK and fault.record.code == OFF_THE_BUS


def _overlap(one: Tally, other: Tally) -> bool:
    return max(one.first_s, other.first_s) - min(one.last_s, other.last_s) <= SAME_INCIDENT_S


def _finding(subject: str, own: list[Tally], echoes: list[Tally]) -> Finding:
    worst = root = own[0]
    if worst.record.code == RECOVERY_ACTION:
        # It names the remedy. The cause may be milder, as a contained error that calls for a reset is.
        causes = (t for t in own if t.state and t.record.code != RECOVERY_ACTION and _overlap(t, worst))
        root = next(causes, worst)
    record = root.record
    reason = f"{name_of(record)}: {root.diagnosis.meaning}"
    if record.kind == "sxid":
        reason += f" at {record.pci}"
    if root is not worst:
        reason += f"; {worst.diagnosis.meaning}"
    if worst.recovery:
        reason += f"; {worst.recovery} since"
    elif worst.doubted:
        reason += "; nothing shows that it still holds, and a reset may have ended it"
    others = [tally for tally in own if tally is not root]
    others = [t for t in others if t.state or t.record.code != record.code] + echoes
    evidence = [record.text, f"{count(root.count, 'record')} of it, where none is expected"]
    for tally in others[:_MAX_LISTED]:
        where = "" if tally.record.pci == record.pci else f" on {full_address(tally.record.pci)}"
        evidence.append(f"also{where}: {_described(tally)}")
    if len(others) > _MAX_LISTED:
        evidence.append(f"and {len(others) - _MAX_LISTED:,} more")
    assert worst.state
    finding = Finding(
        subject,
        worst.state,
        Kind.XID,
        printable(reason),
        _action(worst, [*own, *echoes]),
        measured=root.count,
        expected=0,
        unit="records",
        evidence=tuple(map(printable, evidence)),
    )
    if record.kind == "sxid":
        return replace(finding, part=f"NVSwitch {record.pci}")
    return replace(finding, pci=full_address(record.pci))


def _action(worst: Tally, related: list[Tally]) -> Action:
    if worst.recovery or worst.doubted:
        return Action.RETEST if worst.diagnosis.state is State.FAULTY else Action.MONITOR
    needs_reboot = any(t.diagnosis.action is Action.REBOOT and t.state is State.FAULTY for t in related)
    return (
        Action.REBOOT if needs_reboot and worst.diagnosis.action is Action.RESET else worst.diagnosis.action
    )


def _note(subject: str, harmless: list[Tally]) -> Note:
    listed = "; ".join(_described(tally) for tally in harmless[:_MAX_LISTED])
    text = f"{full_address(harmless[0].record.pci)} logged {listed}. "
    if any(tally.diagnosis.origin is Origin.APPLICATION for tally in harmless):
        text += "Applications cause these; retest the card only if many different ones do."
    else:
        text += "That alone is no fault."
    return Note(subject, printable(text))


def _described(tally: Tally) -> str:
    process = f", from {tally.record.process}" if tally.record.process else ""
    return f"{name_of(tally.record)}, {tally.diagnosis.meaning} ({count(tally.count, 'record')}{process})"
