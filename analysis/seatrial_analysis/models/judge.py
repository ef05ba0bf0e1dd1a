"""Judges a model stage: its stragglers, its scaling and its transport."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from seatrial_analysis.cards.explanations import Explanation, Shortfall, explain
from seatrial_analysis.cards.norms import Norms, Reading, norms_of
from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, NodeRecord, Unit
from seatrial_analysis.failures import telemetry_remarks
from seatrial_analysis.findings import FLEET, Action, Cause, Finding, Kind, Note, Remarks, State
from seatrial_analysis.models.evidence import Job, JobsEvidence, ModelRuns, Rank
from seatrial_analysis.models.failures import judge_failed_jobs, name_of, tasks_of
from seatrial_analysis.models.figures import Stragglers, measured_jobs, model_results, throughput_of
from seatrial_analysis.models.results import ModelResult
from seatrial_analysis.models.scalability import scores
from seatrial_analysis.models.stragglers import Straggler, find_stragglers
from seatrial_analysis.models.transport import judge_transport
from seatrial_analysis.results import Purpose, TaskState
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.wording import figure

Sighting = tuple[ModelRuns, Job, Straggler]


@dataclass(frozen=True, slots=True)
class JobsJudgement:
    remarks: Remarks
    models: tuple[ModelResult, ...]
    unconfirmed_tasks: tuple[int, ...]
    cut_short: bool  # by a stop


def judge_jobs(
    evidence: JobsEvidence,
    stage: str,
    nodes: Mapping[str, NodeRecord],
    *,
    rule: Rule,
    known_slow: Collection[str],
    run_stopped: bool,
) -> JobsJudgement:
    """`known_slow` are the cards and nodes that earlier stages warned of. Deleted tasks count like any."""
    remarks = judge_failed_jobs(evidence, stage, run_stopped)
    jobs = [(model, job) for model in evidence.models for job in model.jobs]
    succeeded = [(model, job) for model, job in jobs if job.state is TaskState.SUCCEEDED and len(job.seconds)]
    stragglers = {job.task: find_stragglers(job) for _, job in succeeded}
    unconfirmed = _judge_stragglers(remarks, succeeded, stragglers, stage, rule, known_slow)

    attempts: dict[str, list[Attempt]] = defaultdict(list)
    for rank in (rank for _, job in succeeded for rank in job.ranks):
        if rank.outcome.conditions:
            conditions = ((rank.device.label, rank.outcome.conditions),)
            attempts[rank.node].append(Attempt(rank.outcome.ending, conditions=conditions))
    telemetry = telemetry_remarks(
        [Unit(node, None, each) for node, each in attempts.items()], (), nodes, stage
    )
    remarks.findings += telemetry.findings
    remarks.notes += telemetry.notes

    judge_transport(remarks, [job for _, job in succeeded], nodes, evidence.sockets_chosen, stage)
    if evidence.minimum_efficiency is not None:
        for model in evidence.models:
            remarks.findings += _judge_scaling(model, stragglers, evidence.minimum_efficiency, stage)
    return JobsJudgement(
        remarks,
        model_results(evidence.models, evidence.prices, stragglers),
        tuple(sorted(unconfirmed)),
        any(job.state is TaskState.STOPPED for _, job in jobs),
    )


def _judge_stragglers(
    remarks: Remarks,
    succeeded: Sequence[tuple[ModelRuns, Job]],
    stragglers: Stragglers,
    stage: str,
    rule: Rule,
    known_slow: Collection[str],
) -> set[int]:
    """Returns the tasks that a retest should repeat."""
    sightings: dict[str, list[Sighting]] = defaultdict(list)
    for model, job in succeeded:
        for straggler in stragglers[job.task]:
            sightings[straggler.rank.subject].append((model, job, straggler))
    unconfirmed = set()
    norms: dict[int, Norms] = {}
    for subject, seen in sightings.items():
        model, job, straggler = max(seen, key=lambda each: each[2].cost)
        rank = straggler.rank
        own_ms, typical_ms = figure(1000 * straggler.compute_s), figure(1000 * straggler.typical_s)
        reason = (
            f"as rank {rank.outcome.rank} of {name_of(model, job)}, it computes for "
            f"{own_ms} ms a step against {typical_ms} ms, "
            f"which costs {straggler.cost:.1%} of the job's throughput"
        )
        retested = any(
            each.purpose is Purpose.CONFIRM
            and each.gpus == job.gpus
            and each.task > job.task
            and other is model
            for other, each in succeeded
        )
        conditions = rank.outcome.conditions
        symptoms = conditions.symptoms() if conditions else []
        evidence = [text for text, _ in symptoms]
        if subject in known_slow or rank.node in known_slow:
            remarks.notes.append(Note(subject, f"was found slow before: {reason}", stage))
            continue
        if len(seen) > 1:
            evidence.insert(0, f"confirmed: it held up {tasks_of(job for _, job, _ in seen)}")
        elif rule is Rule.ROBUST and (retested or job.purpose is Purpose.CONFIRM) and not symptoms:
            remarks.notes.append(Note(subject, f"{reason}; that happened in only one of two tries", stage))
            continue
        elif rule is Rule.ROBUST and not retested:
            unconfirmed.add(job.task)
            evidence.insert(0, "not confirmed: no retest has finished")
        if job.task not in norms:
            slow = {each.rank.subject for each in stragglers[job.task]}
            norms[job.task] = norms_of(_readings(each for each in job.ranks if each.subject not in slow))
        why = _explain(straggler, job, norms[job.task])
        if why.cause is Cause.OTHER_PROCESS:
            state, kind, reason = State.UNTESTED, Kind.BUSY, f"another process used it: {reason}"
        else:
            state, kind, reason = State.WARNING, Kind.STRAGGLER, f"{reason}: {why.text}"
        figures = straggler.compute_s, straggler.typical_s, "s"
        finding = Finding(
            subject, state, kind, reason, why.action, stage, *figures, tuple(evidence), cause=why.cause
        )
        remarks.findings.append(about(finding, rank.device))
    return unconfirmed


def _readings(ranks: Iterable[Rank]) -> list[Reading]:
    return [Reading(r.device.label, r.outcome.conditions, r.device) for r in ranks if r.outcome.conditions]


def _explain(straggler: Straggler, job: Job, norms: Norms) -> Explanation:
    own_s = job.compute_seconds[job.ranks.index(straggler.rank)] / job.steps_per_iteration
    slow = own_s > (straggler.typical_s + straggler.compute_s) / 2
    shortfall = Shortfall(1 - straggler.typical_s / straggler.compute_s, float(slow.mean()))
    return explain(shortfall, _readings([straggler.rank]), norms)


def _judge_scaling(model: ModelRuns, stragglers: Stragglers, minimum: float, stage: str) -> Iterator[Finding]:
    """Without what stragglers cost: they have findings of their own."""
    throughputs = {
        job.gpus: throughput_of(model, job).value
        / (1 - max((s.cost for s in stragglers[job.task]), default=0))
        for job in measured_jobs(model, with_deleted=True)
    }
    points = scores(throughputs)
    if len(points) == 1:
        reason = f"{model.model} ran at one count only, so the plan's minimum efficiency cannot be checked"
        yield Finding(FLEET, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, stage)
    if poor := [point for point in points[1:] if point.efficiency < minimum]:
        worst = min(poor, key=lambda point: point.efficiency)
        reason = (
            f"{model.model} keeps {worst.efficiency:.1%} of linear scaling from {points[0].gpus:,} to "
            f"{worst.gpus:,} devices, below the plan's minimum of {minimum:.0%}"
        )
        evidence = (model.configuration, ", ".join(f"{p.gpus:,}: {p.efficiency:.1%}" for p in points[1:]))
        figures = worst.efficiency, minimum, "efficiency"
        yield Finding(
            FLEET, State.WARNING, Kind.POOR_SCALING, reason, Action.CHECK_NETWORK, stage, *figures, evidence
        )
