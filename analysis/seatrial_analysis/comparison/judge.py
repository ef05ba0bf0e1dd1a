"""Judges a run against an earlier one: what got slower, what is newly found, and what was changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.comparison.figure_changes import FigureChange, Side, compare_stage
from seatrial_analysis.comparison.records import RunRecord, StageSetup
from seatrial_analysis.comparison.setup_changes import SetupChange, setup_changes
from seatrial_analysis.delivery import about
from seatrial_analysis.findings import (
    FLEET,
    STORAGE,
    Action,
    Finding,
    Kind,
    Note,
    State,
    Verdict,
    is_of_many,
    node_of,
    verdict_of,
    worst_first,
)
from seatrial_analysis.hostlists import fold
from seatrial_analysis.retests.coverage import measured_subjects
from seatrial_analysis.wording import count, figure

REGRESSION, IMPROVEMENT = "regression", "improvement"
_MOST_EVIDENCE = 8
StagePair = tuple[StageSetup | None, StageSetup | None]


@dataclass(frozen=True, slots=True)
class RunComparison:
    verdict: Verdict
    summary: str
    findings: tuple[Finding, ...]  # regressions, what could not be compared, and the new findings
    notes: tuple[Note, ...]
    fleet: tuple[FigureChange, ...]  # every figure that was compared
    units: tuple[FigureChange, ...]  # those that moved on their own, the worst first
    new_findings: tuple[Finding, ...]
    gone_findings: tuple[Finding, ...]  # whose subjects the later run measured
    configuration: tuple[SetupChange, ...]


def compare_runs(before: RunRecord, after: RunRecord) -> RunComparison:
    pairs = _pair_stages(before.stages, after.stages)
    fleet: list[FigureChange] = []
    units: list[FigureChange] = []
    gaps: list[Finding] = []
    notes: list[Note] = []
    compared = 0
    was_accused, is_accused = (
        {node_of(f.subject) for f in each.judgement.findings if f.state is not State.UNTESTED}
        for each in (before, after)
    )
    old_results, new_results = ({s.name: s for s in each.judgement.stages} for each in (before, after))
    if before.run.simulated != after.run.simulated:
        which = "earlier" if before.run.simulated else "later"
        gaps.append(
            not_compared(
                f"the {which} run is simulated and the other is real, so no figure is compared", None
            )
        )
    for old, new in pairs if not gaps else ():
        if old is None or old.name not in old_results:
            continue
        result = old_results[old.name]
        if new and new.name in new_results:
            changes = compare_stage(
                Side(old, result, was_accused), Side(new, new_results[new.name], is_accused)
            )
            fleet += changes.fleet
            units += changes.units
            compared += changes.compared_units
            gaps += [not_compared(each, new.name) for each in changes.unlike]
            if changes.held_back:
                text = f"not compared in {new.name}: in one of the runs, every partner had a finding"
                notes.append(Note(fold(changes.held_back), text, new.name))
        elif result.groups or result.models or result.storage:
            gaps.append(not_compared(f"the later run has no result of {old.name}", old.name))
    if after.judgement.retest_of is not None and fleet:  # which is meant to be only a part
        notes, gaps = [*(Note(FLEET, each.reason, each.stage) for each in gaps), *notes], []
    if not (fleet or gaps):
        gaps.append(not_compared("the two runs have no results in common", None))
    names = {old.name: new.name for old, new in pairs if old and new}
    fresh, gone, unsettled = _sort_findings(before, after, names)
    units.sort(key=lambda each: each.change)
    configuration = setup_changes(before, after, pairs)
    findings = [*fresh, *_regressions(fleet, units, fresh, after, bool(configuration)), *gaps]
    return RunComparison(
        verdict_of(findings),
        _summary(before, after, [*fleet, *units], compared, fresh, gone, configuration),
        worst_first(findings),
        (*notes, *unsettled),
        tuple(fleet),
        tuple(units),
        tuple(fresh),
        tuple(gone),
        tuple(configuration),
    )


def not_compared(reason: str, stage: str | None = None) -> Finding:
    return Finding(FLEET, State.UNTESTED, Kind.NO_DATA, f"not compared: {reason}", Action.RETEST, stage)


def _pair_stages(before: Sequence[StageSetup], after: Sequence[StageSetup]) -> list[StagePair]:
    """Of one workload: by name, or else by settings, since plans name one test differently."""
    left, partners = list(after), {}
    for is_match in (
        lambda old, new: old.name == new.name,
        lambda old, new: any(a.settings == b.settings for a in old.groups for b in new.groups),
        lambda old, new: True,
    ):
        for old in (each for each in before if each.name not in partners):
            if new := next((n for n in left if n.workload == old.workload and is_match(old, n)), None):
                partners[old.name] = new
                left.remove(new)
    return [*((old, partners.get(old.name)) for old in before), *((None, new) for new in left)]


def _sort_findings(
    before: RunRecord, after: RunRecord, stage_names: dict[str, str]
) -> tuple[list[Finding], list[Finding], list[Note]]:
    """The new ones, those that are gone, and notes on the earlier run's others."""

    def key(finding: Finding, stage: str | None) -> tuple[object, ...]:
        return finding.uuid or finding.subject, finding.kind, finding.part, finding.state, stage

    old = {
        key(each, stage_names.get(each.stage or "", each.stage)): each for each in before.judgement.findings
    }
    new = {key(each, each.stage): each for each in after.judgement.findings}
    inventories = {node.name: node.inventory for node in after.nodes}
    measured = {stage.name: measured_subjects(stage, inventories) for stage in after.judgement.stages}
    places = {d.uuid: f"{name}/{d.label}" for name, each in inventories.items() if each for d in each.devices}
    found = {each.subject for each in new.values()}
    gone, notes = [], []
    for identity, finding in old.items():
        subject = places.get(finding.uuid or "", finding.subject)
        stages = [stage_names.get(finding.stage, "")] if finding.stage else list(measured)
        tested = [measured.get(each, set()) for each in stages]
        of_many = is_of_many(subject)
        whole = any(tested) and {node.name for node in before.nodes} <= inventories.keys()
        is_card = finding.uuid or subject in places.values()
        if identity in new:
            notes.append(
                Note(subject, f"is {finding.state} in both runs: {new[identity].reason}", finding.stage)
            )
        elif subject in found and not of_many:
            continue  # its new finding speaks for it
        elif whole if of_many else any((subject if is_card else node_of(subject)) in each for each in tested):
            gone.append(finding)
        else:
            text = f"was {finding.state} ({finding.reason}), and the later run did not test that"
            notes.append(Note(subject, text, finding.stage))
    return [each for each in after.judgement.findings if key(each, each.stage) not in old], gone, notes


