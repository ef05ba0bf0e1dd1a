"""Findings for units that were not measured: their task failed, or could not run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, Unit
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending

_MEANINGS = {
    Ending.CRASHED: (Kind.CRASH, Action.RETEST),
    Ending.HUNG: (Kind.HANG, Action.RESET),
    Ending.DEVICE_ERROR: (Kind.DEVICE_ERROR, Action.RESET),
    Ending.SETUP: (Kind.SETUP, Action.FIX_CONFIGURATION),
    Ending.UNSUPPORTED: (Kind.UNSUPPORTED, Action.FIX_CONFIGURATION),
    Ending.BUSY: (Kind.BUSY, Action.RETEST),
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


def _finding(subject: str, attempt: Attempt, stage: str) -> Finding:
    kind, action = _MEANINGS[attempt.ending]
    reason = attempt.message or "it reported no usable result"
    evidence = [text for _, conditions in attempt.conditions for text, _ in conditions.symptoms()]
    if attempt.task is not None and attempt.ending not in (Ending.STOPPED, Ending.OFFLINE):
        evidence.append(f"expected it to finish; see task {attempt.task}")
    return Finding(subject, state_of(attempt), kind, reason, action, stage, evidence=tuple(evidence))
