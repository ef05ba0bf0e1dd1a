"""What the health checks saw during a run, as part of its verdict. A card can be fast and failing."""

from collections.abc import Iterable
from dataclasses import replace

from seatrial_analysis.findings import Action, Finding, Kind, Note, Remarks, State, node_of
from seatrial_analysis.health import IDLE_CHECK

FROM_HEALTH_CHECKS = "seen by the health checks during the run; it may have cleared since"
# None of these is a defect of what was delivered.
_CIRCUMSTANCES = {Kind.DISK, Kind.HOST_MEMORY, Kind.CLOCK_SKEW, Kind.DRIFT, Kind.DRIVER, Kind.UNCHECKED}
# A run's own measure of these is the better one.
_LEFT_TO_THE_RUN = {Kind.OFFLINE, Kind.WRONG_MODEL}
_OUTAGES = {Kind.MISSING, Kind.DEVICE_ERROR, Kind.DRIVER}


def add_health(remarks: Remarks, seen: Iterable[Finding]) -> None:
    """A card that the run accuses keeps its one finding, and the checks become the evidence."""
    accused = {f.subject: index for index, f in enumerate(remarks.findings) if f.state is not State.UNTESTED}
    failed = {node_of(f.subject) for f in remarks.findings if f.state is State.FAULTY}
    reported = {(f.subject, f.kind) for f in remarks.findings}
    for finding in seen:
        subject, node = finding.subject, node_of(finding.subject)
        if (
            finding.kind in _LEFT_TO_THE_RUN
            or finding.part == IDLE_CHECK
            or (subject, finding.kind) in reported
        ):
            continue
        # Where all that it asks for is a retest, this run is that.
        excused = finding.kind in _CIRCUMSTANCES or finding.action is Action.RETEST
        if finding.state is State.UNTESTED or (excused and finding.state is State.WARNING):
            remarks.notes.append(Note(subject, f"health checks: {finding.reason}"))
        elif subject in accused and subject != node:
            own = remarks.findings[accused[subject]]
            if finding.state is State.FAULTY and own.state is not State.FAULTY:
                evidence = (*finding.evidence, f"in {own.stage or 'the run'}: {own.reason}")
                own = replace(finding, stage=own.stage, evidence=evidence)
            else:
                action = finding.action if finding.state is State.FAULTY else own.action
                own = replace(own, action=action, evidence=(*own.evidence, f"also: {finding.reason}"))
            remarks.findings[accused[subject]] = own
        elif not (finding.kind in _OUTAGES and node in failed):
            remarks.findings.append(replace(finding, evidence=(*finding.evidence, FROM_HEALTH_CHECKS)))
