"""Joins the ranks' windows, budgets and stragglers into the job's typical step."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET, Note, Remarks
from seatrial_analysis.profile.amounts import capitalised
from seatrial_analysis.profile.parallelism import traced_degrees
from seatrial_analysis.profile.scatter import noise_of
from seatrial_analysis.profile.steps import Budget, Collectives, JobSteps, RankSteps
from seatrial_analysis.profile.timeline.blame import Rank, blame, sharing_cores
from seatrial_analysis.profile.timeline.budget import Spent, spend
from seatrial_analysis.profile.timeline.cover import Seconds
from seatrial_analysis.profile.timeline.notes import caveats
from seatrial_analysis.profile.timeline.windows import Traced, windows_of
from seatrial_analysis.profile.timeline.work import Work, merged, roles_of, work_of
from seatrial_analysis.profile.trace import RankTrace
from seatrial_analysis.profile.unknowns import mean
from seatrial_analysis.wording import count

_MOSTLY = 0.5
_NEARLY_ALL = 0.95
_NO_WAITS = "waiting for other ranks cannot be told from transfer, and all of it counts as transfer"


def steps_from_traces(traces: Sequence[RankTrace]) -> JobSteps:
    """Of any ranks of one job, with one or several windows of each."""
    if not traces:
        raise InputError("there is no trace to read")
    remarks = Remarks(notes=_reader_notes(traces))
    windows, each = windows_of(traces, remarks.notes)
    spent = [spend(window) for window in windows]
    by_rank: dict[int, list[Spent]] = {rank: [] for rank in sorted({traced.rank for traced in each})}
    traces_of: dict[int, list[Traced]] = defaultdict(list)
    for one in (one for window in spent for one in window):
        by_rank[one.traced.rank].append(one)
    for traced in each:
        traces_of[traced.rank].append(traced)
    works = {
        rank: work_of(traces_of[rank], sends=any(one.sends for one in own)) for rank, own in by_rank.items()
    }
    roles = roles_of(works)

    def mean_s(by_step: Iterable[Seconds]) -> float:
        return float(np.concatenate(list(by_step)).mean())

    parts_s = {
        part.name: float(np.mean([mean_s(one.budget[part.name] for one in own) for own in by_rank.values()]))
        for part in fields(Budget)
    }
    step_s = sum(parts_s.values())
    steps_s = np.concatenate([np.mean([one.step_s for one in window], axis=0) for window in spent])
    world_size = max(max(trace.world_size or 0 for trace in traces), max(by_rank) + 1)
    on_gpu = traces[0].on_gpu
    collective_s = sum(float(one.by_call[:, 1].sum()) for window in spent for one in window)
    matched = sum(one.matched_s for window in spent for one in window) / (collective_s or math.inf)
    alone = world_size == 1 and not collective_s and not traces[0].backend
    sees_waits = alone or matched >= _MOSTLY
    imbalance, shares_cores = "", False
    remarks.notes += caveats(spent, traces_of, step_s)
    if sees_waits and not alone:
        compared = _compared(spent, roles, works)
        imbalance = blame(compared, step_s, on_gpu=on_gpu, remarks=remarks)
        shares_cores = bool(sharing_cores(compared, on_gpu))
    limits = _limits(traces, len(by_rank), world_size, matched if collective_s else None)
    remarks.notes += [Note(FLEET, limit) for limit in limits]
    method = _method(on_gpu, bool(imbalance), any(work.sends for work in works.values()))
    operators = merged([each for work in works.values() for each in work.operators.values()], 1 / len(works))
    fullest = max(traces, key=lambda trace: trace.peak_memory_bytes or 0)
    collectives = _collectives(by_rank)
    tensor, stages, described = traced_degrees(each[0].trace, each[0].steps_held, collectives, world_size)
    return JobSteps(
        source=traces[0].source if len(each) == 1 else f"{len(each):,} traces, the first {traces[0].source}",
        world_size=world_size,
        on_gpu=on_gpu,
        steps=len(steps_s),
        step_s=step_s,
        step_noise=noise_of(steps_s, step_s),
        budget=Budget(**parts_s),
        ranks=[
            RankSteps(
                rank=rank,
                role=roles[rank],
                collectives=sum(len(traced.trace.call_of) for traced in traces_of[rank]),
                compute_s=mean_s(one.own["compute_s"] for one in own),
                waiting_s=mean_s(one.own["waiting_s"] for one in own),
                data_s=mean_s(one.own["data_s"] for one in own),
                host=own[0].traced.trace.host,
            )
            for rank, own in by_rank.items()
        ],
        collectives=collectives,
        slowdown=step_s / even_s if imbalance and (even_s := step_s - parts_s["imbalance_s"]) > 0 else None,
        imbalance=imbalance,
        findings=remarks.findings,
        notes=remarks.notes,
        assumptions=[f"{capitalised(text)}." for text in (*method, *limits)],
        sees_waits=sees_waits,
        sees_data=any(len(trace.data_waits.start_s) for trace in traces),
        operators=sorted(operators.values(), key=lambda operator: -operator.seconds),
        to_device_bytes=mean(work.to_device_bytes for work in works.values()),
        to_host_bytes=mean(work.to_host_bytes for work in works.values()),
        device_model=next((trace.device_model for trace in traces if trace.device_model), None),
        peak_memory_bytes=fullest.peak_memory_bytes,
        memory_capacity_bytes=fullest.memory_capacity_bytes,
        recorded=[last for rank in by_rank if (last := traces_of[rank][-1].trace.recorded)],
        pipeline_stages=stages,
        tensor_parallel=tensor,
        layout_described=described,
        shares_cores=shares_cores,
        loads_in_step=any(trace.loads_in_step for trace in traces),
    )


def _compared(
    spent: Sequence[Sequence[Spent]], roles: Mapping[int, str], works: Mapping[int, Work]
) -> list[Rank]:
    """The ranks of the fullest window, over every window that has them all."""
    windows = [{one.traced.rank: one for one in window} for window in spent]
    fullest = max(windows, key=len)
    windows = [window for window in windows if window.keys() >= fullest.keys()]
    return [
        Rank(
            rank,
            roles[rank],
            works[rank],
            {part: np.concatenate([window[rank].own[part] for window in windows]) for part in one.own},
            one.traced.trace.source,
            one.traced.trace.host,
        )
        for rank, one in sorted(fullest.items())
    ]


def _collectives(by_rank: Mapping[int, Sequence[Spent]]) -> list[Collectives]:
    """Groups that do alike side by side, such as each node's, are one row: a rank is in only one of them."""
    groups: dict[tuple[str, int | None, int | None, int], dict[str, tuple[int, ...]]] = defaultdict(dict)
    rows: dict[tuple[str, int | None, int | None, int], dict[int, Seconds]] = defaultdict(dict)
    for rank, own in by_rank.items():
        steps = sum(len(one.step_s) for one in own)
        for one in own:
            for call, figures in zip(one.traced.trace.calls, one.by_call, strict=True):
                if figures[0]:
                    # The stride tells a group of neighbours from one of the same size across nodes.
                    stride = call.group_ranks[1] - call.group_ranks[0] if len(call.group_ranks) > 1 else 0
                    key = (call.kind, call.group_size, call.size_bytes, stride)
                    rows[key][rank] = rows[key].get(rank, 0) + figures / steps
                    groups[key][call.group] = call.group_ranks
    found = []
    for key, of_rank in rows.items():
        calls, seconds, transfer_s, exposed_s = np.mean(list(of_rank.values()), axis=0).tolist()
        first, *more = groups[key]
        name = f"{first} and {len(more):,} like it" if more else first
        members = sorted(set(filter(None, groups[key].values())))
        found.append(
            Collectives(key[0], name, key[1], key[2], calls, seconds, transfer_s, exposed_s, members)
        )
    return sorted(found, key=lambda row: -row.seconds)


