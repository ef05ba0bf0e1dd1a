"""Gives jobs whole nodes, all or nothing. Pure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Want:
    node_count: int
    held: Sequence[str] = ()  # by a job that runs
    pinned: Sequence[str] = ()  # for a retest


@dataclass(frozen=True, slots=True)
class _Claim:
    """The nodes that a waiting job can count on, and how many of them it needs."""

    nodes: set[str]
    needed: int

    def allows(self, taken: Sequence[str]) -> bool:
        return self.nodes.isdisjoint(taken) or len(self.nodes.difference(taken)) >= self.needed


def pack(
    wants: Sequence[Want], nodes: Sequence[str], slow: Collection[str], *, one_at_a_time: bool
) -> Iterator[tuple[int, list[str]]]:
    """The waiting jobs that start now, by their place in `wants`, each with its nodes.

    Jobs get their turn in order. A later one goes ahead only on nodes that all who wait before it can
    spare, so each starts as soon as those before it have ended. A slow node would bend a model's
    scaling, so only a job too large for the others gets one.
    """
    busy = {node for want in wants for node in want.held}
    sound = [node for node in nodes if node not in slow]
    claims: list[_Claim] = []
    for index, want in enumerate(wants):
        if want.held:
            continue
        if one_at_a_time and (busy or claims):
            return
        if want.pinned:
            eligible = [node for node in want.pinned if node in nodes]
        else:
            eligible = sound if want.node_count <= len(sound) else [*sound, *(n for n in nodes if n in slow)]
        if len(eligible) < want.node_count:
            continue  # until nodes come back, or it is given up
        chosen = [node for node in eligible if node not in busy][: want.node_count]
        if len(chosen) == want.node_count and all(claim.allows(chosen) for claim in claims):
            busy.update(chosen)
            for claim in claims:
                claim.nodes.difference_update(chosen)
            yield index, sorted(chosen)
        else:
            gone_ahead = {node for later in wants[index + 1 :] for node in later.held}
            claims.append(_Claim(set(eligible) - gone_ahead, want.node_count))
