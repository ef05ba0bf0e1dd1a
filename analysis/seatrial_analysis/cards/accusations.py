"""What the examiners of single cards share."""

from dataclasses import replace

from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, Unit, first_finished
from seatrial_analysis.failures import telemetry_remarks
from seatrial_analysis.findings import Finding, State
from seatrial_analysis.outcomes import Outcome


def outcome_of(attempt: Attempt) -> Outcome | None:
    return attempt.outcomes[0][1] if attempt.outcomes else None


def retest_of(unit: Unit) -> Attempt | None:
    return first_finished(unit.retests)


def accuse(examination: Examination, unit: Unit, finding: Finding) -> None:
    """Adds the finding, with the card's identity and the stage."""
    findings, stage = examination.remarks.findings, examination.stage.name
    # Telemetry is read later only for cards with no finding, and lost data must not go unsaid.
    lost_data = telemetry_remarks([unit], (), examination.nodes, stage).findings
    if lost_data and not any(each.subject == unit.subject for each in findings):
        findings += lost_data
    # Of a card's findings, the last gives it its state in the results.
    place = 0 if finding.state is State.UNTESTED else len(findings)
    findings.insert(place, about(replace(finding, stage=stage), unit.device))
