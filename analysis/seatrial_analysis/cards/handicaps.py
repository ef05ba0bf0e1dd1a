"""How far a slow card or link holds its node back, so that later stages do not accuse the node too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from seatrial_analysis.cards.explanations import Limit
from seatrial_analysis.findings import FLEET, Finding, Kind, node_of
from seatrial_analysis.stats.outliers import (
    Outlier,
)

_LEAST_SPEED = 0.01
# At most this much of a training step waits for memory. An estimate.
_MEMORY_BOUND_SHARE = 2 / 3
_LINK_BOUND_SHARE = 1 / 2  # the same, for the links between a node's cards


@dataclass(frozen=True, slots=True)
class Handicap:
    """A slow card, found before, and the shares of the normal speed that it can hold its node to."""

    subject: str
    steady: float = 1.0  # of its peers' speed
    worst: float = 1.0  # the same, in its dips
    of_floor: float = 1.0  # a fleet that is slow together excuses no node from keeping up with the rest

    def joined(self, other: "Handicap") -> "Handicap":
        slower = min(self, other, key=lambda each: (each.worst, each.of_floor))
        return replace(
            slower, steady=min(self.steady, other.steady), of_floor=min(self.of_floor, other.of_floor)
        )


def card_handicap(
    subject: str,
    limit: Limit,
    median: float,
    outlier: Outlier | None,
    baseline: float | None,
    floor: float | None,
) -> Handicap:
    """Of a card that was slow in a test with that `limit`."""
    weight = _MEMORY_BOUND_SHARE if limit is Limit.MEMORY else 1.0

    def share(value: float) -> float:
        return 1 / (1 - weight + weight / min(max(value, _LEAST_SPEED), 1.0))

    steady = share(median / baseline) if outlier and baseline else 1.0
    worst = min(steady, share(1 + outlier.gap)) if outlier else 1.0
    return Handicap(subject, steady, worst, min(steady, share(median / (floor or median))))


def link_handicaps(findings: Iterable[Finding]) -> Iterator[tuple[str, Handicap]]:
    """By node. Its cards train together, so a slow link inside it can hold them all back."""
    for finding in findings:
        if finding.kind is Kind.LINK and finding.subject != FLEET and finding.measured and finding.expected:
            share = 1 / (1 + _LINK_BOUND_SHARE * max(0, finding.expected / finding.measured - 1))
            yield node_of(finding.subject), Handicap(finding.subject, share, share, share)
