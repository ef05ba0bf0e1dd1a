"""Remote against local: a target's training rate over its reference's."""

from collections.abc import Sequence

from seatrial_analysis.intervals import log2_ratio
from seatrial_analysis.knee_drop import is_within
from seatrial_analysis.model_results import Interval
from seatrial_analysis.storage_feeding_runs import Run
from seatrial_analysis.storage_results import RatioPoint
from seatrial_analysis.wording import count

_LOSS = 0.03  # beyond which a local cache pays


def ratio_point(mode: str, run: Run, reference: Run) -> RatioPoint:
    ratio = _ratio(run.images_per_s, reference.images_per_s)
    needed = not _keeps_up(ratio.value)
    bound = ratio.high if needed else ratio.low
    certain = bound is not None and _keeps_up(bound) != needed
    return RatioPoint(mode, run.nodes, run.gpus, ratio, needed, certain)


def _keeps_up(ratio: float) -> bool:
    return is_within(ratio, 1.0, _LOSS)


def _ratio(above: Interval, below: Interval) -> Interval:
    value = above.value / below.value
    if above.high is None or not below.low:
        return Interval(value)
    if not above.low:  # stalls, which have no logarithm
        return Interval(value, 0.0, above.high / below.low)
    doublings = log2_ratio(above, below)
    factor = 2 ** ((doublings.high or 0.0) - doublings.value)
    return Interval(value, value / factor, value * factor)


def ratio_fact(ratios: Sequence[RatioPoint], target: str, reference: str) -> str:
    lacking = [point for point in ratios if point.cache_needed]
    worst = min([point for point in lacking if point.certain] or ratios, key=lambda point: point.ratio.value)
    ratio = worst.ratio
    interval = "" if ratio.low is None else f" ({ratio.low:.1%} to {ratio.high:.1%})"
    fact = (
        f"Training from {target} runs at {ratio.value:.1%}{interval} of its rate from {reference} at worst, "
        f"with {worst.mode} reads on {count(worst.nodes, 'node')}: "
    )
    if lacking:
        fewest: dict[str, int] = {}
        for point in sorted(lacking, key=lambda point: point.nodes):
            fewest.setdefault(point.mode, point.nodes)
        where = " and ".join(f"{mode} reads on {count(nodes, 'node')}" for mode, nodes in fewest.items())
        fact += f"a local cache is needed, first for {where}"
    else:
        fact += "no local cache is needed"
    certain = worst.certain if lacking else all(point.certain for point in ratios)
    return fact + ("." if certain else f", though the intervals do not settle which side of {1 - _LOSS:.0%}.")
