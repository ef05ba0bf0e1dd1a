"""The accelerators, interconnect and storage that a target throughput needs."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from seatrial_analysis.findings import Kind
from seatrial_analysis.profile.amounts import amount, capitalised
from seatrial_analysis.profile.conclusions.projection import (
    ONE_COPY,
    is_starved,
    on_shared_storage,
    project,
    storage_limit,
)
from seatrial_analysis.profile.conclusions.traffic import replica_gpus, sent_bytes, spacing_of, split_of
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import (
    cpu_caveat,
    device_noun,
    lacks_layout,
    of_run,
    read_bytes_per_step,
    samples_per_step,
    scaling_curve,
    target_gpus,
    usages,
)
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.loading import reads_storage
from seatrial_analysis.profile.parallelism import STATE_LAYOUT, parallelism_of
from seatrial_analysis.profile.questions import Fabric
from seatrial_analysis.profile.report import RUN, SHARE, TELEMETRY, TRACE, Basis, Chart, Column, Section
from seatrial_analysis.profile.step_model import Factors, StepModel
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.unknowns import ratio, share
from seatrial_analysis.wording import count, figure

_MOST_SEARCHED_GPUS = 131_072
_NETWORK_SHARE = 0.10  # of the step: what a port is sized to cost with nothing hidden
_NOTABLE_GAIN = 1.02
_STORAGE_GROWS = "Storage grows with the job."


@dataclass(frozen=True, slots=True)
class _Scaling:
    source: str
    gpus: int  # that it was measured on
    unit_gpus: int  # that it grows by
    throughput: Callable[[int], float]
    assumptions: Callable[[int], tuple[str, ...]]


def sizing(inputs: Inputs, model: StepModel | None) -> Section:
    draft = Draft("sizing", "Sizing")
    target, gpus = inputs.questions.target_throughput, target_gpus(inputs)
    scaling = _scaling(draft, inputs, model)
    if scaling is None:
        if not target:  # else they would pass for an answer to it
            if gpus and storage_limit(inputs):
                _storage(draft, inputs, gpus, *_job_reads(inputs, model, gpus))
            _rates_now(draft, inputs)
        return draft.section()
    if target:
        gpus = _fewest(draft, inputs, scaling, target)
    else:
        draft.to_collect.append("To size for a rate of samples, give --target-throughput.")
    if gpus:
        _at(draft, inputs, model, scaling, gpus)
    _curve(draft, scaling, gpus or scaling.gpus, device_noun(inputs))
    if scaling.source == TRACE and inputs.steps and (target or gpus):
        draft.summary.append(parallelism_of(inputs.steps, inputs.questions).sentence)
    return draft.section()


def _scaling(draft: Draft, inputs: Inputs, model: StepModel | None) -> _Scaling | None:
    if model and model.source == TRACE and inputs.steps:
        if lacks_layout(inputs):
            draft.to_collect.append(STATE_LAYOUT)
            return None
        if not (samples := samples_per_step(inputs)):
            draft.to_collect.append(
                "To size for a throughput, give --samples-per-step: the job's global batch."
            )
            return None
        shape = parallelism_of(inputs.steps, inputs.questions)
        at = cache(lambda gpus: project(inputs, model, gpus))
        return _Scaling(
            TRACE,
            model.gpus,
            replica_gpus(inputs.steps.collectives, shape, inputs.questions.fabric or Fabric()),
            lambda gpus: samples * gpus / model.gpus / at(gpus).step_s(),
            lambda gpus: (shape.sentence, *at(gpus).assumptions, _STORAGE_GROWS),
        )
    if curve := scaling_curve(inputs):
        last = curve.points[-1].gpus
        beyond = (
            "as between its last two points" if len(curve.points) > 1 else "linearly, which is the best case"
        )
        how = f"The run's {curve.name} stands for the job. Past {count(last, 'device')} it scales {beyond}."
        return _Scaling(RUN, last, curve.points[0].gpus, curve.throughput, lambda _: (how, _STORAGE_GROWS))
    draft.to_collect.append(f"To size for a throughput, {RECORD}, or run a model like yours.")
    return None


def _fewest(draft: Draft, inputs: Inputs, scaling: _Scaling, target: float) -> int | None:
    """Throughput may dip, as where a job leaves its domain, so the search goes up in short strides."""
    unit, most = scaling.unit_gpus, max(_MOST_SEARCHED_GPUS // scaling.unit_gpus, 1)
    strides = {min(round(2 ** (i / 4)), most) for i in range(4 * most.bit_length() + 1)}
    tried = sorted(strides | {max(scaling.gpus // unit, 1)})

    def enough(units: int) -> bool:
        return scaling.throughput(units * unit) >= target * (1 - 1e-9)

    for low, high in zip([0, *tried], tried, strict=False):
        if enough(high):
            return (low + 1 + bisect.bisect_left(range(low + 1, high), True, key=enough)) * unit
    best = max(scaling.throughput(units * unit) for units in tried)
    gpus = next(units * unit for units in tried if scaling.throughput(units * unit) >= 0.99 * best)
    draft.modelled(
        "most_throughput", "Most throughput", best, "samples/s", scaling.source, *scaling.assumptions(gpus)
    )
    sentence = (
        f"{figure(target)} samples/s cannot be reached with up to {count(most * unit, device_noun(inputs))}: "
        f"the most is {figure(best)}, on about {gpus:,}."
    )
    marked = of_run(inputs, sentence, scaling_curve(inputs) is not None)
    draft.summary.append(f"{marked} A larger batch on each, or faster parts, would raise it.")
    return None


def _at(draft: Draft, inputs: Inputs, model: StepModel | None, scaling: _Scaling, gpus: int) -> None:
    noun, assumptions, source = device_noun(inputs), scaling.assumptions(gpus), scaling.source
    throughput = scaling.throughput(gpus)
    per_device = throughput / gpus / (scaling.throughput(scaling.gpus) / scaling.gpus)
    answers = [f"{count(gpus, noun)} should give {figure(throughput)} samples/s, if storage keeps up."]
    if target := inputs.questions.target_throughput:
        draft.modelled("gpus", f"{capitalised(noun)}s needed", gpus, "", source, *assumptions)
        answers.insert(0, f"{figure(target)} samples/s needs {count(gpus, noun)}.")
    draft.modelled(
        "throughput", f"Throughput on {count(gpus, noun)}", throughput, "samples/s", source, *assumptions
    )
    label = f"Throughput of each, against that on {scaling.gpus:,}"
    draft.modelled("scaling_efficiency", label, per_device, "x", source, *assumptions)
    draft.summary += (of_run(inputs, each, scaling_curve(inputs) is not None) for each in answers)
    if gpus > 8 * scaling.gpus:  # in the first line, which the verdict quotes
        draft.summary[0] += f" That is far from the {scaling.gpus:,} that were measured: try a scale between."
    if source == TRACE and inputs.steps and not inputs.steps.collectives and gpus > scaling.gpus:
        draft.summary.append("That is the best case: the trace has no collectives, so their cost is missing.")
    if ONE_COPY in assumptions:
        draft.summary.append(ONE_COPY)
    if model and source == TRACE and inputs.steps:
        projected = project(inputs, model, gpus)
        _without_stragglers(draft, inputs.steps, projected, throughput, assumptions)
        _interconnect(draft, inputs, gpus, projected.step_s(), assumptions)
        starved = on_shared_storage(inputs, model, projected)
        if gpus > model.gpus and is_starved(starved):
            fed = throughput * projected.step_s() / starved.step_s()
            label = "Throughput with today's storage"
            draft.modelled("fed_throughput", label, fed, "samples/s", source, *starved.assumptions)
            sentence = f"That cannot be reached with today's storage, which feeds {figure(fed)} samples/s."
            draft.summary.append(of_run(inputs, sentence, storage_limit(inputs) is not None))
    else:
        draft.to_collect.append(f"To size the interconnect, {RECORD}.")
    _storage(draft, inputs, gpus, *_job_reads(inputs, model, gpus))


def _without_stragglers(
    draft: Draft, steps: JobSteps, projected: StepModel, throughput: float, assumptions: tuple[str, ...]
) -> None:
    """A new cluster need not be sized for a faulty card of the old one."""
    if not any(each.kind is Kind.STRAGGLER for each in steps.findings):
        return
    even = throughput * projected.step_s() / projected.step_s(Factors(imbalance=0))
    if even > _NOTABLE_GAIN * throughput:
        label = "Throughput with compute evenly spread"
        draft.modelled("balanced_throughput", label, even, "samples/s", TRACE, *assumptions)
        draft.summary[0] += (  # which the verdict quotes
            f" That includes waiting for a straggler: with compute evenly spread, {projected.gpus:,} give "
            f"{figure(even)} samples/s. Mend it and record again before buying."
        )


def _interconnect(
    draft: Draft, inputs: Inputs, gpus: int, step_s: float, assumptions: tuple[str, ...]
) -> None:
    steps, fabric = inputs.steps, inputs.questions.fabric or Fabric()
    assert steps
    shape = parallelism_of(steps, inputs.questions)
    sent = [
        (sent_bytes(each, spacing_of(each, shape, gpus, fabric).size), each) for each in steps.collectives
    ]
    unsized_s = sum(each.transfer_s for size, each in sent if size is None)
    if not sent or (share(unsized_s, sum(each.transfer_s for each in steps.collectives)) or 0.0) > 0.1:
        draft.to_collect.append(
            "To size the interconnect, take a profiler trace of two or more ranks with record_shapes=True."
        )
        return
    sent_b_s = sum(size or 0.0 for size, _ in sent) / step_s
    draft.modelled("interconnect_b_s", "Sent by each, on average", sent_b_s, "B/s", TRACE, *assumptions)
    sentence = f"Each sends {amount(sent_b_s, 'B/s')} on average"
    if caveat := cpu_caveat(steps):
        sentence += f". No network port is sized: {caveat}"
        draft.to_collect.append("To size a network port, trace the job on GPUs.")
    else:
        network_b_s = (
            sum((size or 0.0) * split_of(each, shape, gpus, fabric).network for size, each in sent) / step_s
        )
        domain = f"{count(fabric.domain_gpus, 'GPU')} share NVLink, and each has a network port."
        rule = f"At this rate the network takes {_NETWORK_SHARE:.0%} of a step, if nothing hides it."
        gbit_s = network_b_s * 8 / 1e9 / _NETWORK_SHARE
        draft.modelled(
            "network_b_s", "Of that, over the network", network_b_s, "B/s", TRACE, domain, *assumptions
        )
        draft.modelled(
            "link_gbit_s", "Network port of each", gbit_s, "Gbit/s", TRACE, rule, domain, *assumptions
        )
        sentence += (
            f", and needs a network port of {figure(gbit_s)} Gbit/s" if gbit_s else ", all within its domain"
        )
    draft.summary.append(sentence + ".")


def _job_reads(inputs: Inputs, model: StepModel | None, gpus: int) -> tuple[float | None, str]:
    """What the user's own job would read on so many devices, in B/s, and the source of that."""
    read_bytes = read_bytes_per_step(inputs.steps) if inputs.steps else None
    if model and model.source == TRACE and read_bytes is not None:
        at_scale = model if lacks_layout(inputs) else project(inputs, model, gpus)
        return read_bytes * gpus / at_scale.step_s(), TRACE
    if (used := inputs.telemetry) and used.storage_read_b_s:
        return ratio(used.storage_read_b_s, used.gpus / gpus), TELEMETRY
    return None, TRACE


