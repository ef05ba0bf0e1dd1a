"""Findings that speed has no part in: a task failed or could not run, or a card logged errors."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, NodeRecord, Unit
from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.wording import count

MEANINGS = {
    Ending.CRASHED: (Kind.CRASH, Action.RETEST),
    Ending.HUNG: (Kind.HANG, Action.RESET),
    Ending.DEVICE_ERROR: (Kind.DEVICE_ERROR, Action.RESET),
    Ending.SETUP: (Kind.SETUP, Action.FIX_CONFIGURATION),
    Ending.UNSUPPORTED: (Kind.UNSUPPORTED, Action.FIX_CONFIGURATION),
    Ending.BUSY: (Kind.BUSY, Action.RETEST),
    Ending.UNREACHABLE: (Kind.UNREACHABLE, Action.CHECK_NETWORK),
    Ending.PEER_FAILED: (Kind.INTERRUPTED, Action.RETEST),
    Ending.INTERRUPTED: (Kind.INTERRUPTED, Action.RETEST),
    Ending.OFFLINE: (Kind.OFFLINE, Action.CHECK_NODE),
    Ending.STOPPED: (Kind.STOPPED, Action.RETEST),
    Ending.FINISHED: (Kind.NO_DATA, Action.RETEST),
}
# These befall a node, not a card.
_NODE_WIDE = {Ending.SETUP, Ending.INTERRUPTED, Ending.OFFLINE, Ending.STOPPED}


def state_of(attempt: Attempt) -> State:
    return State.FAULTY if attempt.ending in HARDWARE_ENDINGS else State.UNTESTED


def failure_findings(
    failures: Sequence[tuple[Unit, Attempt]], units_by_node: dict[str, int], stage: str
) -> Iterator[Finding]:
    """One finding a unit, or one for a node whose cards were all kept from the test by one cause."""
    by_cause: dict[tuple[str, Ending, str], list[tuple[Unit, Attempt]]] = defaultdict(list)
    for unit, attempt in failures:
        by_cause[unit.node, attempt.ending, attempt.message].append((unit, attempt))
    for (node, ending, _), alike in by_cause.items():
        if ending in _NODE_WIDE and len(alike) == units_by_node[node]:
            yield _finding(node, alike[0][1], stage)
        else:
            yield from (about(_finding(unit.subject, attempt, stage), unit.device) for unit, attempt in alike)


def telemetry_remarks(
    units: Sequence[Unit], accused: Collection[str], nodes: Mapping[str, NodeRecord], stage: str
) -> Remarks:
    """For units that kept their speed. Lost data is a warning all the same; other symptoms are notes."""
    remarks = Remarks()
    for unit in units:
        if unit.subject in accused:
            continue
        errors: dict[str, int] = defaultdict(int)
        symptoms: dict[str, list[str]] = {}
        for attempt in (*unit.attempts, *unit.retests):
            for label, conditions in attempt.conditions:
                errors[label] += conditions.new_ecc_uncorrected
                if found := conditions.symptoms():
                    symptoms.setdefault(label, [text for text, _ in found])
        for label, texts in symptoms.items():
            subject = f"{unit.node}/{label}"
            if not errors[label]:
                remarks.notes.append(Note(subject, f"had {', and '.join(texts)}", stage))
                continue
            finding = Finding(
                subject,
                State.WARNING,
                Kind.DEVICE_ERROR,
                f"{count(errors[label], 'new uncorrected ECC error')} during the test",
                Action.RESET,
                stage,
                measured=errors[label],
                expected=0,
                unit="errors",
                evidence=tuple(texts),
            )
            inventory = nodes[unit.node].inventory
            cards = [device for device in (inventory.devices if inventory else ()) if device.label == label]
            remarks.findings.append(about(finding, cards[0] if cards else None))
    return remarks


def _finding(subject: str, attempt: Attempt, stage: str) -> Finding:
    kind, action = MEANINGS[attempt.ending]
    if attempt.defect:
        # Every rank sees a wrong sum, so that does not say which card, or which link, made it.
        kind, action = attempt.defect, Action.CHECK_NODE if len(attempt.outcomes) > 1 else Action.REPLACE
    reason = attempt.message or "it reported no usable result"
    evidence = [text for _, conditions in attempt.conditions for text, _ in conditions.symptoms()]
    if attempt.task is not None and attempt.ending not in (Ending.STOPPED, Ending.OFFLINE):
        expected = "right results" if attempt.defect else "it to finish"
        evidence.append(f"expected {expected}; see task {attempt.task}")
    return Finding(subject, state_of(attempt), kind, reason, action, stage, evidence=tuple(evidence))
