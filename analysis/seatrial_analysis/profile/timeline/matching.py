"""How long each collective's transfer takes, without the wait for the last rank.

Ranks' clocks differ, so no moment of one is compared with a moment of another. But the rank that comes
last to a collective waits for nobody: the shortest of its durations is the transfer.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.steps import ALL_REDUCE, ALL_TO_ALL, SEND_RECV
from seatrial_analysis.profile.timeline.cover import Cover, Seconds
from seatrial_analysis.profile.timeline.windows import ONE_JOB, Traced, Window
from seatrial_analysis.profile.trace import Call, Spans

_SIZE_MAY_DIFFER = (ALL_TO_ALL, "other")  # from rank to rank
_SAMPLED = 128
_RESOLUTION_S = 1e-6
_MIN_PAIRS = 5  # to overrule the step numbers
_CLEARLY_BETTER = 0.2
_PACE_RATIO = 1.25
_ENDS_APART = 0.5  # of the transfer
_HEAD_START, _NO_START = 0.01, 0.1  # of the step; and of that head start


@dataclass(frozen=True, slots=True)
class Transfers:
    """For each collective of one trace."""

    transfer_s: Seconds
    matched: NDArray[np.bool_]  # else its transfer may hold waiting
    sends: bool = False  # some are sends or receives


@dataclass(frozen=True, slots=True)
class _Series:
    """One rank's like collectives, in order."""

    member: int
    traced: Traced
    at: NDArray[np.intp]
    end_s: Seconds
    duration_s: Seconds
    first: int  # in the window's steps
    counted: int  # in those steps


def match(window: Window) -> list[Transfers]:
    found = [
        Transfers(spans.end_s - spans.start_s, np.zeros(len(spans.end_s), np.bool_))
        for spans in (traced.trace.collectives for traced in window)
    ]
    like: dict[Call, list[_Series]] = defaultdict(list)
    for member, traced in enumerate(window):
        for call, series in _series(member, traced).items():
            like[call].append(series)
    _refuse_strangers(window, like)
    senders: set[int] = set()
    for call, peers in like.items():
        is_send = call.kind == SEND_RECV and (call.size_bytes is not None or not _is_all_to_all(peers))
        if is_send:
            senders.update(series.member for series in peers)
        if len(peers) < 2 or call.group_size == 1:
            continue
        if is_send:
            _by_the_quickest(peers, found)
        else:
            _by_order(call, peers, found)
    return [replace(transfers, sends=member in senders) for member, transfers in enumerate(found)]


def _is_all_to_all(peers: list[_Series]) -> bool:
    """With no size, it has the kernel of a pipeline's batched sends. But it ends on all ranks at once."""
    lead = _lead(peers)
    for series in (series for series in peers if series is not lead):
        ours, theirs = _paired(lead, series)
        if abs(series.counted - lead.counted) > _slack(lead) or not len(ours):
            return False
        apart_s = series.end_s[theirs] - lead.end_s[ours]
        transfer_s = np.median(np.minimum(series.duration_s[theirs], lead.duration_s[ours]))
        if np.quantile(np.abs(apart_s - np.median(apart_s)), 0.75) > _ENDS_APART * transfer_s:
            return False
    # So do the messages between just two stages. But the second has nothing to do until the first of them.
    before = [_computed_before(series) for series in peers]
    return max(before) < _HEAD_START or min(before) > _NO_START * max(before)


def _computed_before(series: _Series) -> float:
    """The share of its median step for which the rank computes before the step's first of these."""
    steps, start_s = series.traced.steps, series.end_s - series.duration_s
    first_s = np.append(start_s, np.inf)[np.searchsorted(start_s, steps.start_s - _RESOLUTION_S)]
    opening = Spans(steps.start_s, np.clip(first_s, steps.start_s, steps.end_s))
    step_s = np.maximum(steps.end_s - steps.start_s, _RESOLUTION_S)
    return float(np.median(Cover.of(series.traced.trace.compute).within(opening) / step_s))


def _series(member: int, traced: Traced) -> dict[Call, _Series]:
    trace, steps = traced.trace, traced.steps
    keys = [replace(call, size_bytes=None) if call.kind in _SIZE_MAY_DIFFER else call for call in trace.calls]
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    code_of = np.array([codes[key] for key in keys], np.intp)[trace.call_of]
    order = np.argsort(code_of, kind="stable")
    parts = np.split(order, np.searchsorted(code_of[order], np.arange(1, len(codes))))
    series = {}
    for key, at in zip(codes, parts, strict=False):
        start_s, end_s = trace.collectives.start_s[at], trace.collectives.end_s[at]
        first, past = np.searchsorted(start_s, [steps.start_s[0], steps.end_s[-1]]).tolist()
        if len(at):
            series[key] = _Series(member, traced, at, end_s, end_s - start_s, first, past - first)
    return series


