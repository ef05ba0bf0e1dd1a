"""Wrong sums between nodes. However seldom one is seen, it leaves a finding."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from seatrial_analysis.findings import FLEET, SWITCH, Action, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.links.evidence import PairTest
from seatrial_analysis.links.failures import is_spoiled, partner_of
from seatrial_analysis.links.search import LinkSearch
from seatrial_analysis.outcomes import defect_of

_MOST_LISTED = 6


def wrong_sums(
    search: LinkSearch, tests: Sequence[PairTest], named: Collection[str], stage: str
) -> Iterator[Finding]:
    """Those that the subjects already `named` as corrupt do not account for."""

    def could_be(test: PairTest) -> set[str]:
        return {*test.nodes, *(SWITCH + switch for switch in search.crossed(test.nodes))}

    spoiled = [test for test in tests if is_spoiled(test) and could_be(test).isdisjoint(named)]
    partners: dict[str, set[str]] = defaultdict(set)
    for test in spoiled:
        for node in test.nodes:
            partners[node].add(partner_of(node, test))
    sound = search.levels[0].isolation.sound
    # It passes at times, but spoiled the sums of two partners that were right with everybody else.
    fitful = {
        node
        for node, others in partners.items()
        if sum(each in sound and len(partners[each]) == 1 for each in others) > 1
    }
    for node in sorted(fitful):
        own = [test for test in spoiled if node in test.nodes]
        reason = f"sums were wrong with each of {len(partners[node])} partners, though not in every test"
        yield _finding(node, State.FAULTY, reason, own, stage)
    if left := [test for test in spoiled if fitful.isdisjoint(test.nodes)]:
        ends = list(dict.fromkeys(node for test in left for node in test.nodes))
        where = f"between {' and '.join(ends)}" if len(ends) == 2 else f"among {fold(ends)}"
        reason = f"sums were wrong {where}, and no one end could be singled out: {_message(left[0])}"
        yield _finding(FLEET, State.WARNING, reason, left, stage)


def _message(test: PairTest) -> str:
    return next(rank.outcome.message for rank in test.job.ranks if defect_of(rank.outcome))


def _finding(subject: str, state: State, reason: str, tests: Sequence[PairTest], stage: str) -> Finding:
    evidence = (
        *(
            f"round {test.round}, {' with '.join(test.nodes)}: {_message(test)}; see task {test.job.task}"
            for test in tests[:_MOST_LISTED]
        ),
        "a card, an adapter or the host's memory can do that: run burn-in there",
    )
    return Finding(
        subject, state, Kind.CORRUPT, reason, Action.CHECK_NODE, stage, len(tests), 0, "tests", evidence
    )
