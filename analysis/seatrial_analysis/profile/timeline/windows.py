"""Which traces show the same steps of one job, and which of those steps are typical."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET, Note
from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.steps import ALL_REDUCE
from seatrial_analysis.profile.timeline.cover import Cover
from seatrial_analysis.profile.timeline.rhythm import FAR_LONGER, begun_within, named
from seatrial_analysis.profile.trace import RankTrace, Spans

_WARM_UP_RATIO = 1.5  # to the longest of the later steps
_CUT_OFF_SHARE = 0.5  # of the other steps' median, in time and in compute
_STRAY_STEPS = 0.1  # less compute than this outside whole steps is no part of one
_TELLING_LAUNCHES = 8  # in a step
_GRADIENT_BYTES = 1024  # smaller all-reduces are of losses and counts
ONE_JOB = "give the traces of one job"


@dataclass(frozen=True, slots=True)
class Traced:
    """One trace, and its steps that count."""

    trace: RankTrace
    rank: int
    numbers: NDArray[np.int64]
    steps: Spans
    steps_held: float  # by the whole trace, which its totals are of

    def only(self, numbers: NDArray[np.int64]) -> "Traced":
        kept = np.isin(self.numbers, numbers)
        steps = Spans(self.steps.start_s[kept], self.steps.end_s[kept])
        return replace(self, numbers=self.numbers[kept], steps=steps)


Window = Sequence[Traced]  # of different ranks, over the same steps


def windows_of(traces: Sequence[RankTrace], notes: list[Note]) -> tuple[list[Window], list[Traced]]:
    """The windows to measure, and every trace but for copies."""
    _refuse_other_jobs(traces)
    traces = _without_copies(traces, notes)
    _refuse_other_recordings(traces)
    left_out: dict[str, set[int]] = {}
    each: list[Traced] = []
    for trace, rank in zip(traces, _ranks(traces, notes), strict=True):
        each.append(_typical_steps(trace, rank, left_out))
    _refuse_other_models(each)
    each = _without_interludes(each, left_out)
    windows = _together(each, left_out) if len(traces[0].step_numbers) else _in_turn(each)
    joined = {traced.rank for window in windows if len(window) > 1 for traced in window}
    for lone in [window for window in windows if len(window) == 1 and window[0].rank in joined]:
        left_out.setdefault("traced on one rank only", set()).update(lone[0].numbers.tolist())
    windows = [window for window in windows if len(window) > 1 or window[0].rank not in joined]
    for why, numbers in left_out.items():
        notes.append(Note(FLEET, f"left out as {why}: {named(sorted(numbers))}"))
    return windows, each


def _refuse_other_jobs(traces: Sequence[RankTrace]) -> None:
    facts: tuple[Callable[[RankTrace], str | None], ...] = (
        lambda trace: f"is of a job of {trace.world_size:,} ranks" if trace.world_size else None,
        lambda trace: f"uses {trace.backend}" if trace.backend else None,
        lambda trace: "names no rank" if trace.rank is None else "names its rank",
        lambda trace: "has GPU kernels" if trace.on_gpu else "has no GPU kernels",
        lambda trace: "marks its steps" if len(trace.step_numbers) else "marks no steps",
    )
    for fact in facts:
        sources = {said: trace.source for trace in reversed(traces) if (said := fact(trace))}
        if len(sources) > 1:
            (one, first), (other, second) = list(sources.items())[:2]
            raise InputError(f"{first} {one}, but {second} {other}; {ONE_JOB}, recorded alike")


def _refuse_other_recordings(traces: Sequence[RankTrace]) -> None:
    """The recorder makes one window a job."""
    advice = f"{ONE_JOB}: name its files or move the others away, and record each job into its own folder"
    recorded = [trace for trace in traces if trace.recorded]
    firsts: dict[int | None, RankTrace] = {}
    for trace in recorded:
        if (first := firsts.setdefault(trace.rank, trace)) is not trace:
            raise InputError(
                f"{first.source} and {trace.source} are two recordings of rank {trace.rank or 0}, so they "
                f"are of two jobs; {advice}"
            )
    for trace in recorded[1:]:
        if trace.step_numbers and set(trace.step_numbers).isdisjoint(recorded[0].step_numbers):
            raise InputError(
                f"{recorded[0].source} and {trace.source} are recordings with no step in common; {advice}"
            )


def _refuse_other_models(each: Sequence[Traced]) -> None:
    """A rank's gradients keep their sizes from window to window."""
    firsts: dict[int, tuple[RankTrace, set[int]]] = {}
    for traced in each:
        theirs = {call.size_bytes or 0 for call in traced.trace.calls if call.kind == ALL_REDUCE}
        if max(theirs, default=0) < _GRADIENT_BYTES:
            continue
        first, ours = firsts.setdefault(traced.rank, (traced.trace, theirs))
        if max(ours) not in theirs and max(theirs) not in ours:
            raise InputError(
                f"{first.source} and {traced.trace.source} are both of rank {traced.rank}, but all-reduce "
                f"different sizes ({max(ours):,} and {max(theirs):,} bytes); {ONE_JOB}"
            )


