"""Each rank's compute against that of the other ranks of its stage, a micro-batch at a time."""

import math
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.profile.operations.layout import Layout
from seatrial_analysis.profile.operations.table import Ints, Seconds, Work, labels, medians, ordinals
from seatrial_analysis.profile.scatter import ENOUGH_STEPS, faster_group, normal_score
from seatrial_analysis.stats.medians import median

_MIN_SLOWER = 0.05
_MIN_SHARE = 0.75  # of the micro-batches
_MIN_Z = 3.3  # by chance, one rank in 2,000
_MIN_PLAIN_Z = 2.3  # the same before batch lengths are allowed for: one in 100


@dataclass(frozen=True, slots=True)
class Pace:
    rank: int
    peers: int
    steps: int
    micro_batches: int
    measured_s: float  # of the mean micro-batch
    expected_s: float  # the same for the peers' median
    ratio: float  # the median one
    slower_share: float
    slow_steps: int
    has_witness: bool  # another stage works on the same micro-batches
    follows_batches: bool  # and is as slow on them
    is_mirrored: bool  # it looks slow mainly because another stage of its pipeline has a slow peer
    beyond_noise: bool

    @property
    def is_lasting(self) -> bool:
        return self.ratio >= 1 + _MIN_SLOWER and self.slower_share >= _MIN_SHARE and not self.is_mirrored

    @property
    def is_straggler(self) -> bool:
        return self.is_lasting and self.beyond_noise and not self.follows_batches

    @property
    def is_unproven(self) -> bool:
        always = self.slow_steps == self.steps
        return self.is_lasting and always and not (self.beyond_noise or self.follows_batches)


def paces(layout: Layout) -> list[Pace]:
    """Of the ranks that have peers."""
    seconds, step_of = _micro_batches(layout)
    compared = _compare(layout, seconds, step_of, seconds)
    if layout.stages == 1 or not any(pace.is_straggler for pace in compared):
        return compared
    # A straggler makes its peers' batches look short, and so their other stages slow. Look again without it.
    mended_s = seconds.copy()
    for pace in compared:
        if pace.is_straggler:
            mended_s[pace.rank] /= pace.ratio
    return _compare(layout, seconds, step_of, mended_s)


def _compare(layout: Layout, seconds: Seconds, step_of: Ints, witness_s: Seconds) -> list[Pace]:
    expected_s, peers = _expected(layout.stage, seconds)
    excess = np.log(seconds / expected_s)
    # A longer micro-batch is longer on every stage, so the other stages show how much is the batch's.
    shared = _among(layout.pipeline, np.log(witness_s / _expected(layout.stage, witness_s)[0]))
    own = excess - np.nan_to_num(shared)
    by_step = {}
    for rank in range(layout.ranks):
        if (seen := ~np.isnan(own[rank])).any():
            by_step[rank] = medians(labels(step_of[seen]), own[rank, seen])

    scatter, freedom = np.zeros(layout.stages), np.zeros(layout.stages)
    for rank, series in by_step.items():
        scatter[layout.stage[rank]] += series.var() * len(series)
        freedom[layout.stage[rank]] += len(series) - 1
    sizes = np.bincount(layout.stage)
    result = []
    for rank, series in by_step.items():
        stage, seen = layout.stage[rank], ~np.isnan(own[rank])
        ratio, own_ratio = math.exp(median(excess[rank])), math.exp(median(own[rank]))
        has_witness = not np.isnan(shared[rank, seen]).all()
        follows = has_witness and ratio >= 1 + _MIN_SLOWER and own_ratio < max(1 + _MIN_SLOWER, ratio**0.5)
        slower = (excess if follows else own)[rank, seen] > 0
        # Ranks are measured against each other, so one of them adds nothing to the freedom.
        free = freedom[stage] * (1 - 1 / sizes[stage])
        raw_steps = medians(labels(step_of[seen]), excess[rank, seen])
        beyond_noise = (
            len(series) >= ENOUGH_STEPS
            and _z_score(series, scatter[stage] / freedom[stage], free) >= _MIN_Z
            and _z_score(raw_steps, float(raw_steps.var(ddof=1)), len(series) - 1) >= _MIN_PLAIN_Z
        )
        result.append(
            Pace(
                rank=rank,
                peers=int(peers[rank]),
                steps=len(series),
                micro_batches=int(seen.sum()),
                measured_s=float(seconds[rank, seen].mean()),
                expected_s=float(expected_s[rank, seen].mean()),
                ratio=ratio,
                slower_share=float(slower.mean()),
                slow_steps=int((np.minimum(series, raw_steps) >= math.log1p(_MIN_SLOWER)).sum()),
                has_witness=has_witness,
                follows_batches=follows,
                is_mirrored=ratio < own_ratio**0.5,
                beyond_noise=beyond_noise,
            )
        )
    return result


def _micro_batches(layout: Layout) -> tuple[Seconds, Ints]:
    """Seconds by rank and micro-batch, NaN where there are none; and each micro-batch's step."""
    rows = np.flatnonzero(layout.work == Work.PASS)
    number = ordinals(labels(layout.lane[rows], layout.type_of[rows], layout.chunk[rows]))
    column = labels(layout.step[rows], number)
    seconds = np.zeros((layout.ranks, column.max() + 1))
    np.add.at(seconds, (layout.rank[rows], column), layout.own_s[rows])
    step_of = np.zeros(seconds.shape[1], dtype=np.int64)
    step_of[column] = layout.step[rows]
    return np.where(seconds > 0, seconds, np.nan), step_of


def _expected(stage: Ints, seconds: Seconds) -> tuple[Seconds, Ints]:
    """The median of each rank's peers, and their count. Where most are slow, the others are the peers."""
    expected_s, peers = _among(stage, seconds), np.bincount(stage)[stage] - 1
    for members in (np.flatnonzero(stage == each) for each in np.unique(stage)):
        block_s = seconds[members]
        whole_s = block_s[:, ~np.isnan(block_s).any(axis=0)]
        faster = faster_group(np.median(whole_s, axis=1)) if whole_s.size else None
        if faster is not None and len(faster) < len(members) / 2:
            seen = ~np.isnan(block_s[faster]).all(axis=0)
            usual_s = np.full(seconds.shape[1], np.nan)
            usual_s[seen] = np.nanmedian(block_s[faster][:, seen], axis=0)
            expected_s[members], peers[members] = np.where(np.isnan(block_s), np.nan, usual_s), len(faster)
    return expected_s, peers


def _among(team: Ints, values: Seconds) -> Seconds:
    """For each value, the median of its column over the other rows of its team."""
    result = np.full(values.shape, np.nan)
    for members in (np.flatnonzero(team == each) for each in np.unique(team)):
        if len(members) < 2:
            continue
        block = values[members]
        order = np.argsort(block, axis=0)
        ordered, place = np.take_along_axis(block, order, axis=0), np.argsort(order, axis=0)
        others = np.count_nonzero(~np.isnan(block), axis=0) - 1
        middles = (np.maximum(others - 1, 0) // 2, np.maximum(others, 0) // 2)
        low, high = (np.take_along_axis(ordered, middle + (place <= middle), axis=0) for middle in middles)
        result[members] = np.where((others > 0) & ~np.isnan(block), (low + high) / 2, np.nan)
    return result


def _z_score(series: Seconds, variance: float, freedom: float) -> float:
    return normal_score(float(series.mean()), variance / len(series), freedom)
