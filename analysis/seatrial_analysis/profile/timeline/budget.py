"""Where each rank's steps go. Every moment is given to one part, so the parts add up."""

from dataclasses import dataclass, replace

import numpy as np

from seatrial_analysis.profile.timeline.cover import Cover, Seconds, shared_out
from seatrial_analysis.profile.timeline.matching import Transfers, match
from seatrial_analysis.profile.timeline.windows import Traced, Window
from seatrial_analysis.profile.trace import Spans

# A rank's own doings, which may keep others waiting, and the part of the budget that their wait then is.
_WAITING_FOR = {
    "compute_s": "imbalance_s",
    "data_s": "data_s",
    "checkpoint_s": "checkpoint_s",
    "host_copy_s": "host_copy_s",
    "host_idle_s": "host_idle_s",
}
# Who gets a moment that several claim. A GPU that computes has lost nothing to its loader, but a host's
# operators inside its loader are loading.
_GPU_ORDER = ("compute_s", "transfer_s", "checkpoint_s", "data_s", "host_copy_s", "waiting_s")
_HOST_ORDER = ("checkpoint_s", "data_s", "compute_s", "transfer_s", "host_copy_s", "waiting_s")


@dataclass(frozen=True, slots=True)
class Spent:
    """One trace's steps."""

    traced: Traced
    own: dict[str, Seconds]  # by step: the keys of `_GPU_ORDER`, and host_idle_s
    budget: dict[str, Seconds]  # by step: `Budget`'s fields, with the waiting put down to its causes
    by_call: Seconds  # for each of the trace's calls, in all those steps: calls, seconds, transfer, exposed
    matched_s: float  # of those seconds, how many are of collectives that another rank shows too
    sends: bool  # to single ranks, as a pipeline stage does

    @property
    def step_s(self) -> Seconds:
        return self.traced.steps.end_s - self.traced.steps.start_s


def spend(window: Window) -> list[Spent]:
    ranks = [_own_time(traced, transfers) for traced, transfers in zip(window, match(window), strict=True)]
    own_s = np.array([[spent.own[part] for part in _WAITING_FOR] for spent in ranks])  # rank, part, step
    # All wait, directly or through others, for the rank that has most to do in that step.
    latest = own_s.sum(axis=1).argmax(axis=0)
    latest_s = own_s[latest, :, np.arange(len(latest))].T
    # Late stages sit out a pipeline's draining in whatever collective comes next, and not in a receive.
    rest = "bubble_s" if any(spent.sends for spent in ranks) else "imbalance_s"
    return [
        replace(spent, budget=_with_causes(spent, np.maximum(latest_s - ours_s, 0), rest))
        for spent, ours_s in zip(ranks, own_s, strict=True)
    ]


def _with_causes(spent: Spent, excess_s: Seconds, rest: str) -> dict[str, Seconds]:
    """`rest` is the part for waiting that no rank's extra work explains."""
    budget = dict(spent.own)
    waiting_s, total_s = budget.pop("waiting_s"), excess_s.sum(axis=0)
    explained_s = np.minimum(waiting_s, total_s)
    budget["bubble_s"] = budget["imbalance_s"] = np.zeros_like(waiting_s)
    budget[rest] = waiting_s - explained_s
    scale = np.divide(explained_s, total_s, out=np.zeros_like(total_s), where=total_s > 0)
    for part, more_s in zip(_WAITING_FOR.values(), excess_s, strict=True):
        budget[part] = budget[part] + more_s * scale
    return budget


def _own_time(traced: Traced, transfers: Transfers) -> Spent:
    trace, steps, collectives = traced.trace, traced.steps, traced.trace.collectives
    moving_from_s = np.maximum(collectives.end_s - transfers.transfer_s, collectives.start_s)
    moving, waiting = Spans(moving_from_s, collectives.end_s), Spans(collectives.start_s, moving_from_s)
    claims = {
        "compute_s": trace.compute,
        "transfer_s": moving,
        "checkpoint_s": trace.checkpoints,
        "data_s": trace.data_waits,
        "host_copy_s": trace.host_copies,
        "waiting_s": waiting,
    }
    counted, everything = Cover.of(steps), Cover.of(steps, collectives)
    outside = counted.gaps(everything.start_s[0], everything.end_s[-1])
    own: dict[str, Seconds] = {}
    taken, taken_s, hiding = Cover.of(), np.zeros(len(steps.start_s)), Cover.of()
    for part in _GPU_ORDER if trace.on_gpu else _HOST_ORDER:
        if part == "transfer_s":
            hiding = taken
        taken, before_s = Cover.of(taken, claims[part]), taken_s
        taken_s = np.maximum(taken.within(steps), before_s)
        own[part] = taken_s - before_s
    own["host_idle_s"] = np.maximum(steps.end_s - steps.start_s - taken_s, 0)

    transfer_s = shared_out(moving, outside)
    waiting_s = shared_out(waiting, Cover.of(outside, moving))
    step = np.searchsorted(counted.start_s, collectives.start_s, side="right") - 1
    begun = (step >= 0) & (collectives.start_s < counted.end_s[step])
    columns = (begun, transfer_s + waiting_s, transfer_s, shared_out(moving, Cover.of(outside, hiding)))
    by_call = np.stack([np.bincount(trace.call_of, each, len(trace.calls)) for each in columns], axis=1)
    matched_s = float((transfer_s + waiting_s)[transfers.matched].sum())
    return Spent(traced, own, {}, by_call.astype(np.float64), matched_s, transfers.sends)
