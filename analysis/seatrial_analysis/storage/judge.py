"""Judges a storage stage, and says which trials are left. However they fail, they come to an end."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from seatrial_analysis.findings import Action, Finding, Kind, Remarks, State, node_of
from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import GroupResult, UnitResult
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage.checkpoints import judge_checkpoints
from seatrial_analysis.storage.evidence import (
    CHECKPOINT,
    READ,
    TRAIN,
    StorageEvidence,
    StorageSetup,
    Target,
    TargetJudgement,
    Tried,
)
from seatrial_analysis.storage.failures import History, RuledOut
from seatrial_analysis.storage.feeding.judge import judge_feeding
from seatrial_analysis.storage.mounts import Mounts
from seatrial_analysis.storage.reads import judge_reads
from seatrial_analysis.storage.results import StorageResult, StorageTrial
from seatrial_analysis.wording import count

SPARE_TRIALS = 128  # for each target, beyond twice the trials planned at first

_JUDGES: dict[str, Callable[[StorageSetup, Target, Sequence[Tried], str, Rule], TargetJudgement]] = {
    READ: judge_reads,
    CHECKPOINT: judge_checkpoints,
    TRAIN: judge_feeding,
}


@dataclass(slots=True)
class StorageJudgement:
    remarks: Remarks = field(default_factory=Remarks)
    results: list[StorageResult] = field(default_factory=list)
    groups: list[GroupResult] = field(default_factory=list)
    trials: list[StorageTrial] = field(default_factory=list)  # next first
    measured: bool = False  # every target was, and no trial is left
    cut_short: bool = False  # if the run were to stop now
    ruled_out: list[RuledOut] = field(default_factory=list)  # for the stages that follow


def trials_at_first(setup: StorageSetup) -> list[StorageTrial]:
    """All that the stage runs if nothing is found, in order."""
    return judge_storage(StorageEvidence(setup), "", Rule.ROBUST).trials


def judge_storage(
    evidence: StorageEvidence,
    stage: str,
    rule: Rule,
    run_stopped: bool = False,
    earlier: Sequence[RuledOut] = (),
) -> StorageJudgement:
    judgement = StorageJudgement()
    if not evidence.setup.ranks_by_node:
        return judgement
    case = _Case(evidence, stage, rule, run_stopped)
    for history in case.histories.values():
        history.leave_out(earlier)
    judged = case.judge_targets()
    for history in case.histories.values():
        remarks = history.remarks(case.sound(history))
        judgement.remarks.findings += remarks.findings
        judgement.remarks.notes += remarks.notes
        judgement.ruled_out += history.ruled_out()
        judgement.cut_short |= any(each.cause is Ending.STOPPED for each in history.dropped.values())
    judgement.remarks.findings = _once(judgement.remarks.findings)
    states = {node_of(each.subject): each.state for each in judgement.remarks.findings}
    for target, each in zip(evidence.setup.targets, judged, strict=True):
        dropped = evidence.setup.ranks_by_node.keys() - case.sound(*case.needed_by(target))
        lost = {node: states.get(node, State.UNTESTED) for node in dropped}
        took_part = {node for tried in case.histories[target.name].whole for node in tried.trial.nodes}
        judgement.results.append(replace(each.result, measured_nodes=fold(took_part - dropped)))
        judgement.groups += [_with_lost(group, lost) for group in each.groups]
        judgement.remarks.findings += [
            case.allow_for(finding, len(lost)) for finding in each.remarks.findings
        ]
        judgement.remarks.notes += each.remarks.notes
    judgement.remarks.findings = _once(judgement.remarks.findings)
    judgement.trials = case.trials_left(judged)
    judgement.cut_short |= bool(judgement.trials)
    whole = [case.histories[target.name].whole for target in evidence.setup.targets]
    left_out = any(history.left_out for history in case.histories.values())
    judgement.measured = bool(whole) and all(whole) and not (judgement.cut_short or left_out)
    return judgement


class _Case:
    def __init__(self, evidence: StorageEvidence, stage: str, rule: Rule, run_stopped: bool) -> None:
        self._setup, self._stage, self._rule = evidence.setup, stage, rule
        setup = evidence.setup
        targets = [*setup.targets, *([setup.reference] if setup.reference else [])]
        self.histories = {
            each.name: History(setup, each, stage, run_stopped, Mounts(each, evidence.tried, stage))
            for each in targets
        }
        self._whole: list[Tried] = []  # of all targets, in the order in which they ran
        for tried in evidence.tried:
            if history := self.histories.get(tried.trial.target):
                known = len(history.whole)
                history.add(tried, last=tried is evidence.tried[-1])
                self._whole += history.whole[known:]
        dropped = (each for history in self.histories.values() for each in history.dropped.values())
        self._gone = {each.node for each in dropped if each.of_the_node}
        self._ran = len(evidence.tried)

    def sound(self, *histories: History) -> list[str]:
        out = self._gone.union(
            *(each.dropped.keys() | each.strays.keys() | each.left_out for each in histories)
        )
        return [node for node in self._setup.ranks_by_node if node not in out]

    def needed_by(self, target: Target) -> list[History]:
        """Its own history, and its reference's unless that has failed, or works on under half the nodes."""
        own, reference = self.histories[target.name], self._setup.reference
        if reference is None or reference.name == target.name:
            return [own]
        other = self.histories[reference.name]
        # With no node left, what the reference measured before still stands.
        lost = other.failure or 2 * len(self.sound(own, other)) < max(not other.whole, len(self.sound(own)))
        return [own] if lost else [own, other]

    def judge_targets(self) -> list[TargetJudgement]:
        judged = [self._judge(target) for target in self._setup.targets]
        failed = [name for name, each in self.histories.items() if each.failure]
        spare = SPARE_TRIALS * len(self._setup.targets)
        capped = self._ran >= spare and self._ran >= spare + 2 * len(trials_at_first(self._setup))
        for name, history in self.histories.items():
            wanted = {node for trial in _planned(judged, name) for node in trial.nodes}
            history.settle(self.sound(history), wanted)
            if wanted and capped:
                history.give_up(f"the stage had no answer after {count(self._ran, 'trial')}")
        if failed != [name for name, each in self.histories.items() if each.failure]:
            return [self._judge(target) for target in self._setup.targets]
        return judged

    def trials_left(self, judged: Sequence[TargetJudgement]) -> list[StorageTrial]:
        trials: list[StorageTrial] = []
        for each in judged:
            # A reference's trials serve every target. One target may ask for the same trial several times.
            shared = set(trials)
            trials += [trial for trial in each.trials if trial not in shared]
        for name, history in self.histories.items():
            if question := history.question(self.sound(history), _planned(judged, name)):
                return [question, *trials]
        return trials

    def allow_for(self, finding: Finding, lost_nodes: int) -> Finding:
        """The plan's minimum is for all nodes: a target is not blamed for what the dropped ones would add."""
        nodes = len(self._setup.ranks_by_node)
        if finding.kind is not Kind.BELOW_FLOOR or not (lost_nodes and finding.measured and finding.expected):
            return finding
        if finding.measured * nodes < finding.expected * (nodes - lost_nodes):
            return finding
        reason = f"{finding.reason}, which the {count(lost_nodes, 'node')} that dropped out may explain"
        return replace(finding, state=State.UNTESTED, kind=Kind.NO_DATA, reason=reason, action=Action.RETEST)

    def _judge(self, target: Target) -> TargetJudgement:
        setup, histories = self._setup, self.needed_by(target)
        sound = self.sound(*histories)
        # With no node left, it still says what was measured before.
        ranks_by_node = {node: setup.ranks_by_node[node] for node in sound} or setup.ranks_by_node
        reference = setup.reference if len(histories) > 1 else None
        names = {each.target.name for each in histories}
        tried = [each for each in self._whole if each.trial.target in names]
        setup = replace(setup, ranks_by_node=ranks_by_node, reference=reference)
        judged = _JUDGES[setup.workload](setup, target, tried, self._stage, self._rule)
        if (lost := self._setup.reference) and reference is None and judged.result.feeding:
            why = f"The reference, {lost.name} at {lost.location}, failed: linear scaling takes its place."
            judged.result = replace(judged.result, facts=(*judged.result.facts, why))
        if histories[0].failure or not sound:
            judged.trials = []
        return judged


def _planned(judged: Iterable[TargetJudgement], target: str) -> list[StorageTrial]:
    return [trial for each in judged for trial in each.trials if trial.target == target]


def _once(findings: Iterable[Finding]) -> list[Finding]:
    """What befell a node, or a reference, can come up with each target."""
    first: dict[tuple[object, ...], Finding] = {}
    for each in findings:
        of_a_node = each.part is None and ":" not in each.subject
        first.setdefault((each.subject, each.state, each.kind, each.part, of_a_node or each.reason), each)
    return list(first.values())


def _with_lost(group: GroupResult, lost: dict[str, State]) -> GroupResult:
    if not lost:
        return group
    units = {node: UnitResult(node, None, 0, state) for node, state in lost.items()}
    for unit in group.units:
        node = node_of(unit.subject)
        units[unit.subject] = replace(unit, state=unit.state or lost[node]) if node in lost else unit
    return replace(group, units=tuple(units[subject] for subject in sorted(units)))
