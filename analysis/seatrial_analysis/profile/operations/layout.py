"""Puts a table of operations in order: whole steps only, and each rank's place in the job."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.amounts import some
from seatrial_analysis.profile.operations.table import (
    UNKNOWN,
    Ints,
    Mask,
    Meaning,
    Operations,
    Seconds,
    Work,
    labels,
    largest,
    meaning_of,
    ordinals,
    smallest,
    totals,
)
from seatrial_analysis.wording import count

MAX_REPLAYED = 1_000_000  # operations; of a longer table, evenly spaced steps are taken
_MAX_COUNTS = 50_000_000


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    # For each operation, by step, rank and start. Steps and ranks count from 0 here.
    step: Ints
    rank: Ints
    lane: Ints  # one for each rank in each step
    type_of: Ints
    work: Ints
    direction: Ints
    chunk: Ints
    start_s: Seconds  # from the step's start
    end_s: Seconds
    own_s: Seconds  # of compute, without what other compute and pauses cover; else the duration
    overlapped_s: Seconds  # of all but compute, how much ran beside compute
    # For each rank.
    rank_numbers: Ints
    stage: Ints
    pipeline: Ints  # shared by the ranks that see the same micro-batches, one in each stage
    shard: Ints  # among ranks of one stage and replica: the tensor-parallel rank
    # For each stage, and each type.
    stage_numbers: Ints
    meanings: list[Meaning]
    has_roles: bool  # else it is a pipeline whose stages are not given
    remarks: list[str]

    @property
    def steps(self) -> int:
        return int(self.step[-1]) + 1

    @property
    def ranks(self) -> int:
        return len(self.rank_numbers)

    @property
    def stages(self) -> int:
        return len(self.stage_numbers)

    @property
    def computes(self) -> Mask:
        return self.work <= Work.UPDATE

    @property
    def point_to_point(self) -> Mask:
        return np.isin(self.work, (Work.SEND, Work.RECEIVE))

    @property
    def communicates(self) -> Mask:
        return np.isin(self.work, (Work.SEND, Work.RECEIVE, Work.COLLECTIVE))


def lay_out(table: Operations) -> Layout:
    meanings = [meaning_of(name) for name in table.types]
    works = np.array([meaning.work for meaning in meanings], dtype=np.int64)
    if not table.duration_s[works[table.type_of] == Work.PASS].any():
        raise InputError(
            f"{table.source}: no compute among {some([repr(name[:40]) for name in table.types])}; "
            "give the passes' durations, under names such as forward-compute and backward-compute"
        )
    remarks = list(table.remarks)
    if unknown := [repr(name[:40]) for name in compress(table.types, works == Work.OTHER)]:
        remarks.append(
            f"operations of unknown type ({some(unknown)}) keep their place in the step; "
            "what they add to it counts as the host's, and they accuse no rank"
        )
    table = _sampled(_whole_steps(table, works, remarks), remarks)
    table = table.take(np.lexsort((table.duration_s, table.start_s, table.rank, table.step)))
    step, rank, work = labels(table.step), labels(table.rank), works[table.type_of]
    lane = labels(step, rank)
    start_s = table.start_s - smallest(step, table.start_s)[step]
    end_s = start_s + table.duration_s
    own_s, overlapped_s = _overlaps(lane, work, start_s, end_s)
    if own_s[work == Work.PASS].sum() < table.duration_s[work == Work.PASS].sum() / 4:
        raise InputError(
            f"{table.source}: each rank's compute mostly overlaps itself; give starts and durations in one "
            "unit, or name each one's unit as in duration_ms"
        )

    rank_numbers, first = np.unique(table.rank, return_index=True)
    stage_numbers, stage = np.unique(table.stage[first], return_inverse=True)
    replica = table.replica[first]
    if (replica == UNKNOWN).any():
        replica = ordinals(stage)
    shard = ordinals(labels(stage, replica))
    directions = np.array([meaning.direction for meaning in meanings], dtype=np.int64)
    is_pipeline = np.isin(work, (Work.SEND, Work.RECEIVE)).any()
    return Layout(
        step=step,
        rank=rank,
        lane=lane,
        type_of=table.type_of,
        work=work,
        direction=directions[table.type_of],
        chunk=np.maximum(table.chunk, 0),
        start_s=start_s,
        end_s=end_s,
        own_s=own_s,
        overlapped_s=overlapped_s,
        rank_numbers=rank_numbers,
        stage=stage,
        pipeline=labels(replica, shard),
        shard=shard,
        stage_numbers=stage_numbers,
        meanings=meanings,
        has_roles=not (is_pipeline and stage_numbers[0] == UNKNOWN),
        remarks=remarks,
    )


def _whole_steps(table: Operations, works: Ints, remarks: list[str]) -> Operations:
    """Without the steps that lack operations. One with fewer micro-batches on every rank is whole."""
    numbers, step = np.unique(table.step, return_inverse=True)
    rank, counted = labels(table.rank), works[table.type_of] <= Work.COLLECTIVE
    shape = (len(numbers), int(rank.max()) + 1, int(labels(table.type_of[counted]).max()) + 1)
    if shape[0] * shape[1] * shape[2] > _MAX_COUNTS:
        raise InputError(
            f"{table.source}: {count(shape[0], 'step')}, {count(shape[1], 'rank')} and "
            f"{count(shape[2], 'type')} of operation are too many at once; keep fewer steps"
        )
    counts = np.zeros(shape, dtype=np.int32)
    np.add.at(counts, (step[counted], rank[counted], labels(table.type_of[counted])), 1)
    usual = np.sort(counts, axis=0)[len(numbers) // 2]
    lost = np.where(usual > 0, usual - counts, 0)
    fewest_lost = np.where(usual > 0, lost, np.iinfo(np.int32).max).min(axis=1)
    uneven = ((lost > 0) & (lost > fewest_lost[:, None, :])).any(axis=(1, 2))
    broken = uneven | ((counts == 0) & (usual > 0)).any(axis=(1, 2)) | ~counts.any(axis=(1, 2))
    has_work = totals(step, np.where(works[table.type_of] == Work.PASS, table.duration_s, 0)) > 0
    if (broken | ~has_work).all():
        remarks.append("every step lacks some operations that other steps have")
        return table.take(has_work[step])
    broken |= ~has_work
    if broken.any():
        remarks.append(
            f"{count(int(broken.sum()), 'step')} of {len(numbers):,} left out, for lacking operations that "
            f"the others have: {some([str(number) for number in numbers[broken]])}"
        )
    return table.take(~broken[step])


def _sampled(table: Operations, remarks: list[str]) -> Operations:
    if len(table.step) <= MAX_REPLAYED:
        return table
    numbers = np.unique(table.step)
    wanted = max(1, len(numbers) * MAX_REPLAYED // len(table.step))
    remarks.append(f"{count(wanted, 'evenly spaced step')} of {len(numbers):,} replayed, to bound the time")
    return table.take(np.isin(table.step, numbers[np.linspace(0, len(numbers) - 1, wanted).astype(int)]))


def _overlaps(lane: Ints, work: Ints, start_s: Seconds, end_s: Seconds) -> tuple[Seconds, Seconds]:
    # With the lanes laid end to end, one pass serves all.
    first_s = smallest(lane, start_s)
    spans_s = largest(lane, end_s) - first_s
    shift_s = (np.cumsum(spans_s) - spans_s - first_s)[lane]
    starts, ends = start_s + shift_s, end_s + shift_s
    computes = work <= Work.UPDATE
    busy_ends = np.maximum.accumulate(ends[computes])
    busy_starts = np.maximum(starts[computes], np.concatenate(([0.0], busy_ends[:-1])))
    busy_s = busy_ends - busy_starts

    def covered(begins: Seconds, lengths: Seconds, rows: Mask) -> Seconds:
        edges, sums = np.column_stack((begins, begins + lengths)).ravel(), np.cumsum(lengths)
        until = np.column_stack((sums - lengths, sums)).ravel()
        return np.asarray(np.interp(ends[rows], edges, until) - np.interp(starts[rows], edges, until))

    own_s, overlapped_s = end_s - start_s, np.zeros(len(lane))
    overlapped_s[~computes] = covered(busy_starts, busy_s, ~computes)
    if (pauses := work == Work.PAUSE).any():
        busy_s = busy_s - covered(starts[pauses], own_s[pauses], computes)
    own_s[computes] = np.maximum(busy_s, 0)
    return own_s, overlapped_s