def _lead(peers: list[_Series]) -> _Series:
    return sorted(peers, key=lambda series: series.counted)[len(peers) // 2]


def _slack(lead: _Series) -> int:
    """A GPU lags its host, so a step's last collectives may fall on either side of its end."""
    slack = max(1, lead.counted // (2 * len(lead.traced.numbers)))
    return slack if lead.traced.trace.step_numbers else max(slack, lead.counted // 4)


def _paired(lead: _Series, other: _Series) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    shift = 0 if other is lead else _shift(lead, other)
    ours = np.arange(max(0, -shift), min(len(lead.at), len(other.at) - shift))
    return ours, ours + shift


def _by_order(call: Call, peers: list[_Series], found: list[Transfers]) -> None:
    lead = _lead(peers)
    shortest_s, takers = np.full(len(lead.at), np.inf), np.zeros(len(lead.at), np.intp)
    pairs = []
    for series in peers:
        if abs(series.counted - lead.counted) > _slack(lead):
            continue
        ours, theirs = _paired(lead, series)
        if call.group_ranks and call.kind == ALL_REDUCE:
            _refuse_another_pace(lead, series, ours, theirs)
        shortest_s[ours] = np.minimum(shortest_s[ours], series.duration_s[theirs])
        takers[ours] += 1
        pairs.append((found[series.member], series.at[theirs], ours))
    for transfers, at, ours in pairs:
        transfers.transfer_s[at] = shortest_s[ours]
        transfers.matched[at] = takers[ours] > 1


def _shift(lead: _Series, other: _Series) -> int:
    """From an index of the lead's to the other's. A collective ends on all ranks at once, so under the right
    shift, the ends differ by one constant: that of the clocks."""
    guess = other.first - lead.first
    reach = min(len(lead.at) // 3, len(other.at) // 3, _SAMPLED)
    shifts = guess + np.arange(-reach, reach + 1)
    low, high = max(0, -int(shifts[0])), min(len(lead.at), len(other.at) - int(shifts[-1]))
    if high - low < _MIN_PAIRS:
        return guess
    ours = np.linspace(low, high - 1, min(high - low, _SAMPLED)).astype(np.intp)
    apart_s = other.end_s[ours + shifts[:, None]] - lead.end_s[ours]
    scatter_s = np.abs(np.diff(apart_s, axis=1)).mean(axis=1)
    best = int(scatter_s.argmin())
    return (
        int(shifts[best]) if scatter_s[best] + _RESOLUTION_S < _CLEARLY_BETTER * scatter_s[reach] else guess
    )


def _by_the_quickest(peers: list[_Series], found: list[Transfers]) -> None:
    """A trace does not say whom a send is for. Of like ones, some find their partner ready."""
    quick_s = np.quantile(np.concatenate([series.duration_s for series in peers]), 0.25, method="lower")
    for series in peers:
        found[series.member].transfer_s[series.at] = np.minimum(series.duration_s, quick_s)
        found[series.member].matched[series.at] = True


def _refuse_another_pace(
    lead: _Series, other: _Series, ours: NDArray[np.intp], theirs: NDArray[np.intp]
) -> None:
    if len(ours) < _MIN_PAIRS - 2:
        return
    sides = ((lead, ours), (other, theirs))
    quick_s, slow_s = sorted(float(series.end_s[at[-1]] - series.end_s[at[0]]) for series, at in sides)
    typical_s = sorted(float(np.median(np.diff(series.end_s[at]))) for series, at in sides)
    slack_s = min(float(series.duration_s[at].max()) for series, at in sides)
    if slow_s > _PACE_RATIO * quick_s + slack_s and typical_s[1] > _PACE_RATIO * typical_s[0]:
        raise InputError(
            f"{lead.traced.trace.source} and {other.traced.trace.source} do not keep pace: the same "
            f"all-reduces are spread over {quick_s:.3g} s in one and {slow_s:.3g} s in the other; {ONE_JOB}"
        )


def _refuse_strangers(window: Window, like: dict[Call, list[_Series]]) -> None:
    """The members of a group make the same all-reduces."""
    sizes: dict[tuple[str, tuple[int, ...]], dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for call, peers in like.items():
        if call.kind == ALL_REDUCE and call.size_bytes and call.group_ranks:
            for series in (series for series in peers if series.counted):
                sizes[call.group, call.group_ranks][series.member].add(call.size_bytes)
    for by_member in sizes.values():
        (first, ours), *others = by_member.items()
        for member, theirs in others:
            if max(ours) not in theirs and max(theirs) not in ours:
                raise InputError(
                    f"{window[first].trace.source} and {window[member].trace.source} all-reduce different "
                    f"sizes in one group ({max(ours):,} and {max(theirs):,} bytes); {ONE_JOB}"
                )
