"""Which ranks caused a job to fail. The others stall or lose their peer, and are victims."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.cards.nccl_errors import without_cause
from seatrial_analysis.models.evidence import Rank
from seatrial_analysis.outcomes import COMPUTING, POSITION, PULSE_AGE_S, RAISED, Ending

# A pulse comes each second.
_FROZEN_AFTER_S = 3.0
# What can befall a rank by itself, in the order in which it explains the rest.
_FIRST_CAUSES = (
    {Ending.DEVICE_ERROR},
    {Ending.OFFLINE, Ending.INTERRUPTED},
    {Ending.BUSY},
    {Ending.SETUP, Ending.UNSUPPORTED},
    {Ending.CRASHED},
    {Ending.UNREACHABLE},
)


@dataclass(frozen=True, slots=True)
class Blame:
    ending: Ending
    message: str
    ranks: Sequence[Rank] = ()  # none: nothing tells one node from the others

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(rank.node for rank in self.ranks))


def find_all_culprits(jobs: Sequence[Sequence[Rank]]) -> list[Blame]:
    """For the failed jobs of one model. An exception that follows it from node to node is no node's."""
    blames = [find_culprits(ranks) for ranks in jobs]
    places: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for blame in blames:
        if blame.ending is Ending.CRASHED and all(RAISED in rank.outcome.details for rank in blame.ranks):
            places[without_cause(blame.message)].add(tuple(blame.nodes))
    travelling = {message for message, nodes in places.items() if len(nodes) > 1}
    return [
        replace(each, ranks=())
        if each.ending is Ending.CRASHED and without_cause(each.message) in travelling
        else each
        for each in blames
    ]


def find_culprits(ranks: Sequence[Rank]) -> Blame:
    """For a job that did not finish."""
    for endings in _FIRST_CAUSES:
        if failed := [rank for rank in ranks if rank.outcome.ending in endings]:
            first = failed[0].outcome
            # A NaN from one card, or a bad setting, fails every node alike.
            shared = first.ending in (Ending.CRASHED, Ending.SETUP, Ending.DEVICE_ERROR)
            if first.ending is Ending.UNREACHABLE:
                if frozen := _frozen(ranks):
                    return Blame(Ending.HUNG, first.message, frozen)
                failed = _cut_off(failed, ranks)
            elif shared and 2 * _nodes(failed) > _nodes(ranks) and _nodes(failed) > 1:
                failed = []
            return Blame(first.ending, first.message, failed)
    if hung := [rank for rank in ranks if rank.outcome.ending is Ending.HUNG]:
        return Blame(Ending.HUNG, hung[0].outcome.message, _waited_for(ranks) or _if_one_node(ranks))
    if lost := [rank for rank in ranks if rank.outcome.ending is Ending.PEER_FAILED]:
        return Blame(Ending.PEER_FAILED, lost[0].outcome.message)
    return Blame(Ending.STOPPED, "it was stopped")


def _nodes(ranks: Sequence[Rank]) -> int:
    return len({rank.node for rank in ranks})


def _if_one_node(ranks: Sequence[Rank]) -> Sequence[Rank]:
    return ranks if _nodes(ranks) == 1 else []


def _cut_off(failed: list[Rank], ranks: Sequence[Rank]) -> list[Rank]:
    """If no other node reaches rank 0's, that one is the odd one out. Of two, either may be."""
    leader = [rank for rank in ranks if rank.node == ranks[0].node]
    if failed[0].node == ranks[0].node:
        return []  # rank 0 gave up waiting too, for whom is not known
    if _nodes(failed) < _nodes(ranks) - 1:
        return failed
    return leader if _nodes(ranks) > 2 else []


def _has_pulse(rank: Rank) -> bool:
    return rank.outcome.figures.get(PULSE_AGE_S, _FROZEN_AFTER_S) < _FROZEN_AFTER_S


def _frozen(ranks: Sequence[Rank]) -> Sequence[Rank]:
    frozen = [rank for rank in ranks if not _has_pulse(rank)]
    few = _nodes(frozen) == 1 or 2 * _nodes(frozen) <= _nodes(ranks)
    return frozen if few and len(frozen) < len(ranks) else []


def _waited_for(ranks: Sequence[Rank]) -> Sequence[Rank]:
    """Those that have frozen or, failing that, are stuck in their own work, behind all the others."""
    if not all(map(_has_pulse, ranks)):
        return _frozen(ranks)
    last = min(rank.outcome.figures.get(POSITION, 0) for rank in ranks)
    lagging = [rank for rank in ranks if rank.outcome.figures.get(POSITION, 0) == last]
    # A broken link also leaves some ranks a step behind, but those are themselves waiting.
    stuck = [rank for rank in lagging if rank.outcome.figures.get(COMPUTING)]
    return _if_one_node(stuck) if len(stuck) < len(ranks) else []
