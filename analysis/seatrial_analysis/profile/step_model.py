"""A step that can be asked "what if". With nothing changed, it gives back the step that it was made from."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.facts import Curve, scaling_curve, traced
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.loading import loader_busy_share, loader_sets_pace, reads_storage
from seatrial_analysis.profile.report import RUN, TRACE
from seatrial_analysis.profile.roofline import memory_bound_share
from seatrial_analysis.profile.steps import (
    ALL_GATHER,
    ALL_REDUCE,
    ALL_TO_ALL,
    BARRIER,
    SEND_RECV,
    Budget,
    Collectives,
    JobSteps,
)
from seatrial_analysis.profile.unknowns import mean, ratio
from seatrial_analysis.wording import count

_HOP_S = 5e-6
_TINY_BYTES = 4096  # all latency, on any link
_BACKWARD_SHARE = 2 / 3  # of compute: what gradients can hide behind
_QUEUED_CALLS = 1.5  # exposed; midway between one and two, so that no noise decides
_BLOCKING_SHARE = 0.05  # hidden, under which a job is taken not to overlap at all
_NOTABLE_SHARE = 0.10  # of the step


@dataclass(frozen=True, slots=True)
class Factors:
    """What the time of each part is multiplied by."""

    arithmetic: float = 1.0
    memory: float = 1.0
    bandwidth: float = 1.0
    latency: float = 1.0
    imbalance: float = 1.0
    bubble: float = 1.0
    reading: float = 1.0
    decoding: float = 1.0
    checkpoint: float = 1.0
    host_copy: float = 1.0
    host_idle: float = 1.0
    waits_follow_compute: bool = True  # imbalance and bubbles are other ranks' compute


@dataclass(frozen=True, slots=True)
class Transfer:
    wire_s: float  # which a faster link shortens
    latency_s: float
    of: Collectives | None = None
    network_s: float | None = None  # of `wire_s`, where the rest is known to be spent inside a domain


@dataclass(frozen=True, slots=True)
class Stream:
    """Transfers that queue behind each other, beside compute."""

    transfers: tuple[Transfer, ...]
    window_s: float = 0.0  # of the compute that can hide them
    tail_share: float = 1.0  # of them, which nothing hides however fast they are

    def total_s(self, factors: Factors) -> float:
        return sum(t.wire_s * factors.bandwidth + t.latency_s * factors.latency for t in self.transfers)

    def exposed_s(self, factors: Factors, compute: float) -> float:
        total_s = self.total_s(factors)
        return max(total_s - self.window_s * compute, total_s * self.tail_share)


@dataclass(frozen=True, slots=True)
class StepModel:
    source: str
    gpus: int
    budget: Budget  # but for its transfers, which are the streams'
    streams: tuple[Stream, ...]
    assumptions: tuple[str, ...]
    memory_share: float | None = None  # of compute
    reading_share: float = 1.0  # of the loader's time; the rest is decoding
    loader_s: float | None = None  # for a batch, where it runs beside the step and sets its pace
    storage_s: float = 0.0  # for which shared storage is busy with each step's data
    window_s: float = 0.0  # of the compute that hides transfers, which all streams share

    def step_s(self, factors: Factors | None = None) -> float:
        factors, budget, memory = factors or Factors(), self.budget, self.memory_share or 0.0
        compute = (1 - memory) * factors.arithmetic + memory * factors.memory
        waits_s = budget.imbalance_s * factors.imbalance + budget.bubble_s * factors.bubble
        loading = self.reading_share * factors.reading + (1 - self.reading_share) * factors.decoding
        busy_s = (
            budget.compute_s * compute
            + waits_s * (compute if factors.waits_follow_compute else 1.0)
            + max(
                sum(stream.exposed_s(factors, compute) for stream in self.streams),
                sum(stream.total_s(factors) for stream in self.streams) - self.window_s * compute,
            )
            + budget.host_copy_s * factors.host_copy
            + budget.host_idle_s * factors.host_idle
        )
        fed_s = busy_s + budget.data_s * loading if self.loader_s is None else self.loader_s * loading
        return max(busy_s, fed_s, self.storage_s * factors.reading) + budget.checkpoint_s * factors.checkpoint

    def with_transfers(self, changed: Callable[[Transfer], Transfer]) -> "StepModel":
        streams = (replace(each, transfers=tuple(map(changed, each.transfers))) for each in self.streams)
        return replace(self, streams=tuple(streams))


def model_step(inputs: Inputs) -> StepModel | None:
    """From a trace, or else from how a run's model scaled."""
    if steps := traced(inputs):
        model = _from_trace(inputs, steps)
        return model if model.step_s() > 0 else None
    curve = scaling_curve(inputs)
    return _from_curve(curve) if curve and len(curve.points) > 1 else None