def _storage(draft: Draft, inputs: Inputs, gpus: int, read_b_s: float | None, source: str) -> None:
    limit = storage_limit(inputs)
    why = "Every read goes to storage: a data set that fits the nodes' caches needs less."
    if source == TELEMETRY:
        why = "Each GPU reads as in the telemetry. That is a mean: bursts need more."
    if limit and read_b_s is None and limit.feeding_b_s and limit.fed_gpus:
        read_b_s, source = limit.feeding_b_s * gpus / limit.fed_gpus, RUN
        why = f"Each device reads as the run's training did from {limit.target}."
    if read_b_s is None:
        draft.to_collect.append(
            "To size storage, use seatrial_recorder, which counts the bytes that a job reads."
        )
    else:
        draft.modelled("storage_b_s", "Read from storage, by all", read_b_s, "B/s", source, why)
        cached = source == TRACE and reads_storage(inputs.steps) is False
        proviso = ", if the data set outgrows the page cache, which served the traced reads" * cached
        to_whom = f" to {count(gpus, device_noun(inputs))}" * (source != TRACE)
        sentence = f"Storage must give {amount(read_b_s, 'B/s')}{to_whom}{proviso}."
        draft.summary.append(of_run(inputs, sentence, source == RUN))
    load = ratio(gpus, limit.fed_gpus) if limit else None
    if limit and source != RUN and read_b_s is not None and limit.feeding_b_s:
        load = read_b_s / limit.feeding_b_s
    if limit and limit.knee.max_gpus is not None and (load is None or load > 1):
        knee = count(limit.fed_gpus, "device")
        draft.summary.append(of_run(inputs, f"{limit.target} is too small for that: its knee is at {knee}."))
    if limit and limit.storage_nodes and load is not None:
        nodes = max(math.ceil(round(load * limit.storage_nodes, 9)), 1)
        rule = f"Storage scales with its nodes, and {limit.storage_nodes:,} fed {limit.fed_gpus:,} devices."
        bound = "No knee was reached, so fewer may do." if limit.knee.max_gpus is None else ""
        draft.modelled("storage_nodes", f"Storage nodes for {gpus:,}", nodes, "", RUN, rule, bound)
        needed = "at most " * bool(bound) + count(nodes, "storage node")
        draft.summary.append(of_run(inputs, f"That takes {needed} like {limit.target}'s."))
    else:
        draft.to_collect.append(
            "To count storage nodes, add a run that finds the knee of a target with storage_nodes."
        )


