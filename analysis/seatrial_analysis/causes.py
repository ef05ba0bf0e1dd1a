"""From what a node's checks have seen to its findings: each with its subject, and each cause once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from seatrial_analysis.delivery import about
from seatrial_analysis.findings import Finding, Kind, Note, State
from seatrial_analysis.inventory import Device

# A card that drops out shows in all of these. The first says the most.
_DROPOUT = (Kind.XID, Kind.MISSING, Kind.DEVICE_ERROR, Kind.RECOVERY)
_GONE = (Kind.MISSING, Kind.DEVICE_ERROR)
_STATES = list(State)

Key = tuple[str, str, str, str]


def with_subjects(node: str, findings: Iterable[Finding], cards: Sequence[Device]) -> list[Finding]:
    """An agent knows its cards by UUID or address, not by label. Of two at one address, the later counts."""
    by_uuid, by_pci = {card.uuid: card for card in cards}, {card.pci: card for card in cards if card.pci}
    named = []
    for finding in findings:
        card = by_uuid.get(finding.uuid) if finding.uuid else by_pci.get(finding.pci or "")
        if card and not finding.subject:
            named.append(about(replace(finding, subject=f"{node}/{card.label}"), card))
        else:
            named.append(replace(finding, subject=_subject(node, finding.subject), serial=None))
    return named


def notes_of(node: str, notes: Iterable[Note]) -> list[Note]:
    return [replace(note, subject=_subject(node, note.subject)) for note in notes]


def key_of(finding: Finding) -> Key:
    """What makes a finding the same one, while its state and its words change."""
    card = finding.uuid or finding.pci or ""
    if _is_dropout(finding):
        return finding.subject, card, "dropout", ""
    return finding.subject, card, finding.kind, finding.part or ""


def one_for_each_cause(findings: Iterable[Finding]) -> list[Finding]:
    """Of one node. Those that follow from another become its evidence."""
    alike: dict[Key, list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[key_of(finding)].append(finding)
    lost = next((key for key, each in alike.items() if any(map(_is_gone, each))), None)
    if lost:
        # Its neighbours' links end at it.
        for key in [key for key in alike if key[2] == Kind.NVLINK]:
            alike[lost] += alike.pop(key)
    return [_merged(each) for each in alike.values()]


def hides(cause: Finding, finding: Finding) -> bool:
    """Whether, for as long as the one holds, nobody can tell that the other has ended."""
    of_gpus = finding.uuid is not None or finding.kind in (Kind.FABRIC, Kind.MISSING)
    if cause.kind is Kind.DRIVER:
        return of_gpus
    return _is_dropout(cause) and finding.uuid is not None and finding.uuid == cause.uuid


def _subject(node: str, part: str) -> str:
    return f"{node}/{part}" if part else node


def _is_dropout(finding: Finding) -> bool:
    if finding.kind is Kind.XID and finding.state is not State.FAULTY:
        return False
    return (
        finding.kind in _DROPOUT
        and bool(finding.uuid or finding.pci)
        and (finding.kind is not Kind.XID or finding.uuid is not None)
    )


def _is_gone(finding: Finding) -> bool:
    return finding.kind in _GONE and finding.state is State.FAULTY


def _merged(findings: list[Finding]) -> Finding:
    def rank(finding: Finding) -> tuple[bool, int, int]:
        place = _DROPOUT.index(finding.kind) if finding.kind in _DROPOUT else len(_DROPOUT)
        return finding.kind is Kind.NVLINK, _STATES.index(finding.state), place

    first, *others = sorted(findings, key=rank)
    also = [
        f"also: {each.reason}" if each.subject == first.subject else f"also {each.subject}: {each.reason}"
        for each in others
    ]
    return replace(first, evidence=(*first.evidence, *also)) if also else first
