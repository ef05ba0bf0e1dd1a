"""Judges reads: the total as nodes are added, the sweep of settings, and each client."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import median_low

from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.results import GroupResult, UnitResult
from seatrial_analysis.stats.medians import median
from seatrial_analysis.stats.outliers import MIN_PEERS, Rule
from seatrial_analysis.storage.clients import (
    commonest,
    detail,
    file_system_facts,
    headline_of,
    positive,
    rate_of,
    trial_of,
    under_minimum,
    unmeasured,
)
from seatrial_analysis.storage.cores import for_want_of_cores, gain_from_cores
from seatrial_analysis.storage.evidence import Client, StorageSetup, Target, TargetJudgement, Tried
from seatrial_analysis.storage.read_points import (
    own_figures,
    sweep_gaps,
    sweep_points,
    total_point,
    usual_headline,
)
from seatrial_analysis.storage.readings import CACHED, DATA_BYTES, DIRECT_REFUSED, ENGINE
from seatrial_analysis.storage.results import ReadPoint, StorageResult
from seatrial_analysis.storage.slow_clients import ClientSearch
from seatrial_analysis.wording import count, figure, size_text

_SPOILING_SHARE = 1 / 16  # of a trial's nodes: so many slow ones show in its total

_NOTHING_HIDDEN = 0.85  # of a lone node's rate: where all clients reached it, the target held none back


def judge_reads(
    setup: StorageSetup, target: Target, tried: Sequence[Tried], stage: str, rule: Rule
) -> TargetJudgement:
    own = [each for each in tried if each.trial.target == target.name]
    steps = [each for each in own if not each.trial.confirms]
    nodes = list(setup.ranks_by_node)
    of_all = [each for each in steps if setup.ranks_by_node.keys() <= set(each.trial.nodes)]
    counts = [1 << power for power in range((len(nodes) - 1).bit_length())]
    ladder = {number: found[0] for number in counts if (found := _with(steps, number))}
    judgement = TargetJudgement(StorageResult(target.name, target.location, target.storage_nodes))
    remarks, trials = judgement.remarks, judgement.trials
    trials += [trial_of(setup, target, nodes[:n], sweep=n == 1) for n in counts if n not in ladder]
    if everyone := next((each for each in of_all if each.trial.sweep), None):
        ladder[len(everyone.trial.nodes)] = everyone
    else:
        trials.append(trial_of(setup, target, nodes, sweep=True))
    if not ladder:
        return judgement

    clients = ladder[max(ladder)].clients
    facts = _facts(clients)
    if everyone and not trials:
        extra = [each for each in own if each.trial.confirms]
        search = ClientSearch(setup, target, list(ladder.values()), extra, rule)
        trials += [trial_of(setup, target, each, confirms=True) for each in search.wanted]
        _judge_clients(remarks, search, target, stage)
        judgement.groups.append(_group(setup, target, search, clients))
        if not trials:
            facts += _search_facts(search)
            _leave_out(search.slow, ladder, steps, setup, target, judgement)
            repeats = [everyone, *(each for each in of_all if not each.trial.sweep)]
            _hold_to_minimum(search, repeats, setup, target, stage, judgement)

    totals = tuple(map(total_point, ladder.values()))
    sweeps = [sweep_points(each) for each in ladder.values() if each.trial.sweep]
    remarks.findings += _not_measured(target, list(ladder.values()), not all(sweeps), stage)
    sweep = tuple(point for points in sweeps for point in points)
    facts += [text for each in ladder.values() if each.trial.sweep for text in sweep_gaps(each)]
    engine = commonest(clients, ENGINE)
    judgement.result = replace(
        judgement.result, facts=tuple(facts), engine=engine, totals=totals, sweep=sweep
    )
    return judgement


def _with(steps: Sequence[Tried], nodes: int) -> list[Tried]:
    return [each for each in steps if len(each.trial.nodes) == nodes]


def _leave_out(
    slow: Collection[str],
    ladder: dict[int, Tried],
    steps: Sequence[Tried],
    setup: StorageSetup,
    target: Target,
    judgement: TargetJudgement,
) -> None:
    """Replaces the steps of the ladder that slow clients spoilt, or asks for them again."""
    good = [node for node in setup.ranks_by_node if node not in slow]
    for number in [each for each in list(ladder)[:-1] if slow and each <= len(good)]:
        for step in _with(steps, number):
            if sum(node in slow for node in step.trial.nodes) < _SPOILING_SHARE * number:
                ladder[number] = step
                break
        else:
            judgement.trials.append(trial_of(setup, target, good[:number], sweep=number == 1))


def _hold_to_minimum(
    search: ClientSearch,
    of_all: Sequence[Tried],
    setup: StorageSetup,
    target: Target,
    stage: str,
    judgement: TargetJudgement,
) -> None:
    least_gb_s, subject = setup.minimum_gb_s, STORAGE + target.name
    first = total_point(of_all[0])
    if not least_gb_s or first.cached or first.total_gb_s >= least_gb_s:
        return
    short = f"gave {figure(first.total_gb_s)} GB/s, under the plan's minimum of {figure(least_gb_s)} GB/s"
    lost_gb_s = sum(each.peers_gb_s - each.gb_s for each in search.slow.values())
    if not search.saturated and first.total_gb_s + lost_gb_s >= least_gb_s:
        judgement.remarks.notes.append(Note(subject, f"{short}, which its slow clients explain", stage))
    elif len(of_all) == 1:
        judgement.trials.append(trial_of(setup, target, setup.ranks_by_node))
    elif (again := total_point(of_all[1])).total_gb_s >= least_gb_s and not again.cached:
        text = f"{short}, but {figure(again.total_gb_s)} GB/s in a second trial"
        judgement.remarks.notes.append(Note(subject, text, stage))
    else:
        evidence = [_setting_of(first), f"a second trial gave {figure(again.total_gb_s)} GB/s"]
        if not search.saturated:
            evidence.append("the total had not stopped growing with the nodes: the clients may be the limit")
        figures = first.nodes, first.total_gb_s, least_gb_s
        finding = under_minimum(target, "read", *figures, stage, *evidence)
        # One trial that had its cores is a witness.
        if all(_gb_s_with_cores(each) >= least_gb_s for each in of_all[:2]):
            finding = for_want_of_cores(finding, of_all[0].clients)
        judgement.remarks.findings.append(finding)


def _gb_s_with_cores(tried: Tried) -> float:
    """An overloaded client might have read as fast as the best of the rest, or with none, at any rate."""
    rates = [rate_of(each) * gain_from_cores(each) for each in tried.clients]
    best_gb_s = max(filter(math.isfinite, rates), default=math.inf)
    return sum(
        max(rate_of(client), min(gb_s, best_gb_s)) for client, gb_s in zip(tried.clients, rates, strict=True)
    )


def _judge_clients(remarks: Remarks, search: ClientSearch, target: Target, stage: str) -> None:
    subject, action = STORAGE + target.name, Action.CHECK_STORAGE if target.local else Action.CHECK_NODE
    for node, again in search.slow.items():
        how = f"beside {count(again.beside, 'other suspect')}" if again.beside else "alone"
        evidence = (
            f"{how}, it read {figure(again.gb_s)} GB/s, against {figure(again.peers_gb_s)} GB/s "
            f"for {count(again.peers, 'good peer')} that ran likewise",
            "check its disk" if target.local else "check its link to the storage, and its mount's options",
        )
        reason = f"reads from {target.name} slowly: {search.suspects[node]}"
        figures = again.gb_s, again.peers_gb_s, "GB/s"
        finding = Finding(
            node, State.WARNING, Kind.SLOW, reason, action, stage, *figures, evidence, part=target.name
        )
        remarks.findings.append(
            for_want_of_cores(finding, [again.overloaded]) if again.overloaded else finding
        )
    if cleared := [node for node, again in search.retried.items() if not again.slow]:
        text = f"{fold(cleared)} fell behind at first, but kept up with good peers when run apart"
        remarks.notes.append(Note(subject, text, stage))
    if not (left := [node for node in search.suspects if node not in search.retried]):
        return
    text = f"{fold(left)} fell behind the other clients, and did not run apart"
    # Where even the slowest suspects kept up, the target only shared itself out unevenly.
    if search.wanted or (search.retried and not search.slow):
        remarks.notes.append(Note(subject, text, stage))
    else:
        evidence = (
            "the suspects were too many to run them all",
            "retest after the slow clients are repaired",
        )
        remarks.findings.append(
            Finding(subject, State.UNTESTED, Kind.NO_DATA, text, Action.RETEST, stage, evidence=evidence)
        )


def _not_measured(target: Target, ladder: Sequence[Tried], no_sweep: bool, stage: str) -> Iterator[Finding]:
    clients = [client for each in ladder for client in each.clients]
    nodes = len({client.node for client in clients})
    refused = {c.node: detail(c, DIRECT_REFUSED) for c in clients if DIRECT_REFUSED in c.outcome.details}
    remedy = 'to test without them, set modes = ["buffered", "mmap"] in the stage\'s parameters'
    yield from unmeasured(
        target, refused, nodes, f"direct reads from {target.name} were refused", remedy, stage
    )
    cached = {each.node: detail(each, CACHED) for each in clients if headline_of(each).cached}
    reason = f"reads from {target.name} may have come from the node's memory, so its speed is not known"
    remedy = "name a folder on the storage itself, mounted so that it allows direct reads"
    yield from unmeasured(target, cached, nodes, reason, remedy, stage)
    if no_sweep:
        reason = "the sweep has no setting for which every node gave a figure"
        yield Finding(STORAGE + target.name, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, stage)


def _setting_of(point: ReadPoint) -> str:
    threads = count(point.threads, "thread")
    return f"{point.mode} {point.pattern} reads of {size_text(point.block_bytes)}, with {threads} a node"


def _facts(clients: Sequence[Client]) -> list[str]:
    facts = file_system_facts(clients)
    if engine := commonest(clients, ENGINE):
        facts.append(f"The reads were made by the {engine} engine")
    if all(volumes := [positive(each, DATA_BYTES) or 0 for each in clients]):
        facts.append(
            f"{count(len(clients), 'node')} read {size_text(sum(volumes))} of data over and over: "
            "a server's own cache may hold that much"
        )
    usual = usual_headline(clients)
    if odd := [each.node for each in clients if headline_of(each) != usual]:
        facts.append(f"Not compared with the rest, as they read in another way: {fold(odd)}")
    return facts


def _search_facts(search: ClientSearch) -> Iterator[str]:
    if search.saturated:
        yield f"Beyond {count(search.scaled_nodes, 'node')}, the total no longer grew in step with them"
    if search.slow:
        yield f"The total of all nodes includes {count(len(search.slow), 'slow client')}"
    if search.comparison.peers < MIN_PEERS:
        yield "With under three nodes, no client is compared with others"
        if search.weak_first:
            yield f"{search.weak_first} was slower alone than the other node in company: its figures are low"
    elif search.saturated:
        seen = {node: rate_of(each) for node, each in search.clients.items()}
        seen |= {node: max(seen[node], each.gb_s) for node, each in search.retried.items()}
        least_gb_s = min(gb_s for node, gb_s in seen.items() if node not in search.slow)
        if least_gb_s >= _NOTHING_HIDDEN * search.lone_gb_s:
            return
        yield (
            f"Clients were compared {search.batch_nodes:,} at a time, and the target held some to "
            f"{figure(least_gb_s)} GB/s. So a client that is no faster than that could have passed, "
            f"though a good one reads {figure(search.lone_gb_s)} GB/s"
        )


def _group(setup: StorageSetup, target: Target, search: ClientSearch, all_: Sequence[Client]) -> GroupResult:
    units = []
    for node, client in sorted(({each.node: each for each in all_} | search.clients).items()):
        again = search.retried.get(node)
        if headline_of(client).cached:
            units.append(UnitResult(node, None, len(client.values), State.UNTESTED))
            continue
        state = (State.UNTESTED if again.overloaded else State.WARNING) if again and again.slow else None
        middle, again_gb_s = median(client.values), again.gb_s if again else None
        units.append(
            UnitResult(node, middle, len(client.values), state, again_gb_s, figures=own_figures(client))
        )
    title, comparison = f"Reads from {target.name}", search.comparison
    if not (medians := [unit.median for unit in units if unit.median is not None]):
        return GroupResult(title, setup.hardware, 0, units=tuple(units))
    middle = comparison.baseline or median_low(medians)
    facts = (
        f"Each node's median iteration, with {count(search.batch_nodes, 'node')} reading at a time. "
        "The totals use its mean, so that stalls count",
    )
    bounds = comparison.low, comparison.high
    return GroupResult(title, setup.hardware, len(medians), middle, *bounds, None, tuple(units), facts)
