"""Which operations are one collective or one message, and how much of each is transfer and not waiting."""

from dataclasses import dataclass

import numpy as np

from seatrial_analysis.profile.operations.layout import Layout
from seatrial_analysis.profile.operations.table import (
    ALL_RANKS,
    DATA_PARALLEL,
    EMBEDDING,
    TENSOR_PARALLEL,
    Ints,
    Mask,
    Seconds,
    Work,
    labels,
    largest,
    medians,
    ordinals,
    smallest,
    totals,
)

_BACKGROUND_SHARE = 0.05  # of a type's time beside compute; less is rounding
_CLOCK_TOLERANCE = 0.05  # of the mean pass
_STRAY_SHARE = 0.02  # of operations


@dataclass(frozen=True, slots=True, eq=False)
class Peers:
    """An entry of each array for each operation."""

    party: Ints  # shared by the ranks' sides of one collective or message
    circle: Ints  # of a collective, shared by the ranks of its group
    meeting: Ints  # as `party`, but a send that does not wait for its receiver is by itself
    deliveries: list[tuple[int, int, float]]  # from such a send to its receive
    batch: Ints  # shared by sends and receives that a rank issues together
    in_background: Mask  # its rank goes on meanwhile
    transfer_s: Seconds
    unmatched: Mask  # its other side is not in the table
    in_order: bool  # else operations end before their peers start: the clocks or the rows are wrong


def find_peers(layout: Layout, *, buffered: bool = False) -> Peers:
    """Sends wait for their receivers, unless `buffered` or the times say otherwise."""
    rows, duration_s = np.arange(len(layout.step)), layout.end_s - layout.start_s
    beside = totals(layout.type_of, layout.overlapped_s) > _BACKGROUND_SHARE * totals(
        layout.type_of, duration_s
    )
    in_background = beside[layout.type_of] & (layout.work != Work.PAUSE)
    batch = _batches(layout, in_background)
    circle = _circles(layout)
    party, unmatched = _parties(layout, circle)

    tolerance_s = _CLOCK_TOLERANCE * duration_s[layout.work == Work.PASS].mean()
    last_start_s = largest(party, layout.start_s)[party]
    early = layout.end_s < last_start_s - tolerance_s
    sends, shared = layout.work == Work.SEND, np.bincount(party)[party] > 1
    in_order = (early & ~sends).sum() <= _STRAY_SHARE * (shared & ~sends).sum()
    is_buffered = in_order and (buffered or (early & sends).sum() > _STRAY_SHARE * (shared & sends).sum())

    meeting, deliveries = party, []
    if is_buffered:
        sent = np.flatnonzero(sends & shared)
        receiver = largest(party, np.where(sends, -1.0, rows)).astype(np.int64)[party[sent]]
        meeting = labels(party, sends)
        deliveries = [(send, to, 1.0) for send, to in zip(sent.tolist(), receiver.tolist(), strict=True)]
        last_start_s[sent] = layout.start_s[sent]
        last_start_s[receiver] = np.maximum(layout.start_s[receiver], layout.end_s[sent])
    if in_order:
        # A batch ends as one, so each part also waited for the other parts' peers.
        transfer_s = np.clip(layout.end_s - largest(batch, last_start_s)[batch], 0, duration_s)
    else:
        transfer_s = smallest(party, duration_s)[party]  # the last to come does not wait, on any clock
    # With no other side to go by, the quickest of its type on that rank is the one that waited least.
    alike = labels(layout.rank, layout.type_of)
    transfer_s = np.where(unmatched, smallest(alike, duration_s)[alike], transfer_s)
    transfer_s = np.where(layout.communicates, transfer_s, 0)
    return Peers(
        party, circle, meeting, deliveries, batch, in_background, transfer_s, unmatched, bool(in_order)
    )


