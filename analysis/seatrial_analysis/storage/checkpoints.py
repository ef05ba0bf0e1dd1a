"""Judges checkpoints: all ranks of all nodes write at once, several times."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import median

from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, Note, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.results import GroupResult, UnitResult
from seatrial_analysis.stats.outliers import MIN_PEERS, Rule
from seatrial_analysis.storage.clients import (
    IN_MEMORY,
    ON_THE_STORAGE,
    commonest,
    detail,
    file_system_facts,
    positive,
    trial_of,
    under_minimum,
    unmeasured,
)
from seatrial_analysis.storage.cores import for_want_of_cores, gain_from_cores
from seatrial_analysis.storage.evidence import Client, StorageSetup, Target, TargetJudgement, Tried
from seatrial_analysis.storage.readings import CACHED, DATA_BYTES, FILE_SYSTEM, READ_S, WRITE_S
from seatrial_analysis.storage.results import CheckpointPoint, StorageResult
from seatrial_analysis.wording import count, figure, size_text

_LAGGING_SHARE = 0.5  # of the median node's rate
_BEHIND_SHARE = 0.75  # the same, where a minimum is missed
_MAX_LAGGING_NOTES = 8


def judge_checkpoints(
    setup: StorageSetup, target: Target, tried: Sequence[Tried], stage: str, rule: Rule
) -> TargetJudgement:
    """No `rule` applies: ranks that write at once share the target unevenly, so only a minimum accuses."""
    series: dict[tuple[str, ...], list[Tried]] = defaultdict(list)
    for each in tried:
        if each.trial.target == target.name:
            series[each.trial.nodes].append(each)
    # A node that drops out does not undo the repeats that it took part in.
    covering = [each for nodes, each in series.items() if setup.ranks_by_node.keys() <= set(nodes)]
    left = int(setup.settings.get("repeats", 1)) - sum(map(len, covering))
    judgement = TargetJudgement(StorageResult(target.name, target.location, target.storage_nodes))
    judgement.trials = [trial_of(setup, target, setup.ranks_by_node)] * left
    if not series:
        return judgement

    repeats = max(covering or series.values(), key=len)
    point, clients = _point(repeats), repeats[-1].clients
    points = tuple(_with_laggards(each) for each in series.values())
    judgement.result = replace(judgement.result, facts=tuple(_facts(point, repeats)), checkpoints=points)
    judgement.groups.append(_group(setup, target, repeats))
    remarks = judgement.remarks
    file_systems = {each.node: detail(each, FILE_SYSTEM) for each in clients}
    if in_memory := {node: f"it is on {name}" for node, name in file_systems.items() if name in IN_MEMORY}:
        reason = f"checkpoints to {target.name} went to memory, so their rates are not the storage's"
        remarks.findings += unmeasured(target, in_memory, len(clients), reason, ON_THE_STORAGE, stage)
    elif left <= 0 and setup.minimum_gb_s and point.write_gb_s < setup.minimum_gb_s:
        remarks.findings += _missed_minimum(target, repeats, setup.minimum_gb_s, stage)
    if not any(finding.kind is Kind.SLOW for finding in remarks.findings):
        remarks.notes += _lagging_notes(target, repeats, stage)
    return judgement


def lagging_nodes(repeats: Sequence[Tried], below: float = _BEHIND_SHARE) -> dict[str, float]:
    """Those `below` that share of the median node's rate in every repeat, with the best share of each."""
    shares: dict[str, list[float]] = defaultdict(list)
    for each in repeats:
        if len(each.clients) >= MIN_PEERS:
            usual = median(_gb_s(client, WRITE_S) for client in each.clients)
            for client in each.clients:
                shares[client.node].append(_gb_s(client, WRITE_S) / usual)
    return {node: max(own) for node, own in shares.items() if max(own) < below}


def _missed_minimum(target: Target, repeats: Sequence[Tried], least_gb_s: float, stage: str) -> list[Finding]:
    point, lagging = _point(repeats), lagging_nodes(repeats)
    times = ", ".join(figure(_slowest(each, WRITE_S)) for each in repeats)
    took = f"{size_text(point.volume_bytes)} took {times} s to write and sync"
    missed = under_minimum(target, "wrote", point.nodes, point.write_gb_s, least_gb_s, stage, took)
    with_cores_s = median(
        max(_figure(c, WRITE_S) / gain_from_cores(c) for c in each.clients) for each in repeats
    )
    if with_cores_s < point.write_s and point.volume_bytes / 1e9 >= least_gb_s * with_cores_s:
        return [for_want_of_cores(missed, (client for each in repeats for client in each.clients))]
    rest = _point(repeats, without=lagging)
    if not lagging or point.volume_bytes / rest.write_s / 1e9 < least_gb_s:
        return [missed]
    # One repeat may be chance, and the target was not seen to take what the lagging nodes would add.
    if len(repeats) < 2 or rest.write_gb_s < least_gb_s:
        reason = f"{missed.reason}, which the lag of {fold(lagging)} may explain"
        return [replace(missed, state=State.UNTESTED, kind=Kind.NO_DATA, reason=reason, action=Action.RETEST)]
    evidence = (missed.reason, f"the nodes that kept up wrote {figure(rest.write_gb_s)} GB/s", took)
    usual_gb_s = median(_gb_s(client, WRITE_S) for each in repeats for client in each.clients)
    findings = [
        Finding(
            node,
            State.WARNING,
            Kind.SLOW,
            _held_up(target, repeats, share),
            Action.CHECK_STORAGE if target.local else Action.CHECK_NODE,
            stage,
            share * usual_gb_s,
            usual_gb_s,
            "GB/s",
            evidence,
            part=target.name,
        )
        for node, share in lagging.items()
    ]
    return [_unless_short_of_cores(each, repeats, lagging[each.subject]) for each in findings]