def latency_s(each: Collectives, ranks: int) -> float:
    """Of a step's calls: trees where NCCL has them, and otherwise rings."""
    if each.kind in (SEND_RECV, ALL_TO_ALL):
        return each.calls * _HOP_S
    hops = 2 * math.log2(max(ranks, 1)) if each.kind in (ALL_REDUCE, BARRIER) else max(ranks - 1, 0)
    return each.calls * hops * _HOP_S


def _from_trace(inputs: Inputs, steps: JobSteps) -> StepModel:
    memory_share, how_split = memory_bound_share(inputs)
    assumptions = [*steps.assumptions, how_split]
    budget = _as_unprofiled(steps, assumptions)
    streams = _streams(steps)
    if streams:
        assumptions.append(
            "Compute hides no more transfer than it did, unless the link was keeping up; a group's last call "
            f"is never hidden. Latency ({_HOP_S * 1e6:g} µs a hop) does not fall with the link's rate."
        )
        if not steps.sees_waits:
            assumptions.append(
                "Too few ranks were traced to tell transfer from waiting for other ranks, so what the "
                "interconnect costs is an upper bound."
            )
    if steps.on_gpu and budget.host_idle_s >= _NOTABLE_SHARE * steps.step_s:
        assumptions.append(
            "Host time and device time add up. Where the GPU waits for launches, a faster one gains less."
        )
    hidden_s = sum(each.total_s(Factors()) - each.exposed_s(Factors(), 1.0) for each in streams)
    window_s = max([hidden_s, *(each.window_s for each in streams)])
    model = StepModel(TRACE, max(steps.world_size, 1), budget, streams, (), memory_share, window_s=window_s)
    if loader_sets_pace(steps):
        model = replace(model, loader_s=model.step_s() - budget.checkpoint_s)
        assumptions.append("The loader works ahead, beside the step, so the slower of the two sets the pace.")
    elif budget.data_s >= _NOTABLE_SHARE * steps.step_s and not steps.loads_in_step:
        assumptions.append(
            "The wait for data is too short or too uneven to show that the loader sets the pace, so it adds "
            "to the rest. If the loader cannot go faster, the other parts gain less."
        )
    reading_share, why = _reading_share(steps)
    assumptions += [why] * (budget.data_s > 0)
    return replace(model, assumptions=tuple(assumptions), reading_share=reading_share)


def _reading_share(steps: JobSteps) -> tuple[float, str]:
    if reads_storage(steps) is False:
        return 0.0, "The page cache served the reads, so waits for data are the loader's or the host's."
    if (busy := loader_busy_share(steps)) is None:
        return 1.0, "Waits for data are taken to be for storage. If the loader is decoding, it gains less."
    busy = min(busy, 1.0)
    return 1 - busy, f"The loader computed for {busy:.0%} of the time, which storage does not shorten."


