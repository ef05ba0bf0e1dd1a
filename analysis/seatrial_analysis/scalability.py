"""The scalability score: doublings of throughput, beside doublings of the device count."""

import math
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Score:
    gpus: int
    throughput: float
    score: float
    ideal: float
    efficiency: float  # of linear scaling


def scores(throughputs: Mapping[int, float]) -> list[Score]:
    """By rising count, each against the smallest. All counts and throughputs are positive."""
    points = sorted(throughputs.items())
    scored = []
    for gpus, throughput in points:
        gain, growth = throughput / points[0][1], gpus / points[0][0]
        scored.append(Score(gpus, throughput, math.log2(gain), math.log2(growth), gain / growth))
    return scored