def _unless_short_of_cores(finding: Finding, repeats: Sequence[Tried], share: float) -> Finding:
    own = [client for each in repeats for client in each.clients if client.node == finding.subject]
    explained = share * min(map(gain_from_cores, own)) >= _BEHIND_SHARE
    return for_want_of_cores(finding, own) if explained else finding


def _figure(client: Client, name: str) -> float:
    value = positive(client, name)
    assert value is not None, "a client without it is not usable"
    return value


def _gb_s(client: Client, seconds: str) -> float:
    return _figure(client, DATA_BYTES) / _figure(client, seconds) / 1e9


def _slowest(tried: Tried, name: str) -> float:
    return max(_figure(client, name) for client in tried.clients)


def _cached(repeats: Sequence[Tried]) -> list[Client]:
    return [client for each in repeats for client in each.clients if CACHED in client.outcome.details]


def _with_laggards(repeats: Sequence[Tried]) -> CheckpointPoint:
    if not (lagging := lagging_nodes(repeats, _LAGGING_SHARE)):
        return _point(repeats)
    return replace(_point(repeats), held_up_by=fold(lagging), others_write_s=_point(repeats, lagging).write_s)


def _point(repeats: Sequence[Tried], without: Collection[str] = ()) -> CheckpointPoint:
    if without:
        repeats = [replace(r, clients=[c for c in r.clients if c.node not in without]) for r in repeats]
    trial = repeats[0].trial
    volume_bytes = median(sum(_figure(client, DATA_BYTES) for client in each.clients) for each in repeats)
    writes_s = [_slowest(each, WRITE_S) for each in repeats]
    write_s, read_s = median(writes_s), median(_slowest(each, READ_S) for each in repeats)
    return CheckpointPoint(
        len(trial.nodes),
        sum(trial.ranks),
        min(round(volume_bytes), (1 << 63) - 1),
        len(repeats),
        write_s,
        volume_bytes / write_s / 1e9,
        read_s,
        None if _cached(repeats) else volume_bytes / read_s / 1e9,
        max(writes_s),
    )


def _facts(point: CheckpointPoint, repeats: Sequence[Tried]) -> Iterator[str]:
    yield from file_system_facts(repeats[-1].clients)
    yield (
        f"{count(point.ranks, 'rank')} on {count(point.nodes, 'node')} wrote and synced "
        f"{size_text(point.volume_bytes)}, {count(point.repeats, 'time')}, and verified what they read back"
    )
    if cached := _cached(repeats):
        why = commonest(cached, CACHED)
        yield f"The nodes' own caches may have served the reading back, so it has no rate: {why}"
    else:
        yield "A server's own cache may have served the reading back"


def _group(setup: StorageSetup, target: Target, repeats: Sequence[Tried]) -> GroupResult:
    by_node: dict[str, list[Client]] = defaultdict(list)
    for each in repeats:
        for client in each.clients:
            by_node[client.node].append(client)
    rates = {node: median(_gb_s(each, WRITE_S) for each in own) for node, own in by_node.items()}
    names = (DATA_BYTES, WRITE_S, READ_S)
    units = tuple(
        UnitResult(
            node,
            rates[node],
            len(own),
            figures={name: median(_figure(each, name) for each in own) for name in names},
        )
        for node, own in sorted(by_node.items())
    )
    title = f"Checkpoints to {target.name}"
    return GroupResult(title, setup.hardware, len(units), median(rates.values()), units=units)


def _held_up(target: Target, repeats: Sequence[Tried], share: float) -> str:
    return (
        f"held up all {len(repeats)} checkpoints to {target.name}, "
        f"at no more than {share:.0%} of the median node's rate"
    )


def _lagging_notes(target: Target, repeats: Sequence[Tried], stage: str) -> list[Note]:
    lagging = lagging_nodes(repeats, _LAGGING_SHARE) if len(repeats) > 1 else {}
    if len(lagging) > _MAX_LAGGING_NOTES:
        text = f"{fold(lagging)} {_held_up(target, repeats, max(lagging.values()))}"
        return [Note(STORAGE + target.name, text, stage)]
    return [Note(node, _held_up(target, repeats, share), stage) for node, share in lagging.items()]