def usual_transfers(layout: Layout, peers: Peers) -> Seconds:
    """The median of the like ones, since a few hold waits for something that was not traced."""
    number = np.where(layout.point_to_point, 0, ordinals(labels(layout.lane, layout.type_of)))
    alike = labels(layout.type_of, layout.stage[layout.rank], number)
    return medians(alike, peers.transfer_s)[alike]


def _batches(layout: Layout, in_background: Mask) -> Ints:
    main = np.flatnonzero(~in_background)
    earlier, later = main[:-1], main[1:]
    together_s = np.minimum(layout.end_s[earlier], layout.end_s[later]) - layout.start_s[later]
    duration_s, messages = layout.end_s - layout.start_s, layout.point_to_point
    joined = (
        messages[earlier]
        & messages[later]
        & (layout.lane[earlier] == layout.lane[later])
        & (layout.type_of[earlier] != layout.type_of[later])
        & (
            (layout.start_s[earlier] == layout.start_s[later])
            | (together_s > np.minimum(duration_s[earlier], duration_s[later]) / 2)
        )
    )
    batch = np.arange(len(layout.step))
    batch[main] = np.maximum.accumulate(np.where(np.concatenate(([False], joined)), 0, main))
    return batch


def _circles(layout: Layout) -> Ints:
    stage, shard, pipeline = layout.stage, layout.shard, layout.pipeline
    by_group = {
        DATA_PARALLEL: labels(stage, shard),
        EMBEDDING: pipeline if layout.stages > 1 else labels(shard),
        TENSOR_PARALLEL: labels(stage, pipeline - shard),
        ALL_RANKS: np.zeros_like(stage),
    }
    circle = np.zeros(len(layout.step), dtype=np.int64)
    for group, of_rank in by_group.items():
        rows = np.array([meaning.group == group for meaning in layout.meanings])[layout.type_of]
        # Without stages, any group but the whole job would be a guess.
        circle[rows] = (
            of_rank[layout.rank[rows]] if layout.has_roles or group == ALL_RANKS else layout.rank[rows]
        )
    return circle


def _parties(layout: Layout, circle: Ints) -> tuple[Ints, Mask]:
    """The nth of a type on one rank goes with the nth on its peers, if they all have as many."""
    rows, stage = np.arange(len(layout.step)), layout.stage[layout.rank]
    messages = layout.point_to_point & ~_idle_messages(layout)
    paired = messages & (layout.direction != 0) & (layout.stages > 1)
    sender = np.where(layout.work == Work.SEND, stage, (stage - layout.direction) % layout.stages)
    collective = layout.work == Work.COLLECTIVE
    channel = labels(
        layout.step,
        np.where(paired | collective, -1, rows),
        np.where(paired, layout.direction - 2, layout.type_of),
        np.where(paired, layout.pipeline[layout.rank] * layout.stages + sender, circle),
    )
    side = labels(channel, layout.rank)
    length = np.bincount(side)[side].astype(np.float64)
    agreed = (largest(channel, length) == smallest(channel, length))[channel]
    party = labels(channel, np.where(agreed, ordinals(side), rows))
    alone = np.bincount(party)[party] == 1
    return party, (messages & alone) | (collective & ~agreed)


def _idle_messages(layout: Layout) -> Mask:
    """Interleaved schedules may log a message for every pass, even at the model's ends, where none goes."""
    idle = np.zeros(len(layout.step), dtype=bool)
    stage, last_chunk = layout.stage[layout.rank], layout.chunk[layout.work == Work.PASS].max()
    if layout.stages == 1:
        return idle
    for direction in (1, -1):
        for work, outward in ((Work.SEND, direction), (Work.RECEIVE, -direction)):
            here = (layout.direction == direction) & (stage == (layout.stages - 1 if outward > 0 else 0))
            messages, passes = here & (layout.work == work), here & (layout.work == Work.PASS)
            even = (totals(layout.lane, messages) == totals(layout.lane, passes))[layout.lane]
            idle[messages & even] = layout.chunk[passes & even] == (last_chunk if outward > 0 else 0)
    return idle