def _curve(draft: Draft, scaling: _Scaling, gpus: int, noun: str) -> None:
    largest = max(2 * gpus, 8 * scaling.gpus)
    doublings = (scaling.gpus << i for i in range((largest // scaling.gpus).bit_length()))
    rows = [(each, scaling.throughput(each)) for each in sorted({*doublings, gpus})]
    columns = Column("gpus", f"{noun}s"), Column("throughput", "throughput", "samples/s", charted=True)
    assumptions = scaling.assumptions(rows[-1][0])
    draft.table(
        "scaling", "Throughput by scale", columns, rows, Basis.MODELLED, *assumptions, chart=Chart.LINE
    )


def _rates_now(draft: Draft, inputs: Inputs) -> None:
    """With no throughput to size by, readings still tell what so many devices would draw."""
    gpus = inputs.questions.target_gpus
    usage = next(((source, each) for source, each in usages(inputs) if each.gpus), None)
    if not gpus or usage is None:
        return
    source, used = usage
    why = f"Each GPU works as in {used.source}. These are means: bursts need more."
    read_b_s = ratio(used.storage_read_b_s, used.gpus / gpus)
    if all(each.key != "storage_b_s" for each in draft.figures):  # else it was set against a knee
        label = f"Read from storage by {count(gpus, 'GPU')}"
        draft.modelled("storage_b_s", label, read_b_s, "B/s", source, why)
    draft.modelled(
        "network_b_s", "Sent by each over RDMA", ratio(used.rdma_sent_b_s, used.gpus), "B/s", source, why
    )
    if used.utilization:
        draft.modelled(
            "busy_share", "Of their time, busy", share(used.utilization.mean, 1.0), SHARE, source, why
        )
