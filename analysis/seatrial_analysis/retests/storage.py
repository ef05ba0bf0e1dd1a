"""What a retest makes of a finding of a storage stage that it did not find again."""

from dataclasses import replace

from seatrial_analysis.evidence import RunEvidence
from seatrial_analysis.findings import STORAGE, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import Judgement, Resolution
from seatrial_analysis.stats.outliers import MIN_PEERS
from seatrial_analysis.storage.checkpoints import lagging_nodes
from seatrial_analysis.storage.clients import usable
from seatrial_analysis.storage.evidence import CHECKPOINT
from seatrial_analysis.storage.judge import trials_at_first


def of_target(earlier: Finding, evidence: RunEvidence, judgement: Judgement) -> tuple[Resolution, str]:
    """With fewer clients it has less to bear, so all have to be there."""
    target, stage = earlier.subject.removeprefix(STORAGE), earlier.stage or ""
    if not _ran_whole(stage, target, judgement):
        return Resolution.UNTESTED, f"{stage or 'its stage'} did not run whole on {target}"
    meant = set(evidence.retest.nodes_by_stage.get(stage, ()) if evidence.retest else ())
    absent = {node for node in meant if node not in evidence.nodes or not evidence.nodes[node].inventory}
    absent |= meant & {
        f.subject for f in judgement.findings if f.stage == stage and f.state is not State.WARNING
    }
    absent |= meant & _left_out(stage, target, evidence)
    if absent:
        return Resolution.UNTESTED, f"{fold(absent)} was not measured"
    return Resolution.CLEARED, f"not found again in {stage}"


def of_client(earlier: Finding, evidence: RunEvidence, judgement: Judgement) -> tuple[Resolution, str]:
    target, stage = earlier.part or "", earlier.stage or ""
    clients = {
        client.node
        for each in evidence.stages
        if each.name == stage and each.storage
        for tried in each.storage.tried
        for client in tried.clients
        if tried.trial.target == target and client.outcome.ending is Ending.FINISHED
    }
    if earlier.subject not in clients or not _ran_whole(stage, target, judgement):
        return Resolution.UNTESTED, f"was not measured in {stage}, on {target}"
    # Behind a slow target, a slow client does not show.
    if own := [
        each for each in judgement.findings if (each.subject, each.stage) == (STORAGE + target, stage)
    ]:
        return Resolution.UNTESTED, f"{target} itself did not pass: {own[0].reason}"
    if earlier.kind is Kind.SLOW and len(clients) < MIN_PEERS:
        return Resolution.UNTESTED, "its peers were too few to compare it with"
    # A retest on some of the nodes has no minimum to miss.
    if earlier.kind is Kind.SLOW and earlier.subject in _lagging(stage, target, evidence):
        return Resolution.UNTESTED, "it still lags behind its peers"
    return Resolution.CLEARED, f"passed {stage}, on {target}"


def _left_out(stage: str, target: str, evidence: RunEvidence) -> set[str]:
    """Nodes that were to try the target, and did not: it may have hung in an earlier stage."""
    nodes: set[str] = set()
    for storage in (each.storage for each in evidence.stages if each.name == stage and each.storage):
        planned, ran = trials_at_first(storage.setup), [each.trial for each in storage.tried]
        nodes |= {node for trial in planned if trial.target == target for node in trial.nodes}
        nodes -= {node for trial in ran if trial.target == target for node in trial.nodes}
    return nodes


def _lagging(stage: str, target: str, evidence: RunEvidence) -> dict[str, float]:
    repeats = [
        replace(tried, clients=[client for client in tried.clients if usable(client, CHECKPOINT)])
        for each in evidence.stages
        if each.name == stage and each.storage and each.storage.setup.workload == CHECKPOINT
        for tried in each.storage.tried
        if tried.trial.target == target
    ]
    return lagging_nodes(repeats)


def _ran_whole(stage: str, target: str, judgement: Judgement) -> bool:
    return any(
        result.name == stage
        and not result.next_trials
        and any(each.target == target for each in result.storage)
        for result in judgement.stages
    )
