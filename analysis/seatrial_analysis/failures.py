"""Findings that speed has no part in: a task failed or could not run, or a card logged errors."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, NodeRecord, Unit
from seatrial_analysis.findings import FLEET, Action, Cause, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.readings import IN_TRANSIT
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
# So many cards do not break alike by chance.
_MANY_CARDS = 3
_MAY_BE_THE_HOST = (
    "the host's memory, a riser or a PCIe switch would do the same: "
    "move the card to another node, and replace it if the error follows it"
)


def state_of(attempt: Attempt) -> State:
    return State.FAULTY if attempt.ending in HARDWARE_ENDINGS else State.UNTESTED


def doubt_common_defects(failed: Sequence[tuple[Unit, Attempt]], units: int) -> list[tuple[Unit, Attempt]]:
    """Of one group with so many `units`. A defect on most of them, on several nodes, accuses none."""
    doubted = {
        kind
        for kind, number in Counter(attempt.defect for _, attempt in failed if attempt.defect).items()
        if units >= _MANY_CARDS
        and 2 * number > units
        and len({unit.node for unit, attempt in failed if attempt.defect is kind}) > 1
    }
    return [(u, replace(a, ending=Ending.SETUP) if a.defect in doubted else a) for u, a in failed]


def failure_findings(
    failures: Sequence[tuple[Unit, Attempt]], units_by_node: dict[str, int], stage: str
) -> Iterator[Finding]:
    """One finding a unit, or one for a node whose cards were all kept from the test by one cause."""
    by_cause: dict[tuple[str, Ending, str], list[tuple[Unit, Attempt]]] = defaultdict(list)
    doubted: dict[Kind, list[tuple[Unit, Attempt]]] = defaultdict(list)
    for unit, attempt in failures:
        if attempt.defect and attempt.ending is Ending.SETUP:
            doubted[attempt.defect].append((unit, attempt))
        else:
            by_cause[unit.node, attempt.ending, attempt.message].append((unit, attempt))
    yield from (_common_defect(kind, alike, stage) for kind, alike in doubted.items())
    defects = Counter((unit.node, attempt.defect) for unit, attempt in failures if attempt.defect)
    for (node, ending, _), alike in by_cause.items():
        if ending in _NODE_WIDE and len(alike) == units_by_node[node]:
            yield _finding(node, alike[0][1], stage)
            continue
        for unit, attempt in alike:
            finding = about(_finding(unit.subject, attempt, stage), unit.device)
            if attempt.defect and unit.device is None:
                finding = _not_a_card(finding, "every rank sees a wrong sum, whichever card or link made it")
            elif attempt.defect and any(IN_TRANSIT in each.details for _, each in attempt.outcomes):
                finding = _not_a_card(finding, _MAY_BE_THE_HOST)
            elif attempt.defect and defects[node, attempt.defect] == units_by_node[node] >= _MANY_CARDS:
                finding = _not_a_card(finding, "all of the node's cards did so: suspect what they share")
            yield finding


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
                cause=Cause.MEMORY_ERRORS,
            )
            inventory = nodes[unit.node].inventory
            cards = [device for device in (inventory.devices if inventory else ()) if device.label == label]
            remarks.findings.append(about(finding, cards[0] if cards else None))
    return remarks


def _finding(subject: str, attempt: Attempt, stage: str) -> Finding:
    kind, action = MEANINGS[attempt.ending]
    if attempt.defect:
        kind, action = attempt.defect, Action.REPLACE
    reason = attempt.message or "it reported no usable result"
    evidence = [text for _, conditions in attempt.conditions for text, _ in conditions.symptoms()]
    if attempt.task is not None and attempt.ending not in (Ending.STOPPED, Ending.OFFLINE):
        expected = "right results" if attempt.defect else "it to finish"
        evidence.append(f"expected {expected}; see task {attempt.task}")
    return Finding(subject, state_of(attempt), kind, reason, action, stage, evidence=tuple(evidence))


def _not_a_card(finding: Finding, why: str) -> Finding:
    return replace(finding, action=Action.CHECK_NODE, evidence=(*finding.evidence, why))


def _common_defect(kind: Kind, alike: Sequence[tuple[Unit, Attempt]], stage: str) -> Finding:
    unit, attempt = alike[0]
    what = "memory errors" if kind is Kind.MEMORY else "wrong results"
    reason = (
        f"most {'devices' if unit.device else 'nodes'} of one kind ({len(alike):,}) reported {what}, "
        "so suspect the software or the test before the hardware"
    )
    evidence = (
        f"on {fold({each.node for each, _ in alike})}",
        f"such as {unit.subject}: {attempt.message}",
        "try another driver or build of torch; if they still fail, suspect the batch",
    )
    figures = len(alike), 0, "devices" if unit.device else "nodes"
    return Finding(FLEET, State.WARNING, kind, reason, Action.FIX_CONFIGURATION, stage, *figures, evidence)
