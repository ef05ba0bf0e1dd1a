"""From what a node's checks have seen to its findings: each with its subject, and each cause once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from seatrial_analysis.delivery import about
from seatrial_analysis.findings import Action, Finding, Kind, Note, State, gravity, node_of
from seatrial_analysis.inventory import Device

# A card that drops out, or whose memory fails, shows in many of these. The first says the most.
_OF_ONE_FAILURE = (
    Kind.XID,
    Kind.MISSING,
    Kind.ROW_REMAP,
    Kind.RETIRED_PAGES,
    Kind.ECC,
    Kind.DEVICE_ERROR,
    Kind.RECOVERY,
)
_FAILURE = "failure"
_GONE = (Kind.MISSING, Kind.DEVICE_ERROR)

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
    if finding.kind in _OF_ONE_FAILURE and card:
        return finding.subject, card, _FAILURE, ""
    return finding.subject, card, finding.kind, finding.part or ""


def one_for_each_cause(findings: Sequence[Finding]) -> list[Finding]:
    """Of one node. Those that follow from another become its evidence."""
    lost = next((each for each in findings if _is_gone(each) and each.pci), None)
    reboots = [each for each in findings if _asks_for_reboot(each)]
    # The driver asks that of every card, whichever is the cause.
    failing = (
        f for f in findings if key_of(f)[2] == _FAILURE and f.state is State.FAULTY and f not in reboots
    )
    culprit = lost or next(failing, None)
    own: dict[Key, list[Finding]] = defaultdict(list)
    if not culprit and len({each.subject for each in reboots}) > 1:
        culprit = replace(reboots[0], subject=node_of(reboots[0].subject), uuid=None, serial=None, pci=None)
        own[key_of(culprit)].append(culprit)
    echoes: dict[Key, list[Finding]] = defaultdict(list)
    for finding in findings:
        if lost and _follows_a_loss(finding):
            echoes[key_of(lost)].append(finding)
        elif culprit and finding in reboots and finding.subject != culprit.subject:
            echoes[key_of(culprit)].append(finding)
        else:
            own[key_of(finding)].append(finding)
    return [_merged(each, echoes[key]) for key, each in own.items()]


def hides(cause: Finding, finding: Finding) -> bool:
    """Whether, for as long as the one holds, nobody can tell that the other has ended."""
    if cause.kind is Kind.DRIVER:
        return finding.uuid is not None or finding.kind in (Kind.FABRIC, Kind.MISSING, Kind.RECOVERY)
    same_card = finding.uuid is not None and finding.uuid == cause.uuid
    return _is_gone(cause) and (same_card or _follows_a_loss(finding))


def _subject(node: str, part: str) -> str:
    return f"{node}/{part}" if part else node


def _is_gone(finding: Finding) -> bool:
    return finding.kind in _GONE and finding.state is State.FAULTY


def _asks_for_reboot(finding: Finding) -> bool:
    return finding.kind is Kind.RECOVERY and finding.action is Action.REBOOT


def _follows_a_loss(finding: Finding) -> bool:
    """Its neighbours' links end at a lost card, and the port above it logs an error."""
    return finding.kind is Kind.NVLINK or (
        finding.kind is Kind.MACHINE_CHECK and finding.action is Action.RESEAT
    )


def _merged(findings: list[Finding], echoes: list[Finding]) -> Finding:
    def rank(finding: Finding) -> tuple[tuple[int, int], int]:
        place = _OF_ONE_FAILURE.index(finding.kind) if finding.kind in _OF_ONE_FAILURE else 0
        return gravity(finding.state, finding.action), -place

    first, *others = sorted(findings, key=rank, reverse=True)
    also = [f"also: {each.reason}" for each in others] + [
        f"also {each.subject}: {each.reason}" for each in echoes
    ]
    return replace(first, evidence=(*first.evidence, *also)) if also else first