def _reader_notes(traces: Sequence[RankTrace]) -> list[Note]:
    """What is said of several ranks is said once."""
    ranks: dict[str, set[int]] = defaultdict(set)
    for trace in traces:
        for remark in trace.remarks:
            ranks[remark].add(-1 if trace.rank is None else trace.rank)
    return [
        Note(f"rank{min(of)}" if len(of) == 1 and min(of) >= 0 else FLEET, text) for text, of in ranks.items()
    ]


def _limits(traces: Sequence[RankTrace], traced: int, world_size: int, matched: float | None) -> list[str]:
    limits = []
    if not len(traces[0].step_numbers):
        limits.append("no steps are marked, so a whole trace counts as one: call the profiler's step()")
    if not any(len(trace.compute.start_s) for trace in traces):
        limits.append("no compute was traced: profile the thread and the device that train")
    if matched is None:
        if world_size > 1:
            limits.append("no collectives were traced, so waiting for other ranks is not seen")
    elif traced == 1:
        limits.append(f"one rank was traced, so {_NO_WAITS}: trace every rank")
    elif matched < _NEARLY_ALL:
        limits.append(
            f"{1 - matched:.0%} of the time in collectives has no counterpart in another trace; there, "
            f"{_NO_WAITS}: trace every rank over the same steps"
        )
    if 1 < traced < world_size:
        limits.append(
            f"{traced:,} of {count(world_size, 'rank')} were traced: they stand for the job, the others are "
            "not judged, and waiting for those counts as transfer"
        )
    return limits


def _method(on_gpu: bool, compared: bool, sends: bool) -> list[str]:
    said = ["compute is the time in which a kernel runs" if on_gpu else "compute is the host's operators"]
    if compared:
        said += [
            "a collective's transfer is its shortest duration on any rank, and the rest is waiting",
            "waiting is put down to what the busiest rank of that step did for longer",
        ]
    if compared and sends:
        said.append("a send's or a receive's transfer is at most the lower quartile of those of its size")
    return said
