"""What work a rank does in a step, and which ranks do the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.profile.steps import Operator
from seatrial_analysis.profile.timeline.rhythm import in_interludes
from seatrial_analysis.profile.timeline.windows import Traced
from seatrial_analysis.profile.unknowns import total

# Rank 0 also logs, and a trace's edges cut through a step.
_TOLERANCE = 0.03
_TRAFFIC_TOLERANCE = 0.25
_ATTENTION = re.compile(r"attention|attn|fmha|flash_[fb]wd", re.IGNORECASE)
_Key = tuple[str, str, str | None]


@dataclass(frozen=True, slots=True)
class Work:
    """Of one rank, in one step."""

    operators: Mapping[_Key, Operator]
    launches: float  # kernels, or the host's outermost operators
    traffic: Mapping[tuple[str, int | None], float]  # collectives, by kind and group size
    sends: bool  # to single ranks, as a pipeline stage does
    shaped: bool  # the shapes of most of its compute are known
    flops: float
    unsized_s: float  # in attention whose shapes do not tell its work, as on packed sequences
    samples: float | None
    to_device_bytes: float | None
    to_host_bytes: float | None
    device_model: str | None


def work_of(traces: Sequence[Traced], *, sends: bool) -> Work:
    """From all of one rank's windows."""
    steps = sum(traced.steps_held for traced in traces)
    whole = [traced.trace for traced in traces]
    operators = merged([operator for trace in whole for operator in trace.operators], 1 / steps)
    traffic: dict[tuple[str, int | None], float] = defaultdict(float)
    lengths_s = []
    for trace in whole:
        compute, call_of = trace.compute, trace.call_of[~in_interludes(trace, trace.collectives.start_s)]
        lengths_s.append((compute.end_s - compute.start_s)[~in_interludes(trace, compute.start_s)])
        for index, calls in Counter(call_of.tolist()).items():
            traffic[trace.calls[index].kind, trace.calls[index].group_size] += calls / steps
    compute_s = sum(float(each.sum()) for each in lengths_s) / steps

    return Work(
        operators=operators,
        launches=sum(map(len, lengths_s)) / steps,
        traffic=traffic,
        sends=sends,
        shaped=sum(each.seconds for each in operators.values() if each.shapes) > compute_s / 2,
        flops=sum(each.flops or 0 for each in operators.values()),
        unsized_s=sum(each.seconds for each in operators.values() if _is_unsized(each)),
        samples=next((trace.recorded.samples_per_step for trace in whole if trace.recorded), None),
        to_device_bytes=total((trace.to_device_bytes for trace in whole), 1 / steps),
        to_host_bytes=total((trace.to_host_bytes for trace in whole), 1 / steps),
        device_model=whole[0].device_model,
    )


def merged(operators: Sequence[Operator], scale: float) -> dict[_Key, Operator]:
    """Like ones added up, and scaled."""
    like: dict[_Key, list[Operator]] = defaultdict(list)
    for operator in operators:
        like[operator.name, operator.shapes, operator.dtype].append(operator)

    return {
        key: replace(
            same[0],
            calls=sum(each.calls for each in same) * scale,
            seconds=sum(each.seconds for each in same) * scale,
            flops=total((each.flops for each in same), scale),
            moved_bytes=total((each.moved_bytes for each in same), scale),
        )
        for key, same in like.items()
    }


def roles_of(works: Mapping[int, Work]) -> dict[int, str]:
    """Each is named after its first rank."""
    firsts: list[int] = []
    first_of = {}
    for rank, work in works.items():
        first_of[rank] = next((first for first in firsts if _is_same(work, works[first])), rank)
        if first_of[rank] == rank:
            firsts.append(rank)
    return {
        rank: f"like rank {first}" if len(firsts) > 1 else "all alike" for rank, first in first_of.items()
    }


def has_same_task(one: Work, other: Work) -> bool:
    """The same operators and collectives, on inputs of any size."""
    names = [{key[0] for key in work.operators} for work in (one, other)]
    return _has_same_traffic(one, other) and all(
        sum(each.seconds for each in work.operators.values() if each.name not in theirs)
        <= _TOLERANCE * _seconds(work)
        for work, theirs in ((one, names[1]), (other, names[0]))
    )


def is_near(one: float | None, other: float | None, tolerance: float = _TOLERANCE) -> bool:
    return one is None or other is None or abs(one - other) <= tolerance * max(one, other)


def _is_same(one: Work, other: Work) -> bool:
    # Without shapes, the count of kernels and the bytes fed to them are all that shows other work.
    fed_alike = is_near(one.launches, other.launches) and is_near(one.to_device_bytes, other.to_device_bytes)
    return (
        one.device_model == other.device_model
        and is_near(one.flops, other.flops)
        and is_near(one.samples, other.samples)
        and (fed_alike or (one.shaped and other.shaped))
        and _has_same_traffic(one, other)
        and _is_within(one, other)
        and _is_within(other, one)
    )


def _has_same_traffic(one: Work, other: Work) -> bool:
    return all(
        is_near(one.traffic.get(key, 0), other.traffic.get(key, 0), _TRAFFIC_TOLERANCE)
        or max(one.traffic.get(key, 0), other.traffic.get(key, 0)) < 1  # not in every step
        for key in {*one.traffic, *other.traffic}
    )


def _is_within(one: Work, other: Work) -> bool:
    """Whether next to none of its time is in calls that the other does not make."""
    extra_s = 0.0
    for key, operator in one.operators.items():
        theirs = other.operators[key].calls if key in other.operators else 0
        if operator.calls > theirs and not _is_unsized(operator):
            extra_s += operator.seconds * (1 - theirs / operator.calls)
    return extra_s <= _TOLERANCE * _seconds(one)


def _is_unsized(operator: Operator) -> bool:
    return operator.flops is None and bool(_ATTENTION.search(operator.name))


def _seconds(work: Work) -> float:
    return sum(operator.seconds for operator in work.operators.values())