def _without_interludes(each: Sequence[Traced], left_out: dict[str, set[int]]) -> list[Traced]:
    """On every rank, and with the next step where a rank spends that waiting for the others to finish."""
    interludes = {number for traced in each for number in traced.trace.interludes}
    if not interludes:
        return list(each)
    longest_s, usual_s, after = 0.0, [], set[int]()
    for traced in each:
        numbers, steps = np.asarray(traced.trace.step_numbers), traced.trace.steps
        step_s = steps.end_s - steps.start_s
        usual_s.append(np.median(step_s))
        longest_s = step_s[np.isin(numbers, traced.trace.interludes)].max(initial=longest_s)
        waits = np.isin(numbers - 1, list(interludes)) & (step_s > FAR_LONGER / 2 * usual_s[-1])
        after.update(numbers[waits].tolist())
    usual = seconds_text(float(np.median(usual_s)))
    why = f"other work, such as an evaluation, of up to {seconds_text(longest_s)} against {usual} a step"
    if any(traced.trace.recorded for traced in each):
        why += " (the recorder's reads and energy still include it)"
    left_out[why] = interludes
    if after - interludes:
        left_out["waiting for that work to end on other ranks"] = after - interludes
    kept = [traced.only(np.setdiff1d(traced.numbers, list(interludes | after))) for traced in each]
    return [new if len(new.numbers) else old for new, old in zip(kept, each, strict=True)]


def _without_copies(traces: Sequence[RankTrace], notes: list[Note]) -> list[RankTrace]:
    kept: dict[object, RankTrace] = {}
    for trace in traces:
        spans = (trace.steps, trace.compute, trace.collectives)
        key = (trace.rank, *((len(s.start_s), s.start_s.sum(), s.end_s.sum()) for s in spans))
        if key in kept:
            notes.append(Note(FLEET, f"{trace.source} is a copy of {kept[key].source}, and is left out"))
        kept.setdefault(key, trace)
    return list(kept.values())


def _ranks(traces: Sequence[RankTrace], notes: list[Note]) -> list[int]:
    if traces[0].rank is not None:
        return [trace.rank or 0 for trace in traces]
    ranks: list[int] = []
    seen: dict[int, set[int]] = {}
    for trace in traces:
        # Without collectives it is one process, so its traces are windows.
        steps = set(trace.step_numbers or [0]) if len(trace.call_of) else set()
        ranks.append(next(rank for rank in count() if not steps & seen.setdefault(rank, set())))
        seen[ranks[-1]] |= steps
        if len(trace.call_of) or trace.backend:
            notes.append(Note(f"rank{ranks[-1]}", f"{trace.source} names no rank, and is listed as this one"))
    return ranks


