"""Whether a rank computes for longer than its peers by more than chance."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.profile.scatter import ENOUGH_STEPS, GAP, normal_score
from seatrial_analysis.profile.timeline.cover import Seconds

_BY_CHANCE = 0.002  # that a job of like ranks has one accused
_SPIKE_IN_SCATTERS = 4
_MEDIAN_CHANGE = 0.954  # between two normal draws, in standard deviations
_MEDIAN_VARIANCE = math.pi / 2  # at most, over that of a mean


class Scatter:
    """Of like ranks' compute from step to step, pooled: a few steps of one rank may agree by chance."""

    def __init__(self, compute_s: Seconds, judged: int) -> None:
        """By rank and step. `judged` counts the job's ranks, each of which has its chance to look slow."""
        self._needed = NormalDist().inv_cdf(1 - _BY_CHANCE / judged)
        logs = np.log(np.maximum(compute_s, 1e-9))
        ranks, steps = logs.shape
        if steps >= ENOUGH_STEPS:
            logs -= np.median(logs - np.median(logs, axis=1, keepdims=True), axis=0)
            # One rank's pause must not hide another's slowness.
            reach = _SPIKE_IN_SCATTERS * np.median(np.abs(np.diff(logs))) / _MEDIAN_CHANGE
            usual = np.median(logs, axis=1, keepdims=True)
            logs = np.clip(logs, usual - max(reach, GAP), usual + max(reach, GAP))
        self._logs, self._levels = logs, logs.mean(axis=1)
        self._freedom = (ranks - 1) * (steps - 1)
        residuals = logs - self._levels[:, None] - logs.mean(axis=0) + logs.mean()
        self._variance = float((residuals**2).sum()) / max(self._freedom, 1)

    def is_beyond_chance(self, index: int, peers: NDArray[np.intp]) -> bool:
        steps, variance, freedom = self._logs.shape[1], self._variance, self._freedom
        if steps < ENOUGH_STEPS:
            # Only the peers show the scatter.
            if len(peers) < 2:
                return False
            variance, freedom = float(self._logs[peers].var(axis=0, ddof=1).mean()), (len(peers) - 1) * steps
        excess = float(self._levels[index] - np.median(self._levels[peers]))
        of_peers = (_MEDIAN_VARIANCE if len(peers) > 2 else 1) / len(peers)
        return normal_score(excess, variance * (1 + of_peers) / steps, freedom) >= self._needed