def _regressions(
    fleet: Sequence[FigureChange],
    units: Sequence[FigureChange],
    fresh: Sequence[Finding],
    after: RunRecord,
    reconfigured: bool,
) -> Iterator[Finding]:
    """One for each subject. A slow card also slows its node and its jobs, and is the one that is named."""
    slower: dict[str, list[FigureChange]] = defaultdict(list)
    for each in sorted((*fleet, *units), key=lambda each: each.change):
        if each.direction == REGRESSION:
            slower[each.subject].append(each)
    accused = {each.subject for each in fresh if each.state is not State.UNTESTED} - {FLEET}
    with_slow_cards = {node_of(each) for each in (*accused, *slower) if "/" in each}
    cards = {d.uuid: d for node in after.nodes if node.inventory for d in node.inventory.devices}
    jobs = {stage.name for stage in after.judgement.stages if stage.models}
    if accused or slower.keys() - {FLEET}:
        slower[FLEET] = slower[FLEET] if any(each.stage not in jobs for each in slower[FLEET]) else []
    for subject, changes in slower.items():
        if not changes or subject in accused or subject in with_slow_cards:
            continue
        worst, *others = changes
        evidence = [f"changes of up to {worst.noise:.1%} count as noise"]
        evidence += [f"also {_describe(each)}" for each in others[:_MOST_EVIDENCE]]
        if len(others) > _MOST_EVIDENCE:
            evidence.append(f"and {len(others) - _MOST_EVIDENCE:,} more figures")
        action = Action.FIX_CONFIGURATION if subject == FLEET and reconfigured else Action.RETEST
        finding = Finding(subject, State.WARNING, Kind.REGRESSION, _describe(worst), action, worst.stage)
        finding = replace(finding, measured=worst.after, expected=worst.before, unit=worst.unit)
        yield about(replace(finding, evidence=tuple(evidence)), cards.get(worst.uuid or ""))


def _describe(change: FigureChange) -> str:
    figures = f"{figure(change.after)} {change.unit} against {figure(change.before)}"
    return f"{-change.change:.1%} slower than before in {change.stage}: {change.title}, {figures}"


def _summary(
    before: RunRecord,
    after: RunRecord,
    changes: Sequence[FigureChange],
    units: int,
    fresh: Sequence[Finding],
    gone: Sequence[Finding],
    configuration: Sequence[SetupChange],
) -> str:
    worse, better = (sum(each.direction == way for each in changes) for way in (REGRESSION, IMPROVEMENT))
    figures = f"{count(worse, 'figure')} fell and {better:,} rose beyond the noise"
    fleet = sum(each.subject == FLEET or each.subject.startswith(STORAGE) for each in changes)
    return (
        f"{figures}, of {fleet:,} of the fleet and {units:,} of single units; "
        f"{count(len(fresh), 'new finding')}, {len(gone):,} gone; "
        f"{count(len(configuration), 'change')} of configuration."
        + " Simulated figures say nothing of real hardware."
        * (before.run.simulated or after.run.simulated)
    )
