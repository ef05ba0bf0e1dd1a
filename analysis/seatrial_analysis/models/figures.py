"""A model's figures at each device count: throughput, scaling, utilisation, latency, energy and cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from seatrial_analysis.hostlists import fold
from seatrial_analysis.models.evidence import Job, ModelRuns, Prices
from seatrial_analysis.models.results import Interval, ModelResult, ScalePoint
from seatrial_analysis.models.scalability import scores
from seatrial_analysis.models.stragglers import Straggler
from seatrial_analysis.outcomes import MEAN_POWER_W
from seatrial_analysis.results import TaskState
from seatrial_analysis.stats.intervals import log2_ratio, mapped, mean_interval, median_interval

_MILLION_SAMPLES_IN_HOURS = 1e6 / 3600  # over a throughput

Stragglers = Mapping[int, Sequence[Straggler]]  # by task


def measured_jobs(model: ModelRuns, *, with_deleted: bool) -> list[Job]:
    """The last to succeed at each count, by rising count: a retest replaces what it checks."""
    succeeded = [job for job in model.jobs if job.state is TaskState.SUCCEEDED and len(job.seconds)]
    latest = {job.gpus: job for job in succeeded if with_deleted or not job.deleted}
    return [latest[gpus] for gpus in sorted(latest)]


def throughput_of(model: ModelRuns, job: Job) -> Interval:
    """All its samples over all its time, so that slow iterations weigh what they cost."""
    samples = model.batch_size * job.gpus * job.steps_per_iteration
    return mapped(mean_interval(job.seconds), lambda seconds: samples / seconds)


def transport_of(job: Job) -> str | None:
    details = [rank.outcome.details for rank in job.ranks]
    if len({rank.node for rank in job.ranks}) == 1:
        return "within one node" if len(details) > 1 else None
    names = {each.get("nccl_network") or each.get("collectives", "") for each in details} - {"", "nccl"}
    return " and ".join(sorted(names)) or None


def model_results(
    models: Sequence[ModelRuns], prices: Prices, stragglers: Stragglers
) -> tuple[ModelResult, ...]:
    currency = prices.currency if prices.gpu_hour is not None or prices.kwh is not None else None
    results = []
    for model in models:
        jobs = measured_jobs(model, with_deleted=False)
        points = tuple(_point(model, job, jobs[0], prices, stragglers.get(job.task, ())) for job in jobs)
        if points:
            results.append(
                ModelResult(
                    model.model, model.configuration, model.hardware, model.parameters, currency, points
                )
            )
    return _mark_pareto_fronts(results)


def _point(
    model: ModelRuns, job: Job, first: Job, prices: Prices, stragglers: Sequence[Straggler]
) -> ScalePoint:
    throughput, base = throughput_of(model, job), throughput_of(model, first)
    score = scores({first.gpus: base.value, job.gpus: throughput.value})[-1]
    step_s = job.seconds.astype(np.float64) / job.steps_per_iteration
    latency = median_interval(step_s)
    powers_w = _figures(job, MEAN_POWER_W)
    power_w = sum(powers_w) if powers_w else None

    def per_rate(amount: float | None) -> Interval | None:
        return None if amount is None else mapped(throughput, lambda rate: amount / rate)

    def utilisation(flops_per_sample: float) -> Interval | None:
        peak = model.peak_tflops and model.peak_tflops * 1e12 * job.gpus
        return mapped(throughput, lambda rate: rate * flops_per_sample / peak) if peak else None

    def tail_s(percent: int) -> float:
        """Workers time each step; an iteration's length hides one slow step among many."""
        own = _figures(job, f"step_p{percent}_s")
        return max(float(np.median(own) if own else np.percentile(step_s, percent)), latency.value)

    tokens, memories = model.tokens_per_sample, _figures(job, "peak_memory_bytes")
    hourly_cost, hourly_co2_kg = _hourly(prices, job.gpus, power_w)
    return ScalePoint(
        job.gpus,
        job.task,
        fold(dict.fromkeys(rank.node for rank in job.ranks)),
        throughput,
        Interval(0.0, 0.0, 0.0) if job is first else log2_ratio(throughput, base),
        score.ideal,
        score.efficiency,
        latency,
        tail_s(95),
        max(tail_s(95), tail_s(99)),
        tokens_per_s=tokens and tokens * throughput.value,
        mfu=utilisation(model.model_flops_per_sample),
        hfu=utilisation(model.hardware_flops_per_sample),
        peak_memory_bytes=int(min(max(memories), 2**62)) if memories else None,
        joules_per_sample=per_rate(power_w),
        joules_per_token=power_w / throughput.value / tokens if power_w and tokens else None,
        cost_per_million_samples=per_rate(hourly_cost and hourly_cost * _MILLION_SAMPLES_IN_HOURS),
        co2_kg_per_million_samples=per_rate(hourly_co2_kg and hourly_co2_kg * _MILLION_SAMPLES_IN_HOURS),
        transport=transport_of(job),
        straggler=stragglers[0].rank.subject if stragglers else None,
        straggler_cost=stragglers[0].cost if stragglers else None,
        settings=dict(sorted({**job.ranks[0].outcome.details, **job.settings}.items())),
        first_loss=job.ranks[0].outcome.figures.get("first_loss"),
        last_loss=job.ranks[0].outcome.figures.get("last_loss"),
    )


def _figures(job: Job, name: str) -> list[float]:
    """Of every rank, or else of none."""
    values = [rank.outcome.figures.get(name, 0.0) for rank in job.ranks]
    return values if all(value > 0 for value in values) else []


def _hourly(prices: Prices, gpus: int, power_w: float | None) -> tuple[float | None, float | None]:
    """Cost and CO2. A cost with a part that is unknown is unknown."""
    kw = None if power_w is None else power_w / 1000
    co2_kg = None if kw is None or prices.co2_kg_per_kwh is None else kw * prices.co2_kg_per_kwh
    if (prices.kwh is None and prices.gpu_hour is None) or (prices.kwh and kw is None):
        return None, co2_kg
    return (prices.gpu_hour or 0) * gpus + (prices.kwh or 0) * (kw or 0), co2_kg


def _mark_pareto_fronts(results: Sequence[ModelResult]) -> tuple[ModelResult, ...]:
    """Among all the configurations and counts of one model. With no prices, the cost is device time."""
    rivals: dict[str, list[ScalePoint]] = defaultdict(list)
    for result in results:
        rivals[result.model] += result.points

    def marked(point: ScalePoint, points: Sequence[ScalePoint]) -> ScalePoint:
        priced = all(each.cost_per_million_samples for each in points)

        def merit(each: ScalePoint) -> tuple[float, float]:
            cost = each.cost_per_million_samples
            # Tokens, since configurations may differ in a sample's length.
            rate = each.tokens_per_s or each.throughput.value
            return rate, -(cost.value * each.throughput.value if priced and cost else each.gpus) / rate

        own = merit(point)
        beaten = any(
            rival != own and rival[0] >= own[0] and rival[1] >= own[1] for rival in map(merit, points)
        )
        return replace(point, on_pareto_front=not beaten) if len(points) > 1 else point

    return tuple(
        replace(result, points=tuple(marked(point, rivals[result.model]) for point in result.points))
        for result in results
    )