def _typical_steps(trace: RankTrace, rank: int, left_out: dict[str, set[int]]) -> Traced:
    if not len(trace.step_numbers):
        busy = Cover.of(trace.compute, trace.collectives, trace.host_copies, trace.data_waits)
        if not len(busy.start_s) or busy.end_s[-1] <= busy.start_s[0]:
            raise InputError(f"{trace.source} holds no steps and no work; profile while the job trains")
        return Traced(trace, rank, np.zeros(1, np.int64), Spans(busy.start_s[:1], busy.end_s[-1:]), 1)
    numbers, steps = np.asarray(trace.step_numbers, np.int64), trace.steps
    if len(np.unique(numbers)) < len(numbers):
        raise InputError(f"{trace.source} marks a step twice; give one trace for each rank, not a merged one")
    if not (steps.end_s > steps.start_s).any():
        raise InputError(f"{trace.source}: its steps take no time; profile while the job trains")
    compute = Cover.of(trace.compute)
    compute_s = compute.within(steps)
    # A step that was merely quick has all its launches, so they measure work better than time does.
    launches = begun_within(trace.compute, steps)
    by_launches = np.median(launches) >= _TELLING_LAUNCHES
    work = launches.astype(np.float64) if by_launches else compute_s
    # A checkpoint makes a step long, and is no warm-up.
    step_s = steps.end_s - steps.start_s - Cover.of(trace.checkpoints).within(steps)
    is_interlude = np.isin(numbers, trace.interludes)
    whole = np.flatnonzero(~is_interlude)
    for edge in (-1, 0):
        at, others = whole[edge], np.delete(whole, edge)
        if len(others) and all(
            s[at] <= _CUT_OFF_SHARE * np.median(s[others]) for s in (steps.end_s - steps.start_s, work)
        ):
            left_out.setdefault("cut off", set()).add(int(numbers[at]))
            whole = others
    kept = whole
    longest_s = step_s[whole[len(whole) // 2 :]].max()
    while (
        len(whole) > 2 and kept[0] < whole[len(whole) // 2] and step_s[kept[0]] > _WARM_UP_RATIO * longest_s
    ):
        left_out.setdefault("warm-up", set()).add(int(numbers[kept[0]]))
        kept = kept[1:]
    all_work = len(trace.compute.start_s) if by_launches else float((compute.end_s - compute.start_s).sum())
    outside = float(all_work - work[whole].sum() - work[is_interlude].sum())
    stray = outside / typical if (typical := float(work[kept].mean())) > 0 else 0.0
    held = len(whole) + (stray if stray > _STRAY_STEPS else 0)
    return Traced(trace, rank, numbers, steps, held).only(numbers[kept])


def _together(each: Sequence[Traced], left_out: dict[str, set[int]]) -> list[Window]:
    """A window takes in traces for as long as they all have a step in common."""
    _refuse_repeats(each)
    groups: list[tuple[NDArray[np.int64], list[Traced]]] = []
    for traced in sorted(each, key=lambda traced: (traced.numbers.min(), traced.rank)):
        if groups and len(common := np.intersect1d(groups[-1][0], traced.numbers)):
            groups[-1] = common, [*groups[-1][1], traced]
        else:
            groups.append((traced.numbers, [traced]))
    explained = set[int]().union(*left_out.values())
    for common, members in groups:
        if odd := {int(n) for traced in members for n in np.setdiff1d(traced.numbers, common)} - explained:
            left_out.setdefault("not traced on every rank", set()).update(odd)
    return [[traced.only(common) for traced in members] for common, members in groups]


def _refuse_repeats(each: Sequence[Traced]) -> None:
    sources: dict[tuple[int, int], Traced] = {}
    for traced in each:
        for number in traced.numbers.tolist():
            if (other := sources.setdefault((traced.rank, number), traced)) is not traced:
                raise InputError(
                    f"{other.trace.source} and {traced.trace.source} both hold step {number} of rank "
                    f"{traced.rank}, so they are of two runs; {ONE_JOB}"
                )


def _in_turn(each: Sequence[Traced]) -> list[Window]:
    """With no steps to go by, every rank's n-th trace is of one window."""
    windows: dict[int, list[Traced]] = {}
    turns: dict[int, int] = {}
    for traced in sorted(each, key=lambda traced: traced.steps.start_s[0]):
        turn = turns[traced.rank] = turns.get(traced.rank, -1) + 1
        windows.setdefault(turn, []).append(replace(traced, numbers=np.array([turn])))
    return list(windows.values())
