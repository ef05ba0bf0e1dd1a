"""Findings for the jobs of a model stage that failed, were stopped, or could not run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from seatrial_analysis.delivery import about
from seatrial_analysis.failures import MEANINGS
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.models.bisection import Bisection, bisection_of, is_unexplained
from seatrial_analysis.models.culprits import Blame, find_all_culprits
from seatrial_analysis.models.evidence import Job, JobsEvidence, ModelRuns
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.results import Purpose, TaskState
from seatrial_analysis.wording import count

_OF_ONE_RANK = (Ending.CRASHED, Ending.DEVICE_ERROR)
_MOST_TASKS_LISTED = 8


def name_of(model: ModelRuns, job: Job) -> str:
    return f"{model.model} on {count(job.gpus, 'device')}"


def tasks_of(jobs: Iterable[Job]) -> str:
    numbers = sorted({job.task for job in jobs})
    more = f" and {len(numbers) - _MOST_TASKS_LISTED:,} more" if len(numbers) > _MOST_TASKS_LISTED else ""
    return f"task{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers[:_MOST_TASKS_LISTED]))}{more}"


def judge_failed_jobs(evidence: JobsEvidence, stage: str, run_stopped: bool) -> Remarks:
    remarks = Remarks()
    for refusal in evidence.refusals:
        reason = f"{refusal.title} cannot run: {refusal.reason}"
        if refusal.asked_for:
            finding = Finding(
                FLEET, State.UNTESTED, Kind.UNSUPPORTED, reason, Action.FIX_CONFIGURATION, stage
            )
            remarks.findings.append(finding)
        else:
            remarks.notes.append(Note(FLEET, reason, stage))
    unfit: dict[tuple[str, str], list[str]] = defaultdict(list)
    bisections = [bisection_of([*model.jobs, *model.probes]) for model in evidence.models]
    isolated = {node for each in bisections for node in each.culprits}
    for model, bisection in zip(evidence.models, bisections, strict=True):
        failed = [job for job in (*model.jobs, *model.probes) if job.ranks and job.state is TaskState.FAILED]
        blames = dict(
            zip((job.task for job in failed), find_all_culprits([job.ranks for job in failed]), strict=True)
        )
        remarks.findings += (_isolated(node, model, bisection, blames, stage) for node in bisection.culprits)
        for job in model.probes:
            if job.task in blames and blames[job.task].ranks:
                _judge_failure(remarks, blames[job.task], model, job, [job], False, stage)
        for job in model.jobs:
            if job.task in blames and is_unexplained(blames[job.task]) and isolated.intersection(job.nodes):
                continue
            peers = [each for each in model.jobs if each.gpus == job.gpus]
            measured = any(each.state is TaskState.SUCCEEDED and len(each.seconds) for each in peers)
            if job.task in blames:
                _judge_failure(remarks, blames[job.task], model, job, peers, measured, stage)
            elif measured or job.purpose is Purpose.CONFIRM or job is not peers[-1]:
                continue
            elif job.state is TaskState.FAILED:
                unfit[job.message, _stand_in(model, job)].append(name_of(model, job))
            elif job.state is TaskState.SUCCEEDED:
                reason = f"{name_of(model, job)} reported no usable result"
                remarks.findings.append(
                    Finding(FLEET, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, stage)
                )
            elif not run_stopped:
                reason = f"{name_of(model, job)} was stopped (task {job.task})"
                remarks.findings.append(
                    Finding(FLEET, State.UNTESTED, Kind.STOPPED, reason, Action.RETEST, stage)
                )
    for (why, instead), names in unfit.items():
        reason = f"too few nodes for {' and '.join(dict.fromkeys(names))}, since {why}{instead}"
        remarks.findings.append(
            Finding(FLEET, State.UNTESTED, Kind.TOO_FEW_NODES, reason, Action.RETEST, stage)
        )
    remarks.findings = _once_a_cause(remarks.findings)
    return remarks


def _isolated(
    node: str, model: ModelRuns, bisection: Bisection, blames: dict[int, Blame], stage: str
) -> Finding:
    failures = [job for job in bisection.failed if node in job.nodes]
    blame, last = blames[failures[-1].task], failures[-1]
    partners = fold(each for each in last.nodes if each != node)
    reason = f"{model.model} fails with it, and runs without it: {blame.message}"
    evidence = (
        f"found by bisection: it was in {tasks_of(failures)}, which failed with no rank to blame",
        f"the last was with {partners}, which ran well with others",
    )
    kind = {Ending.HUNG: Kind.HANG, Ending.UNREACHABLE: Kind.UNREACHABLE}.get(blame.ending, Kind.CRASH)
    action = Action.CHECK_NODE if blame.ending in _OF_ONE_RANK else Action.CHECK_NETWORK
    return Finding(node, State.FAULTY, kind, reason, action, stage, evidence=evidence)


def _stand_in(model: ModelRuns, job: Job) -> str:
    ran = [
        each.gpus
        for each in model.jobs
        if each.stands_in_for == job.gpus and each.state is TaskState.SUCCEEDED
    ]
    return f"; {ran[-1]:,} devices ran instead" if ran else ""


def _judge_failure(
    remarks: Remarks,
    blame: Blame,
    model: ModelRuns,
    job: Job,
    peers: Sequence[Job],
    measured: bool,
    stage: str,
) -> None:
    kind, action = MEANINGS[blame.ending]
    nodes = job.nodes
    evidence: tuple[str, ...] = (f"in {name_of(model, job)}, on {fold(nodes)}; see task {job.task}",)
    broken = blame.ending in HARDWARE_ENDINGS or blame.ending is Ending.PEER_FAILED
    if blame.ranks:
        for node in blame.nodes:
            finding = finding_on_node(
                blame, node, State.FAULTY if broken else State.UNTESTED, stage, evidence
            )
            # A node that dropped out for a while is no finding, if it then did its part.
            returned = any(
                each.task > job.task
                and each.state is TaskState.SUCCEEDED
                and any(r.node == node for r in each.ranks)
                for each in model.jobs
            )
            if broken or not (returned and measured):
                remarks.findings.append(finding)
            else:
                remarks.notes.append(Note(node, f"cut task {job.task} short: {finding.reason}", stage))
        return
    if model.probes and is_unexplained(blame):
        ran = sum(each.state is TaskState.SUCCEEDED for each in model.probes)
        evidence += (
            f"a bisection singled out no node: {ran} of its {len(model.probes)} smaller jobs ran well",
        )
        if (bisection := bisection_of([*model.jobs, *model.probes])).fails_only_across:
            evidence += (
                f"it ran within each of {'; '.join(map(fold, bisection.sides))}, and failed only across: "
                "look at the path between them, at what differs in their software, and at the job's size",
            )
    what = f"{name_of(model, job)} failed"
    reason = f"{what}, with no one node to blame: {blame.message}" if broken else f"{what}: {blame.message}"
    if measured and sum(each.state is TaskState.FAILED for each in peers) == 1:
        remarks.notes.append(Note(FLEET, f"{reason}; it succeeded at another try", stage))
    elif broken:
        kind = Kind.CRASH if blame.ending is Ending.PEER_FAILED else kind
        action = Action.RETEST if blame.ending in _OF_ONE_RANK or len(nodes) == 1 else Action.CHECK_NETWORK
        remarks.findings.append(Finding(FLEET, State.WARNING, kind, reason, action, stage, evidence=evidence))
    else:
        remarks.findings.append(
            Finding(FLEET, State.UNTESTED, kind, reason, action, stage, evidence=evidence)
        )


def finding_on_node(blame: Blame, node: str, state: State, stage: str, evidence: tuple[str, ...]) -> Finding:
    ranks = [rank for rank in blame.ranks if rank.node == node]
    first = ranks[0]
    own = first.outcome.ending is blame.ending and blame.ending is not Ending.HUNG
    reason = first.outcome.message if own else blame.message
    if blame.ending is Ending.HUNG:
        reason = f"the job waited for it: {reason}"
    elif blame.ending is Ending.UNREACHABLE and not own:
        reason = f"no other node could connect to it: {reason}"
    if len(ranks) == 1:
        reason = f"{first.device.label} (rank {first.outcome.rank}): {reason}"
    symptoms = [t for rank in ranks if rank.outcome.conditions for t, _ in rank.outcome.conditions.symptoms()]
    kind, action = MEANINGS[blame.ending]
    finding = Finding(node, state, kind, reason, action, stage, evidence=(*symptoms, *evidence))
    return about(finding, first.device if len(ranks) == 1 else None)


def _once_a_cause(findings: Sequence[Finding]) -> list[Finding]:
    """A node is named once for a kind of trouble, and the fleet once for a job that keeps failing alike."""
    first: dict[tuple[str, Kind, str], Finding] = {}
    for finding in findings:
        job = finding.reason.partition(":")[0] if finding.subject == FLEET else ""
        first.setdefault((finding.subject, finding.kind, job), finding)
    return list(first.values())
