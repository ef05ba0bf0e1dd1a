"""The scalability score: doublings of throughput, beside doublings of the device count."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.wording import count, figure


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


def scaling_findings(
    model: str | None, points: Sequence[Score], unmeasured: Sequence[int], minimum: float | None
) -> list[Finding]:
    """For a user's own table. `unmeasured` are its counts that have no throughput."""
    whose = f"{model}: " if model else ""
    findings = []
    gaps = []
    if unmeasured:
        gaps.append(f"no usable throughput at {', '.join(count(n, 'GPU') for n in unmeasured)}")
    if len(points) == 1:
        gaps.append(
            f"only one count ({count(points[0].gpus, 'GPU')}) has a throughput, and scaling takes two"
        )
    if gaps:
        findings.append(Finding(FLEET, State.UNTESTED, Kind.NO_DATA, whose + "; ".join(gaps), Action.RETEST))
    # Rounding keeps an efficiency of exactly the minimum from falling under it in binary.
    if minimum and (poor := [point for point in points if round(point.efficiency, 12) < minimum]):
        worst, first = min(poor, key=lambda point: point.efficiency), points[0]
        findings.append(
            Finding(
                FLEET,
                State.WARNING,
                Kind.POOR_SCALING,
                f"{whose}{worst.efficiency:.1%} of linear scaling from {first.gpus:,} to "
                f"{count(worst.gpus, 'GPU')}, below the minimum of {minimum:.1%}",
                Action.CHECK_NETWORK,
                measured=worst.efficiency,
                expected=minimum,
                evidence=tuple(
                    f"{count(point.gpus, 'GPU')}: {figure(point.throughput)} against a linear "
                    f"{figure(point.throughput / point.efficiency)} ({point.efficiency:.1%})"
                    for point in poor
                ),
            )
        )
    return findings
