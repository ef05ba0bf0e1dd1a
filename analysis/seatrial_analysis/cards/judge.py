"""Judges a stage whose units are measured each by itself: cards, or nodes whose cards work together."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.cards.examiners import EXAMINERS
from seatrial_analysis.cards.handicaps import Handicap, link_handicaps
from seatrial_analysis.cards.nccl_errors import without_cause
from seatrial_analysis.cards.slowness import Slowness, judge_slowness
from seatrial_analysis.evidence import Attempt, RunEvidence, StageEvidence, Unit, first_finished
from seatrial_analysis.failures import doubt_common_defects, failure_findings, state_of, telemetry_remarks
from seatrial_analysis.findings import (
    Finding,
    Kind,
    Note,
    Remarks,
    node_of,
)
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.results import GroupResult, UnitResult


@dataclass(frozen=True, slots=True)
class GroupsJudgement:
    remarks: Remarks
    groups: tuple[GroupResult, ...]
    unconfirmed_nodes: tuple[str, ...]
    any_failed: bool
    cut_short: bool  # by the run's stop


def judge_groups(
    stage: StageEvidence, evidence: RunEvidence, handicaps: dict[str, Handicap]
) -> GroupsJudgement:
    """Adds what it finds to `handicaps`, which are by node."""
    remarks = Remarks()
    failures = [(unit, unit.attempts[-1]) for unit in stage.refused]
    units_by_node = Counter(unit.node for unit in stage.refused)
    unconfirmed: set[str] = set()
    earlier = dict(handicaps)
    groups = []
    for group in stage.groups:
        units_by_node.update(unit.node for unit in group.units)
        measured, failed = _sort_out(group.units)
        failures += failed
        slowness = judge_slowness(stage, group, measured, evidence.rule, earlier, evidence.nodes)
        examination = Examination(
            stage,
            group,
            evidence.nodes,
            measured,
            slowness.comparison,
            slowness.remarks,
            slowness.unconfirmed_nodes,
        )
        for examine in EXAMINERS.get(stage.workload, ()):
            examine(examination)
        accused = {finding.subject for finding in slowness.remarks.findings}
        telemetry = telemetry_remarks([unit for unit, _ in measured], accused, evidence.nodes, stage.name)
        findings = slowness.remarks.findings + telemetry.findings
        remarks.findings += findings
        remarks.notes += slowness.remarks.notes + telemetry.notes
        unconfirmed |= slowness.unconfirmed_nodes
        for node, handicap in (*slowness.handicaps, *link_handicaps(findings)):
            handicaps[node] = handicap.joined(handicaps.get(node, handicap))
        groups.append(_group_result(examination, failed, slowness, findings))
    remarks.notes += _whole_node_notes(remarks.findings, units_by_node, stage.name)

    reported = [each for each in failures if not (evidence.stopped and each[1].ending is Ending.STOPPED)]
    remarks.findings += failure_findings(reported, units_by_node, stage.name)
    cut_short = len(reported) < len(failures)
    return GroupsJudgement(remarks, tuple(groups), tuple(sorted(unconfirmed)), bool(failures), cut_short)


def _sort_out(units: Sequence[Unit]) -> tuple[list[tuple[Unit, Attempt]], list[tuple[Unit, Attempt]]]:
    """Those that were measured and those that were not, each with the attempt that counts."""
    measured, failed = [], []
    for unit in units:
        # A failure of the hardware counts, however well the unit did at another time.
        broken = [each for each in (*unit.attempts, *unit.retests) if each.ending in HARDWARE_ENDINGS]
        if not broken and (finished := first_finished(unit.attempts)):
            measured.append((unit, finished))
        else:
            failed.append((unit, broken[0] if broken else unit.attempts[-1]))
    # One exception on every unit, with none that worked, is the software's.
    alike = len({_exception_of(attempt) for _, attempt in failed}) == 1 and len(failed) > 1 and not measured
    if alike and all(attempt.raised and attempt.ending is Ending.CRASHED for _, attempt in failed):
        failed = [(unit, replace(attempt, ending=Ending.SETUP)) for unit, attempt in failed]
    return measured, doubt_common_defects(failed, len(units))


def _exception_of(attempt: Attempt) -> str:
    """Where a node's workers differ, if only in NCCL's cause, its message begins with a card's label."""
    label, _, rest = attempt.message.partition(": ")
    return without_cause(rest if label in dict(attempt.outcomes) else attempt.message)


def _group_result(
    examination: Examination,
    failed: Sequence[tuple[Unit, Attempt]],
    slowness: Slowness,
    findings: Sequence[Finding],
) -> GroupResult:
    group, measured = examination.group, examination.measured
    # Where the unit is the node, a finding on one of its cards is its own.
    states = {subject: f.state for f in findings for subject in (f.subject, node_of(f.subject))}
    units = []
    for (unit, attempt), median in zip(measured, slowness.medians, strict=True):
        subject = unit.subject
        retest = _median(first_finished(unit.retests)) if subject in states else None
        figures, state = examination.figures.get(subject, {}), states.get(subject)
        units.append(
            UnitResult(subject, median, len(attempt.values), state, retest, *_identity(unit), figures)
        )
    units += [
        UnitResult(unit.subject, _median(a), len(a.values), state_of(a), None, *_identity(unit))
        for unit, a in failed
    ]
    comparison = slowness.comparison
    middle = comparison.baseline
    if middle is None and measured:
        middle = float(np.median(slowness.medians))
    return GroupResult(
        group.title,
        group.hardware,
        len(measured),
        middle,
        comparison.low,
        comparison.high,
        group.floor,
        tuple(sorted(units, key=lambda unit: unit.subject)),
        tuple(examination.facts),
        tuple(examination.sweep),
        tuple(examination.links),
    )


def _identity(unit: Unit) -> tuple[str | None, str | None]:
    device = unit.device
    return (device.uuid, device.serial) if device and device.kind is DeviceKind.GPU else (None, None)


def _median(attempt: Attempt | None) -> float | None:
    median = float(np.median(attempt.values)) if attempt and len(attempt.values) else math.nan
    return median if math.isfinite(median) else None


def _whole_node_notes(findings: Sequence[Finding], units_by_node: dict[str, int], stage: str) -> list[Note]:
    slow = Counter(node_of(finding.subject) for finding in findings if finding.kind is Kind.SLOW)
    advice = "look for a cause that they share, such as cooling, power or settings"
    return [
        Note(node, f"all {number} of its devices are slow: {advice}", stage)
        for node, number in slow.items()
        if number == units_by_node[node] > 1
    ]
