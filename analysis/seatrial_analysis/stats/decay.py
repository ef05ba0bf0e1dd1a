"""Which units end a long test slower than they began it, beyond their peers' drift and their own noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.models.evidence import Values
from seatrial_analysis.stats.medians import MEDIAN_ERROR, Floats, median, robust_deviations, row_medians
from seatrial_analysis.stats.outliers import MIN_PEERS

FEWEST_ITERATIONS = 20
# Warming up costs a healthy card a few percent. This is more.
MATERIAL_FALL = 0.08
_LEAST_FALL = 0.04  # beyond the peers'
_DEVIATIONS = 5
_WINDOWS = 5  # early and late are each a fifth of the test


@dataclass(frozen=True, slots=True, eq=False)
class Decay:
    """Arrays hold NaN for a unit with too few iterations."""

    early: Floats
    late: Floats
    drift: float | None  # the typical unit's late speed, as a share of its early one. None: too few peers
    limits: Floats  # the late speed under which each unit has decayed
    together: bool  # the typical unit has decayed

    @property
    def decayed(self) -> list[int]:
        return [int(index) for index in np.flatnonzero(self.late < self.limits)]


def late_speed(values: Values) -> float:
    return median(values[-max(1, len(values) // _WINDOWS) :])


@np.errstate(all="ignore")
def find_decay(rows: Sequence[Values]) -> Decay:
    widths = np.array([len(row) // _WINDOWS if len(row) >= FEWEST_ITERATIONS else 0 for row in rows], np.intp)
    first, last = np.full((2, len(rows), max(1, widths.max(initial=0))), np.nan, np.float32)
    for index, (row, width) in enumerate(zip(rows, widths.tolist(), strict=True)):
        if width:
            first[index, :width], last[index, :width] = row[:width], row[-width:]
    early, late = row_medians(first)[0], row_medians(last)[0]
    kept, known = late / early, int(np.count_nonzero(widths))

    # Steps from one iteration to the next show the noise, and hardly the trend.
    steps = np.concatenate([np.diff(first), np.diff(last)], axis=1)
    noise = robust_deviations(steps) / math.sqrt(2) / early
    chance = _DEVIATIONS * MEDIAN_ERROR * np.fmax(noise, median(noise)) * np.sqrt(2 / widths)
    if known < MIN_PEERS:
        return Decay(early, late, None, early * (1 - np.maximum(MATERIAL_FALL, chance)), False)

    drift = median(kept)
    spread = float(robust_deviations(kept[None, :])[0])
    band = min(max(_DEVIATIONS * spread, _LEAST_FALL), MATERIAL_FALL)
    limits = early * min(drift, 1) * (1 - np.maximum(band, chance))
    # One that began ahead of its peers, in a cold spot, and ends level with them has lost nothing.
    limits = np.minimum(limits, median(late) * (1 - _LEAST_FALL / 2))
    together = 1 - drift > max(MATERIAL_FALL, median(chance) / math.sqrt(known))
    return Decay(early, late, drift, limits, together)
