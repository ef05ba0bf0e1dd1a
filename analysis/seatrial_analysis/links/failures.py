"""The failed tests of a link stage: which may be the link's doing, and which put a node out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from seatrial_analysis.failures import MEANINGS
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.links.evidence import PairTest
from seatrial_analysis.models.culprits import Blame, find_culprits
from seatrial_analysis.models.failures import finding_on_node, tasks_of
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending, defect_of
from seatrial_analysis.results import TaskState

_MOST_INTERRUPTIONS = 2
_WITNESSES = 2
_MOST_PARTNERS_LOST = 3
_OF_THE_LINK = {*HARDWARE_ENDINGS, Ending.UNREACHABLE, Ending.PEER_FAILED}


def is_spoiled(test: PairTest) -> bool:
    return any(defect_of(rank.outcome) for rank in test.job.ranks)


def partner_of(node: str, test: PairTest) -> str:
    return test.nodes[test.nodes[0] == node]


class FailedTests:
    def __init__(self, tests: Sequence[PairTest]) -> None:
        self.breakdowns: dict[int, Blame] = {}  # by task: failures that may be the link's
        self.dropped: dict[str, tuple[Blame, PairTest]] = {}  # for a failure of its own
        self.crashes: dict[str, list[PairTest]] = defaultdict(
            list
        )  # in which it alone died, of no known cause
        self._shunned: dict[str, list[PairTest]] = {}  # for the partners that it lost in these
        failed = [(test, _blame(test)) for test in tests if test.gb_s is None]
        measured = {node for test in tests if test.gb_s is not None for node in test.nodes}
        losses: dict[str, dict[str, tuple[PairTest, Blame]]] = defaultdict(dict)  # by node and lost partner
        for test, blame in failed:
            if test.job.state is TaskState.FAILED and _may_be_the_link(test, blame):
                self.breakdowns[test.job.task] = blame
            elif len(blame.nodes) == 1 and (left := partner_of(blame.nodes[0], test)) not in measured:
                losses[left][blame.nodes[0]] = test, blame
            if _is_bare_crash(blame):
                self.crashes[blame.nodes[0]].append(test)
        for node, lost in losses.items():
            self._weigh_losses(node, list(lost.values()))
        self._drop([each for each in failed if each[0].job.task not in self.breakdowns])

    def says_something(self, test: PairTest) -> bool:
        """Of a link."""
        return test.gb_s is not None or test.job.task in self.breakdowns

    def is_out(self, node: str) -> bool:
        return node in self.dropped or node in self._shunned

    def findings(self, stage: str, excused: set[str], run_stopped: bool) -> Iterator[Finding]:
        """On the nodes that are out. Those `excused` had done their part, so only a fault counts."""
        for node, (blame, test) in self.dropped.items():
            evidence: tuple[str, ...] = (
                f"in the test of {' with '.join(test.nodes)}; see task {test.job.task}",
            )
            broken = blame.ending in HARDWARE_ENDINGS
            if not broken and (run_stopped or node in excused):
                continue
            state = State.FAULTY if broken else State.UNTESTED
            if _is_bare_crash(blame) and len({partner_of(node, t) for t in self.crashes[node]}) < _WITNESSES:
                state, evidence = State.WARNING, ("not confirmed: it died beside only one partner", *evidence)
            if node in blame.nodes:
                yield finding_on_node(blame, node, state, stage, evidence)
            else:
                kind, action = MEANINGS[blame.ending]
                reason = blame.message or "it reported no usable result"
                yield Finding(node, state, kind, reason, action, stage, evidence=evidence)
        for node, tests in self._shunned.items():
            if node not in self.dropped:
                partners = fold(partner_of(node, test) for test in tests)
                reason = (
                    f"its network was not tested: each of its partners ({partners}) failed, so it got no more"
                )
                evidence = (f"it may be what fails them; see {tasks_of(test.job for test in tests)}",)
                yield Finding(
                    node, State.UNTESTED, Kind.NO_DATA, reason, Action.CHECK_NODE, stage, evidence=evidence
                )

    def _weigh_losses(self, node: str, lost: Sequence[tuple[PairTest, Blame]]) -> None:
        """Of a node that has no result, since one partner after another failed."""
        hangs = {test.job.task: blame for test, blame in lost if blame.ending is Ending.HUNG}
        faults = sum(blame.ending in HARDWARE_ENDINGS for _, blame in lost)
        if len(hangs) >= _WITNESSES:
            self.breakdowns |= hangs
        elif faults >= _WITNESSES or len(lost) >= _MOST_PARTNERS_LOST:
            self._shunned[node] = [test for test, _ in lost]

    def _drop(self, failed: Sequence[tuple[PairTest, Blame]]) -> None:
        interruptions = Counter[str]()
        for test, blame in failed:
            fault = blame.ending in HARDWARE_ENDINGS and not _is_bare_crash(blame)
            # One that never started has already been waited for.
            final = fault or test.job.state is TaskState.STOPPED or not test.started
            for node in blame.nodes or test.nodes:
                interruptions[node] += 1
                if final or interruptions[node] >= _MOST_INTERRUPTIONS:
                    self.dropped.setdefault(node, (blame, test))


def _blame(test: PairTest) -> Blame:
    return (
        Blame(Ending.FINISHED, "") if test.job.state is TaskState.SUCCEEDED else find_culprits(test.job.ranks)
    )


def _is_bare_crash(blame: Blame) -> bool:
    """Of one end, whose cards logged no lost data. A bad partner can cause that."""
    erred = any(
        rank.outcome.conditions and rank.outcome.conditions.new_ecc_uncorrected for rank in blame.ranks
    )
    return blame.ending is Ending.CRASHED and len(blame.nodes) == 1 and not erred


def _may_be_the_link(test: PairTest, blame: Blame) -> bool:
    # A wrong sum reaches every rank, whoever spoiled it. One worker's death says nothing of an uplink.
    return (
        is_spoiled(test)
        or (blame.ending in _OF_THE_LINK and len(blame.nodes) != 1)
        or (_is_bare_crash(blame) and not test.level)
    )