def _as_unprofiled(steps: JobSteps, assumptions: list[str]) -> Budget:
    """The budget of the job's usual step, where the recorder shows that the window's were not like it."""
    budget = steps.budget
    usual_s = mean(each.unprofiled_step_s for each in steps.recorded)
    if steps.on_gpu and usual_s:
        overhead_s = min(steps.step_s - budget.checkpoint_s - usual_s, budget.host_idle_s)
        if overhead_s > 0:
            budget = replace(budget, host_idle_s=budget.host_idle_s - overhead_s)
            assumptions.append(f"Profiling added {seconds_text(overhead_s)} of host time, which is left out.")
    if spread_s := mean(ratio(each.checkpoint_s, each.checkpoint_every_steps) for each in steps.recorded):
        budget = replace(budget, checkpoint_s=spread_s)
        assumptions.append("A checkpoint's time is spread over the steps between two of them.")
    return budget


def _streams(steps: JobSteps) -> tuple[Stream, ...]:
    """One for each kind and group. Calls may overlap each other, so their times are fitted to the budget."""
    budget = steps.budget
    exposed_s = sum(each.exposed_s for each in steps.collectives)
    fit = budget.transfer_s / exposed_s if exposed_s > 0 else 0.0
    hidden_s = sum(max(each.transfer_s - each.exposed_s, 0.0) for each in steps.collectives)
    hidden_fit = min(fit or 1.0, 1.0, budget.compute_s / hidden_s) if hidden_s > 0 else 0.0
    alike: dict[tuple[str, str], list[Collectives]] = defaultdict(list)
    for each in steps.collectives:
        alike[each.kind, each.group].append(each)
    streams = [_stream(calls, steps, fit, hidden_fit) for calls in alike.values()]
    if exposed_s <= 0 < budget.transfer_s:
        streams.append(Stream((Transfer(budget.transfer_s, 0.0),)))
    return tuple(streams)


def _stream(calls: Sequence[Collectives], steps: JobSteps, fit: float, hidden_fit: float) -> Stream:
    transfers, exposed_s, total_s, last_s = [], 0.0, 0.0, 0.0
    for each in calls:
        own_s = each.exposed_s * fit + max(each.transfer_s - each.exposed_s, 0.0) * hidden_fit
        tiny = each.kind == BARRIER or (each.size_bytes is not None and each.size_bytes <= _TINY_BYTES)
        fixed_s = own_s if tiny else min(own_s, latency_s(each, each.group_size or steps.world_size))
        transfers.append(Transfer(own_s - fixed_s, fixed_s, each))
        exposed_s, total_s = exposed_s + each.exposed_s * fit, total_s + own_s
        last_s = max(last_s, own_s / max(each.calls, 1.0))
    hidden_s = total_s - exposed_s
    if hidden_s <= _BLOCKING_SHARE * total_s:
        return Stream(tuple(transfers), hidden_s, exposed_s / total_s if total_s > 0 else 1.0)
    if exposed_s > _QUEUED_CALLS * min(last_s, hidden_s):  # calls had queued up when compute ended
        return Stream(tuple(transfers), hidden_s, min(last_s, exposed_s) / total_s)
    # Parameters are gathered ahead of both passes.
    window_share = 1.0 if calls[0].kind == ALL_GATHER else _BACKWARD_SHARE
    window_s = max(hidden_s, window_share * steps.budget.compute_s)
    return Stream(tuple(transfers), window_s, exposed_s / total_s)


def _from_curve(curve: Curve) -> StepModel:
    first, last = curve.points[0], curve.points[-1]
    step_s = last.latency_s.value
    compute_s = step_s / max(curve.slowing(first.gpus, last.gpus), 1.0)
    imbalance_s = min(max(last.straggler_cost or 0.0, 0.0) * step_s, step_s - compute_s)
    transfer_s = step_s - compute_s - imbalance_s
    assumption = (
        f"From the run's {curve.name} on {count(last.gpus, 'device')}: the step on {first.gpus:,} counts as "
        "compute, and what it loses from there as the interconnect's, but for a straggler's cost."
    )
    budget = Budget(compute_s, transfer_s, imbalance_s, 0.0, 0.0, 0.0, 0.0, 0.0)
    return StepModel(RUN, last.gpus, budget, (Stream((Transfer(transfer_s, 0.0),)),), (assumption,))
