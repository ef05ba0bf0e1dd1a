"""What the health checks saw during a run, as part of its verdict. A card can be fast and failing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from seatrial_analysis.findings import Action, Cause, Finding, Kind, Note, Remarks, State, gravity, node_of
from seatrial_analysis.health.records import IDLE_CHECK
from seatrial_analysis.results import GroupResult, StageResult

FROM_HEALTH_CHECKS = "seen by the health checks during the run; it may have cleared since"
# None of these is a defect of what was delivered.
_CIRCUMSTANCES = {Kind.DISK, Kind.HOST_MEMORY, Kind.CLOCK_SKEW, Kind.DRIFT, Kind.DRIVER, Kind.UNCHECKED}
# A run's own measure of these is the better one.
_LEFT_TO_THE_RUN = {Kind.OFFLINE, Kind.WRONG_MODEL}
_OUTAGES = {Kind.MISSING, Kind.DEVICE_ERROR, Kind.DRIVER}
# What the health checks call each cause of a run's findings.
_CAUSES = {
    Kind.THERMAL: Cause.HEAT,
    Kind.POWER_BRAKE: Cause.POWER_LIMIT,
    Kind.SLOWDOWN: Cause.LOW_CLOCKS,
    Kind.PCIE: Cause.PCIE,
    Kind.ECC: Cause.MEMORY_ERRORS,
}


def add_health(remarks: Remarks, seen: Iterable[Finding]) -> list[Finding]:
    """A card that the run accuses keeps its one finding, and the checks become the evidence.

    Gives the run's warnings that the checks made faulty.
    """
    warnings = {index: own for index, own in enumerate(remarks.findings) if own.state is State.WARNING}
    accused: dict[str, list[int]] = defaultdict(list)
    for index, own in enumerate(remarks.findings):
        if own.state is not State.UNTESTED:
            accused[own.subject].append(index)
    failed = {node_of(f.subject) for f in remarks.findings if f.state is State.FAULTY}
    reported = {(f.subject, f.kind) for f in remarks.findings if f.kind not in _CAUSES}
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
            index = max(accused[subject], key=lambda each: _closeness(remarks.findings[each], finding))
            remarks.findings[index] = _joined(remarks.findings[index], finding)
        elif not (finding.kind in _OUTAGES and node in failed):
            remarks.findings.append(replace(finding, evidence=(*finding.evidence, FROM_HEALTH_CHECKS)))
    return [own for index, own in warnings.items() if remarks.findings[index].state is State.FAULTY]


def regraded(stages: Sequence[StageResult], graver: Collection[Finding]) -> list[StageResult]:
    """So that tables and charts show a card in the state of its finding."""

    def of_group(group: GroupResult, subjects: set[str]) -> GroupResult:
        units = (
            replace(u, state=State.FAULTY) if u.state is State.WARNING and u.subject in subjects else u
            for u in group.units
        )
        return replace(group, units=tuple(units))

    def of_stage(stage: StageResult) -> StageResult:
        # Where the unit is the node, a finding on one of its cards is its own.
        nodes = {node_of(each.subject) for each in graver if each.stage == stage.name}
        subjects = nodes | {each.subject for each in graver}
        return replace(stage, groups=tuple(of_group(group, subjects) for group in stage.groups))

    return [of_stage(stage) if graver else stage for stage in stages]


def _closeness(own: Finding, seen: Finding) -> tuple[bool, tuple[int, int]]:
    return own.cause is not None and own.cause is _CAUSES.get(seen.kind), gravity(own.state, own.action)


def _joined(own: Finding, seen: Finding) -> Finding:
    if seen.state is State.FAULTY and own.state is not State.FAULTY:
        if own.cause is not None and own.cause is _CAUSES.get(seen.kind):
            # The same fault, and the run has measured what it costs.
            evidence = (*own.evidence, f"also: {seen.reason}", *seen.evidence)
            graver = replace(own, state=seen.state, kind=seen.kind, part=seen.part)
            return replace(graver, action=seen.action, evidence=evidence)
        evidence = (*seen.evidence, f"in {own.stage or 'the run'}: {own.reason}", *own.evidence)
        cause = _CAUSES.get(seen.kind) if own.cause is Cause.UNEXPLAINED else own.cause
        return replace(seen, stage=own.stage, evidence=evidence, cause=cause)
    # No reset mends a card that gave wrong results.
    overruled = seen.state is State.FAULTY and own.action is not Action.REPLACE
    action = seen.action if overruled else own.action
    return replace(own, action=action, evidence=(*own.evidence, f"also: {seen.reason}"))
