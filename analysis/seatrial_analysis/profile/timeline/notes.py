"""Where one mean step stands badly for what was traced."""

from collections.abc import Mapping, Sequence

import numpy as np

from seatrial_analysis.findings import FLEET, Note
from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.timeline.budget import Spent
from seatrial_analysis.profile.timeline.rhythm import uneven_steps
from seatrial_analysis.profile.timeline.windows import ONE_JOB, Traced
from seatrial_analysis.profile.timeline.work import has_same_task, is_near, work_of

_SLOWED = 1.1
_OTHER_AMOUNT = 0.2  # batches may vary from window to window


def caveats(
    spent: Sequence[Sequence[Spent]], traces_of: Mapping[int, Sequence[Traced]], step_s: float
) -> list[Note]:
    texts = []
    for window in spent:
        first, steps_s = window[0].traced, np.mean([one.step_s for one in window], axis=0)
        texts.append(uneven_steps(first.trace, first.numbers, first.steps, steps_s))
    texts += [_other_work(traces_of), _slowed(traces_of, step_s)]
    return [Note(FLEET, text) for text in dict.fromkeys(texts) if text]


def _other_work(traces_of: Mapping[int, Sequence[Traced]]) -> str | None:
    for rank, (first, *later) in traces_of.items():
        for other in later:
            ours, theirs = (work_of([traced], sends=False) for traced in (first, other))
            if ours.flops and theirs.flops and not is_near(ours.flops, theirs.flops, _OTHER_AMOUNT):
                how = f"the second has {theirs.flops / ours.flops:.2f} times the FLOPs a step"
            elif not has_same_task(ours, theirs) or not is_near(
                ours.launches, theirs.launches, _OTHER_AMOUNT
            ):
                how = "other operators or collectives"
            elif ours.device_model != theirs.device_model:
                how = "on other models of device"
            else:
                continue
            return (
                f"{first.trace.source} and {other.trace.source} are both of rank {rank}, but do different "
                f"work ({how}), and all figures are their mean: if they are of two jobs, {ONE_JOB}"
            )
    return None


def _slowed(traces_of: Mapping[int, Sequence[Traced]], step_s: float) -> str | None:
    recorded = [traced.trace.recorded for own in traces_of.values() for traced in own]
    known_s = [each.unprofiled_step_s for each in recorded if each and each.unprofiled_step_s]
    if not known_s or step_s <= _SLOWED * (usual_s := sum(known_s) / len(known_s)):
        return None
    return (
        f"the mean profiled step takes {seconds_text(step_s)}, {step_s / usual_s - 1:.0%} longer than the "
        f"median of {seconds_text(usual_s)} before the window: the profiler slows a step, and a mean counts "
        "the long ones"
    )
