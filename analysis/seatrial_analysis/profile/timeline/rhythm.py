"""Steps that are unlike the others: an evaluation pass, a stall, or a pattern that repeats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.profile.amounts import seconds_text, some
from seatrial_analysis.profile.scatter import ENOUGH_STEPS
from seatrial_analysis.profile.timeline.cover import Cover, Seconds
from seatrial_analysis.profile.trace import RankTrace, Spans
from seatrial_analysis.wording import count

Mask = NDArray[np.bool_]

FAR_LONGER = 3  # times the median step
_OTHER_WORK = 1.5  # times its operators or kernels, more or fewer
_RARE = 0.25  # of the steps
_UNLIKE_LAUNCHES, _UNLIKE_CALLS = 1.1, 2
_DOMINATES = 1.25  # the mean with the long steps, over that without


def find_interludes(trace: RankTrace) -> list[int]:
    """The numbers of rare steps that are far longer than the usual one, and do other work."""
    steps = trace.steps
    if len(steps.start_s) < ENOUGH_STEPS:
        return []
    step_s = steps.end_s - steps.start_s - Cover.of(trace.checkpoints).within(steps)
    odd = (step_s > FAR_LONGER * np.median(step_s)) & _differs(trace.compute, steps, _OTHER_WORK)
    if odd.sum() > max(1, _RARE * len(odd)) or _period(odd):
        return []
    # Under gradient accumulation, the rare step is the one that exchanges gradients and applies them.
    for needed in (trace.collectives, trace.updates):
        if not begun_within(needed, steps)[~odd].any():
            odd &= begun_within(needed, steps) == 0
    return [trace.step_numbers[at] for at in np.flatnonzero(odd).tolist()]


def in_interludes(trace: RankTrace, moments_s: Seconds) -> Mask:
    inside = np.zeros(len(moments_s), np.bool_)
    for at in np.flatnonzero(np.isin(trace.step_numbers, trace.interludes)):
        inside |= (trace.steps.start_s[at] <= moments_s) & (moments_s < trace.steps.end_s[at])
    return inside


def uneven_steps(trace: RankTrace, numbers: NDArray[np.int64], steps: Spans, step_s: Seconds) -> str | None:
    """What makes the mean of these steps misleading. `step_s` is of the mean rank."""
    if len(numbers) < ENOUGH_STEPS:
        return None
    unlike = _differs(trace.compute, steps, _UNLIKE_LAUNCHES)
    for spans in (trace.collectives, trace.updates):
        unlike |= _differs(spans, steps, _UNLIKE_CALLS)
    advice = "call step() once an optimizer step"
    if period := _period(unlike):
        if len(numbers) % period == 0:
            return None
        return (
            f"the work repeats every {period} steps, as with gradient accumulation, and {len(numbers):,} "
            f"steps are no whole number of periods, which skews the mean: {advice}, or trace a multiple of "
            f"{period} steps"
        )
    updating = begun_within(trace.updates if len(trace.updates.start_s) else trace.collectives, steps) > 0
    if updating.sum() == 1:
        return (
            f"only {named(numbers[updating].tolist())} of {len(numbers):,} ends an optimizer step or "
            f"communicates, as with gradient accumulation, so they may be no whole period: {advice}"
        )
    long = step_s > FAR_LONGER * np.median(step_s)
    if not long.any() or step_s.mean() < _DOMINATES * step_s[~long].mean():
        return None
    work = "other work" if unlike[long].any() else "the usual work, as in a stall or a checkpoint"
    return (
        f"the mean step of {seconds_text(step_s.mean())} is dominated by {named(numbers[long].tolist())}, "
        f"of up to {seconds_text(step_s.max())} at {work}; the other {count(int((~long).sum()), 'step')} "
        f"take {seconds_text(step_s[~long].mean())}: trace more steps to see how often that happens"
    )


def named(numbers: Sequence[int]) -> str:
    return f"step{'s' if len(numbers) > 1 else ''} {some([str(number) for number in numbers])}"


def begun_within(spans: Spans, steps: Spans) -> NDArray[np.intp]:
    return np.searchsorted(spans.start_s, steps.end_s) - np.searchsorted(spans.start_s, steps.start_s)


def _differs(spans: Spans, steps: Spans, ratio: float) -> Mask:
    """The steps in which more or fewer of them begin than in the usual one, by over that ratio."""
    begun = begun_within(spans, steps)
    usual = np.sort(begun)[(len(begun) - 1) // 2]
    differs: Mask = np.maximum(begun, usual) > ratio * np.minimum(begun, usual)
    return differs


def _period(odd: Mask) -> int | None:
    """Of odd steps that come evenly spaced, from one end of the window to the other."""
    at = np.flatnonzero(odd)
    if len(at) < 2 or (period := int(at[1] - at[0])) < 2:
        return None
    return period if (odd[period:] == odd[:-period]).all() else None
