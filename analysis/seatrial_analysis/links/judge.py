"""Judges a link stage, and says what it should test next."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import SWITCH, Cause, Finding, Kind, Remarks, State, node_of
from seatrial_analysis.links.corruption import wrong_sums
from seatrial_analysis.links.evidence import LinkGroup, LinksEvidence
from seatrial_analysis.links.findings import LinkFindings
from seatrial_analysis.links.gaps import judge_speed
from seatrial_analysis.links.levels import Crossing, Level
from seatrial_analysis.links.results import Link, LinkMatrix, Pairing
from seatrial_analysis.links.search import PAIR_TOLERANCE, LinkSearch
from seatrial_analysis.models.transport import judge_transport
from seatrial_analysis.results import GroupResult, UnitResult
from seatrial_analysis.wording import count

# A card that these hold back also sends its share of an all-reduce late.
_SLOWING_ALL_REDUCE = (Cause.HEAT, Cause.POWER_LIMIT, Cause.LOW_CLOCKS, Cause.OTHER_PROCESS)


@dataclass(slots=True)
class LinksJudgement:
    remarks: Remarks = field(default_factory=Remarks)
    groups: list[GroupResult] = field(default_factory=list)
    next_round: list[Pairing] = field(default_factory=list)
    cut_short: bool = False  # if the run were to stop now


def judge_links(
    evidence: LinksEvidence,
    stage: str,
    nodes: Mapping[str, NodeRecord],
    earlier: Sequence[Finding],
    run_stopped: bool,
) -> LinksJudgement:
    """`earlier` are the findings of the stages before it."""
    judgement = LinksJudgement()
    handicapped = {
        node_of(each.subject)
        for each in earlier
        if each.kind in (Kind.LINK, Kind.PCIE) or each.cause in (*_SLOWING_ALL_REDUCE, Cause.PCIE)
    }
    for index, group in enumerate(evidence.groups):
        search = LinkSearch(evidence, group, nodes, handicapped)
        remarks = LinkFindings(search, stage, nodes, earlier, run_stopped).remarks
        corrupt = {each.subject for each in remarks.findings if each.kind is Kind.CORRUPT}
        remarks.findings += wrong_sums(search, group.tests, corrupt, stage)
        judge_speed(remarks, search.levels[0], group.hardware, stage)
        judgement.groups.append(_group_result(evidence, group, search, remarks.findings))
        judgement.next_round += [Pairing(pair, index, search.next_level) for pair in search.next_pairs]
        judgement.cut_short |= bool(search.next_pairs or search.failures.dropped)
        accused = {each.subject for each in remarks.findings}
        jobs = [test.job for test in group.tests if test.gb_s is not None and accused.isdisjoint(test.nodes)]
        judge_transport(remarks, jobs, nodes, evidence.sockets_chosen, stage)
        judgement.remarks.findings += remarks.findings
        judgement.remarks.notes += remarks.notes
    return judgement


def _group_result(
    evidence: LinksEvidence, group: LinkGroup, search: LinkSearch, findings: Sequence[Finding]
) -> GroupResult:
    level, *above = search.levels
    states = {each.subject: each.state for each in findings}
    rates: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for test in (each.tests[0] for each in level.crossings):
        for node in test.nodes if test.gb_s else ():
            rates[node].append((test.gb_s or 0, len(test.job.seconds)))
    units = []
    for node in sorted(group.nodes):
        # Its best, since a pair runs at its worse end's pace.
        gb_s, iterations = max(rates[node]) if node in rates else (None, 0)
        unsettled = None if node in level.isolation.sound else State.UNTESTED
        units.append(UnitResult(node, gb_s, iterations, states.get(node, unsettled)))
    in_switch_order = sorted(group.nodes, key=lambda node: (search.paths[node][::-1], node))
    matrices = [_matrix("Between nodes", in_switch_order, level, "")]
    facts = [f"{count(len(level.crossings), 'test')} of two nodes, in {count(_rounds(level), 'round')}"]
    for each in (each for each in above if each.crossings):
        switches = sorted({end for crossing in each.crossings for end in crossing.ends})
        title = "Between switches" + f", at level {each.number}" * (each.number > 1)
        matrices.append(_matrix(title, switches, each, SWITCH))
        facts.append(
            f"The uplinks of {len(switches):,} switches were loaded, in {count(_rounds(each), 'round')}"
        )
    if not any(search.paths.values()) and len(group.nodes) > 2:
        facts.append("No switches are declared, so uplinks were not tested by themselves")
    return GroupResult(
        group.title,
        group.hardware,
        len(rates),
        level.reference_gb_s,
        level.reference_gb_s and level.least_gb_s(level.reference_gb_s, PAIR_TOLERANCE[group.device_kind]),
        None,
        evidence.minimum_gb_s or None,
        tuple(units),
        tuple(facts),
        links=tuple(matrices) if level.crossings else (),
    )


def _rounds(level: Level) -> int:
    return len({each.tests[0].round for each in level.crossings})


def _matrix(title: str, ends: Sequence[str], level: Level, prefix: str) -> LinkMatrix:
    def link(crossing: Crossing) -> Link:
        first, (source, target) = crossing.tests[0], crossing.ends
        slow = crossing.slow or crossing.slow_rails
        state = State.FAULTY if crossing.gb_s is None else State.WARNING if slow else None
        rails = () if level.number else first.rails_gb_s
        return Link(
            prefix + source, prefix + target, crossing.gb_s, state, crossing.expected_gb_s, first.round, rails
        )

    return LinkMatrix(title, tuple(prefix + end for end in ends), tuple(map(link, level.crossings)))
