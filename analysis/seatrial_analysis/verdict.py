"""From a run's evidence to its verdict. Each cause is reported once, at its own level."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seatrial_analysis.cards.explanations import Limit, limit_of
from seatrial_analysis.cards.handicaps import Handicap
from seatrial_analysis.cards.judge import judge_groups
from seatrial_analysis.delivery import judge_delivery
from seatrial_analysis.evidence import RunEvidence, StageEvidence
from seatrial_analysis.findings import (
    FLEET,
    Action,
    Finding,
    Kind,
    Note,
    Remarks,
    State,
    Verdict,
    node_of,
    tally,
    verdict_of,
    worst_first,
)
from seatrial_analysis.health.during_run import add_health, regraded
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.links.judge import judge_links
from seatrial_analysis.models.judge import judge_jobs
from seatrial_analysis.repeats import fold_notes, fold_repeats
from seatrial_analysis.results import Judgement, StageResult
from seatrial_analysis.retests.follow_ups import follow_up
from seatrial_analysis.stats.outliers import MIN_PEERS
from seatrial_analysis.storage.failures import RuledOut
from seatrial_analysis.storage.judge import judge_storage
from seatrial_analysis.wording import count, listed

_SLOW_KINDS = (Kind.SLOW, Kind.STRAGGLER, Kind.DECAY)


def judge_run(evidence: RunEvidence) -> Judgement:
    remarks = judge_delivery(evidence.nodes.values())
    delivered = not remarks.findings
    remarks.notes += evidence.notes
    handicaps: dict[str, Handicap] = {}
    ruled_out: list[RuledOut] = []
    results = []
    cut_short = []
    begun = [stage for stage in evidence.stages if stage.begun]
    for stage in evidence.stages:
        if stage.begun:
            whole = delivered and not (evidence.in_progress and stage is begun[-1])
            result, stage_remarks, stopped = _judge_stage(
                stage, evidence, handicaps, ruled_out, remarks.findings, whole
            )
            results.append(result)
            _merge(remarks, stage_remarks)
        if evidence.stopped and (not stage.begun or stopped):
            cut_short.append(stage.name)
    remarks.findings = [*fold_repeats(remarks.findings), *_declared_and_passed_over(evidence)]
    # Only at the end: a card with a finding still takes every test, since that is how it is looked into.
    if not evidence.in_progress:
        results = regraded(results, add_health(remarks, evidence.health))
    if cut_short:
        reason = f"the run was stopped before it finished {listed(cut_short)}"
        remarks.findings.append(Finding(FLEET, State.UNTESTED, Kind.STOPPED, reason, Action.RETEST))
    verdict = verdict_of(remarks.findings)
    passed = sum(result.verdict is Verdict.PASS for result in results)
    if verdict is Verdict.PASS and (evidence.in_progress or not 0 < passed == len(evidence.stages)):
        verdict = Verdict.INCOMPLETE
    judgement = Judgement(
        verdict,
        _summary(evidence, remarks.findings, results),
        evidence.rule,
        worst_first(remarks.findings),
        fold_notes(remarks.notes),
        tuple(results),
    )
    return follow_up(evidence, judgement)


def _judge_stage(
    stage: StageEvidence,
    evidence: RunEvidence,
    handicaps: dict[str, Handicap],
    ruled_out: list[RuledOut],
    found_before: Sequence[Finding],
    whole: bool,
) -> tuple[StageResult, Remarks, bool]:
    """Also says whether the run's stop cut it short. Adds what it finds to `handicaps` and `ruled_out`.

    Only a `whole` stage can pass: one that has ended, with nothing amiss in the inventory.
    """
    units = judge_groups(stage, evidence, handicaps)
    remarks = Remarks(units.remarks.findings, [*stage.left_out, *stage.notes, *units.remarks.notes])
    if stage.unselected_nodes:
        text = f"{stage.name} left out {fold(stage.unselected_nodes)}, as the plan asks for fewer nodes"
        remarks.notes.append(Note(FLEET, text, stage.name))
    result = StageResult(
        stage.name, stage.scope, stage.unit, Verdict.PASS, units.groups, units.unconfirmed_nodes
    )
    measured_any, stopped = any(group.peers for group in units.groups), units.cut_short
    if stage.jobs:
        jobs = judge_jobs(
            stage.jobs,
            stage.name,
            evidence.nodes,
            rule=evidence.rule,
            known_slow=_slow_to_compute(found_before, evidence),
            run_stopped=evidence.stopped,
        )
        remarks.findings += jobs.remarks.findings
        remarks.notes += jobs.remarks.notes
        result = replace(result, models=jobs.models, unconfirmed_tasks=jobs.unconfirmed_tasks)
        measured_any = any(len(job.seconds) for model in stage.jobs.models for job in model.jobs)
        stopped = evidence.stopped and jobs.cut_short
    if stage.links:
        links = judge_links(stage.links, stage.name, evidence.nodes, found_before, evidence.stopped)
        remarks.findings += links.remarks.findings
        remarks.notes += links.remarks.notes
        result = replace(result, groups=tuple(links.groups), next_round=tuple(links.next_round))
        measured_any = any(group.peers for group in links.groups) and not links.next_round
        stopped = evidence.stopped and links.cut_short
    if stage.storage:
        storage = judge_storage(stage.storage, stage.name, evidence.rule, evidence.stopped, ruled_out)
        ruled_out += storage.ruled_out
        remarks.findings += storage.remarks.findings
        remarks.notes += storage.remarks.notes
        result = replace(result, storage=tuple(storage.results), next_trials=tuple(storage.trials))
        result = replace(result, groups=tuple(storage.groups))
        measured_any, stopped = storage.measured, evidence.stopped and storage.cut_short
    verdict, measured_any = verdict_of(remarks.findings), measured_any or stage.needless
    gaps = units.any_failed or stopped or stage.left_out or not measured_any
    if verdict is Verdict.PASS and (gaps or not whole):
        verdict = Verdict.INCOMPLETE
    return replace(result, verdict=verdict), remarks, stopped


def _slow_to_compute(findings: Sequence[Finding], evidence: RunEvidence) -> set[str]:
    """A poor link does not excuse a straggler."""
    stages = {
        each.name for each in evidence.stages if limit_of(each.workload) in (Limit.COMPUTE, Limit.MEMORY)
    }
    return {each.subject for each in findings if each.kind in _SLOW_KINDS and each.stage in stages}


def _passed_over(evidence: RunEvidence) -> set[str]:
    """The nodes that every stage left out, since the plan asks for fewer."""
    stages = [{*stage.unselected_nodes, *stage.idle_nodes} for stage in evidence.stages if stage.begun]
    return set.intersection(*stages) if stages and not evidence.in_progress else set()


def _declared_and_passed_over(evidence: RunEvidence) -> Iterator[Finding]:
    """A sample does not accept a delivery."""
    declared = {name for name, node in evidence.nodes.items() if node.declared_by}
    if names := sorted(declared & _passed_over(evidence)):
        reason = f"{fold(names)} belongs to the declared delivery, but the plan left it out of every stage"
        yield Finding(FLEET, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST)


def _merge(remarks: Remarks, later: Remarks) -> None:
    """A node that stays offline, or a card that stays busy, is one finding, not one a stage."""
    untested: dict[tuple[str, Kind], set[str]] = defaultdict(set)
    for finding in remarks.findings:
        if finding.state is State.UNTESTED:
            untested[node_of(finding.subject), finding.kind].add(finding.subject)
    erring = {finding.subject for finding in remarks.findings if finding.kind is Kind.DEVICE_ERROR}
    for finding in later.findings:
        node = node_of(finding.subject)
        known = untested.get((node, finding.kind)) if finding.state is State.UNTESTED else None
        if known and node != FLEET and (finding.subject == node or known & {node, finding.subject}):
            text = f"is untested in {finding.stage} too: {finding.reason}"
            remarks.notes.append(Note(finding.subject, text, finding.stage))
        elif (finding.state, finding.kind) == (
            State.WARNING,
            Kind.DEVICE_ERROR,
        ) and finding.subject in erring:
            remarks.notes.append(Note(finding.subject, f"again had {finding.reason}", finding.stage))
        else:
            remarks.findings.append(finding)
    remarks.notes += later.notes


def _summary(evidence: RunEvidence, findings: Sequence[Finding], results: Sequence[StageResult]) -> str:
    inventories = [node.inventory for node in evidence.nodes.values() if node.inventory]
    kinds = Counter(device.kind for inventory in inventories for device in inventory.devices)
    nouns = {DeviceKind.GPU: "GPU", DeviceKind.CPU: "CPU device"}
    devices = " and ".join(count(kinds[kind], noun) for kind, noun in nouns.items() if kinds[kind])
    simulated = " (simulated)" if evidence.simulated or any(each.simulated for each in inventories) else ""
    nodes = count(len(evidence.nodes), "node")
    sentences = [f"{tally(findings)}: {devices or 'no devices'} on {nodes}{simulated}, rule {evidence.rule}."]
    if evidence.in_progress:
        sentences.append("The run has not ended.")
    if never := _passed_over(evidence):
        sentences.append(f"The plan left {count(len(never), 'node')} out of every stage.")
    # A storage stage's floor is for its total, and its facts say when clients are too few.
    compared = [result for result in results if not result.storage]
    few = [(r.name, group) for r in compared for group in r.groups if 0 < group.peers < MIN_PEERS]
    if few:
        names = listed(name for name, _ in few)
        sentences.append(f"With under three peers in {names}, floors alone decide.")
        if bare := listed(name for name, group in few if group.floor is None):
            where = "" if bare == names else f" in {bare}"
            sentences.append(f"No floor is set{where}, so only a failure would show.")
    return " ".join(sentences)
