"""What each rank, and each kind of collective, takes of the mean step in a table of operations."""

from collections.abc import Iterator

import numpy as np

from seatrial_analysis.profile.operations.causes import role_of
from seatrial_analysis.profile.operations.graph import Graph
from seatrial_analysis.profile.operations.layout import Layout
from seatrial_analysis.profile.operations.peers import Peers
from seatrial_analysis.profile.operations.table import (
    PIPELINE,
    Mask,
    Operations,
    Seconds,
    largest,
    meaning_of,
    smallest,
    totals,
)
from seatrial_analysis.profile.steps import Collectives, RankSteps


def _shared_out(peers: Peers, seconds: Seconds) -> Seconds:
    """The parts of a batch run at once, so its time counts once."""
    return seconds / np.bincount(peers.batch)[peers.batch]


def rank_steps(operations: Operations, layout: Layout, peers: Peers) -> Iterator[RankSteps]:
    communicates = np.array([bool(meaning_of(name).kind) for name in operations.types])[operations.type_of]
    numbers, calls = np.unique(operations.rank[communicates], return_counts=True)
    collectives = dict(zip(numbers.tolist(), calls.tolist(), strict=True))
    steps = totals(layout.rank, 1 / np.bincount(layout.lane)[layout.lane])
    compute_s = totals(layout.rank, layout.own_s * layout.computes) / steps
    waits_s = _shared_out(peers, layout.own_s - peers.transfer_s) * layout.communicates
    waiting_s = totals(layout.rank, waits_s) / steps
    for rank, number in enumerate(layout.rank_numbers.tolist()):
        role = role_of(layout, rank)
        yield RankSteps(
            number, role, collectives.get(number, 0), float(compute_s[rank]), float(waiting_s[rank])
        )


def collectives_of(layout: Layout, peers: Peers, graph: Graph, working_s: Seconds) -> Iterator[Collectives]:
    working = graph.replay(working_s)
    seconds, transfers_s = _shared_out(peers, layout.own_s), _shared_out(peers, peers.transfer_s)
    for kind, group in sorted({(each.kind, each.group) for each in layout.meanings if each.kind}):
        rows = np.array([(each.kind, each.group) == (kind, group) for each in layout.meanings])[
            layout.type_of
        ]
        if not rows.any():
            continue
        lanes = len(np.unique(layout.rank[rows])) * layout.steps
        transfer_s = float(transfers_s[rows].sum()) / lanes
        # A pipeline's critical path crosses many ranks' transfers, which can be more than one rank's.
        exposed_s = min(transfer_s, max(0.0, working - graph.replay(np.where(rows, 0, working_s))))
        groups = _groups(layout, peers, rows, group)
        size = max(map(len, groups)) if groups else None
        total_s = float(seconds[rows].sum()) / lanes
        yield Collectives(
            kind, group, size, None, int(rows.sum()) / lanes, total_s, transfer_s, exposed_s, groups
        )


def _groups(layout: Layout, peers: Peers, rows: Mask, group: str) -> list[tuple[int, ...]]:
    rank = layout.rank[rows]
    if group == PIPELINE:
        party = peers.party[rows]
        ends = (pick(party, rank.astype(np.float64))[party].astype(np.int64) for pick in (smallest, largest))
        members = [tuple(pair) for pair in np.unique(np.column_stack(tuple(ends)), axis=0).tolist()]
    else:
        circle = peers.circle[rows]
        members = [tuple(np.unique(rank[circle == each]).tolist()) for each in np.unique(circle)]
    numbers = layout.rank_numbers.tolist()
    return [tuple(numbers[each] for each in ranks) for ranks in members if len(set(ranks)) > 1]
