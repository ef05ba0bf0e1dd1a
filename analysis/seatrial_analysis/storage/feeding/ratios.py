"""Remote against local: a target's training rate over its reference's."""

from seatrial_analysis.knee.drop import is_within
from seatrial_analysis.models.results import Interval
from seatrial_analysis.stats.intervals import log2_ratio
from seatrial_analysis.storage.feeding.runs import Run
from seatrial_analysis.storage.results import RatioPoint
from seatrial_analysis.storage.wording import ENOUGH_RATIO, TOO_NOISY

_WIDEST_INTERVAL = 0.25  # that still leans to one side, where it spans both


def ratio_point(mode: str, run: Run, reference: Run) -> RatioPoint:
    ratio = _ratio(run.images_per_s, reference.images_per_s)
    needed = not _keeps_up(ratio.value)
    bound = ratio.high if needed else ratio.low
    certain = bound is not None and _keeps_up(bound) != needed
    noisy = not certain and (ratio.high or 0) - (ratio.low or 0) > _WIDEST_INTERVAL
    return RatioPoint(mode, run.nodes, run.gpus, ratio, needed, certain, TOO_NOISY if noisy else "")


def _keeps_up(ratio: float) -> bool:
    return is_within(ratio, 1.0, 1 - ENOUGH_RATIO)


def _ratio(above: Interval, below: Interval) -> Interval:
    value = above.value / below.value
    if above.high is None or not below.low:
        return Interval(value)
    if not above.low:  # stalls, which have no logarithm
        return Interval(value, 0.0, above.high / below.low)
    doublings = log2_ratio(above, below)
    factor = 2 ** ((doublings.high or 0.0) - doublings.value)
    return Interval(value, value / factor, value * factor)
