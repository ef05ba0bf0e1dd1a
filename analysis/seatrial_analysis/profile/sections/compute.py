"""Achieved against peak FLOP/s, and where operators lie on the roofline."""

from collections.abc import Sequence

from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import (
    model_name,
    run_models,
    samples_per_step,
    step_noise,
    traced,
    usages,
)
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import RUN, SHARE, TRACE, Basis, Better, Chart, Column, Section
from seatrial_analysis.profile.roofline import Roof, card_name, find_roof, limit_of, memory_bound_share
from seatrial_analysis.profile.steps import JobSteps, Operator
from seatrial_analysis.profile.unknowns import mean, ratio, share

_LISTED = 15
_WELL_KNOWN_SHARE = 0.9
_FROM_SHAPES = (
    "FLOPs follow from the operators' shapes. Those with none count as no work. Attention counts half where "
    "the trace records it as causal, and otherwise in full, which is twice too much for a causal mask."
)
_LEAST_BYTES = "Bytes are each input and output once, which is the least, so intensity is an upper bound."


def compute_section(inputs: Inputs) -> Section:
    draft = Draft("compute", "Compute")
    if steps := traced(inputs):
        roof = _peaks(draft, inputs, steps)
        _model_flops(draft, inputs, steps, roof)
        _executed_flops(draft, steps, roof)
        _operators(draft, steps, roof)
        if not steps.on_gpu:
            draft.to_collect.append(
                "The trace has no kernels, so its times are the host's. If the job used GPUs, they are only "
                "the times to launch: profile it again with CUDA activity."
            )
        bound, how = memory_bound_share(inputs)
        draft.modelled("memory_bound_share", "Device time bound by memory", bound, SHARE, TRACE, how)
    else:
        draft.to_collect.append(f"For your job's FLOP/s and roofline, {RECORD}, with record_shapes=True.")
    _run(draft, inputs)
    for source, usage in usages(inputs):
        if usage.utilization:
            busy = share(usage.utilization.mean, 1.0)
            why = "The share of time in which any kernel ran, however little of the GPU it used."
            draft.measured(f"{source}_utilization", f"GPU utilisation ({source})", busy, SHARE, source, why)
            draft.summary.append(f"In {usage.source}, a kernel was running for {busy:.0%} of the GPUs' time.")
        idle = share(usage.idle_share, 1.0)
        draft.measured(
            f"{source}_idle_share", f"GPU time under 5% utilisation ({source})", idle, SHARE, source
        )
    return draft.section()


def _peaks(draft: Draft, inputs: Inputs, steps: JobSteps) -> Roof | None:
    roof, name = find_roof(inputs), card_name(inputs)
    if roof is None:
        unnamed = "The inputs name no GPU" if steps.on_gpu else "The trace is of CPUs"
        why = f"{name} is not in the catalogue" if name else unnamed
        draft.to_collect.append(
            f"{why}, so there is no peak. To give one, name a like card, as in --gpu-model 'H100 SXM'."
        )
        return None
    sheet = f"The datasheet's dense {roof.dtype} rate of one {roof.card.name}; {roof.dtype} is {roof.why}."
    doubt = "That rate has no primary source." if roof.dtype in roof.card.unverified else ""
    draft.modelled("peak_flop_s", "Peak arithmetic", roof.peak_flop_s(), "FLOP/s", TRACE, sheet, doubt)
    draft.modelled("peak_b_s", "Peak memory bandwidth", roof.peak_b_s, "B/s", TRACE, "From the datasheet.")
    if roof.peak_flop_s() is None:
        draft.to_collect.append(f"{roof.card.name} has no {roof.dtype} peak: give --dtype.")
    return roof


def _utilization(draft: Draft, key: str, flop_s: float, steps: JobSteps, roof: Roof | None, *why: str) -> str:
    """Adds it, and words it. One above the peak is a wrong input, and no result."""
    used = ratio(flop_s, roof.peak_flop_s()) if roof else None
    if roof is None or used is None:
        return ""
    if used > 1:
        draft.to_collect.append(
            f"{key.upper()} would be {used:.0%} of the {roof.dtype} peak of {roof.card.name}: "
            "check the card, the type, and any FLOPs and samples that you stated."
        )
        return ""
    peak = f"Against the {roof.dtype} peak; {roof.dtype} is {roof.why}."
    draft.modelled(
        key, key.upper(), used, SHARE, TRACE, peak, *why, better=Better.HIGHER, noise=step_noise(steps)
    )
    return f", {used:.1%} of the {roof.dtype} peak ({key.upper()})"


def _model_flops(draft: Draft, inputs: Inputs, steps: JobSteps, roof: Roof | None) -> None:
    samples = samples_per_step(inputs)
    flops = inputs.questions.model_flops_per_sample or mean(r.model_flops_per_sample for r in steps.recorded)
    rate, noise = ratio(samples, steps.step_s), step_noise(steps)
    draft.measured("throughput", "Throughput", rate, "samples/s", TRACE, better=Better.HIGHER, noise=noise)
    if not rate or not flops:
        missing = ["--samples-per-step"] * (not rate) + ["--model-flops-per-sample"] * (not flops)
        draft.to_collect.append(f"For MFU, give {' and '.join(missing)}.")
        return
    flop_s, why = (
        flops * rate / max(steps.world_size, 1),
        "The model's FLOPs are as stated, with nothing recomputed.",
    )
    draft.modelled("model_flop_s", "Model arithmetic of one device", flop_s, "FLOP/s", TRACE, why)
    of_peak = _utilization(draft, "mfu", flop_s, steps, roof, why)
    draft.summary.append(f"Each device does {amount(flop_s, 'FLOP/s')} of the model's work{of_peak}.")


def _executed_flops(draft: Draft, steps: JobSteps, roof: Roof | None) -> None:
    counted = [op for op in steps.operators if op.flops is not None]
    flops = sum(op.flops or 0.0 for op in counted)
    if not flops:
        draft.to_collect.append("For HFU and the roofline, take a profiler trace with record_shapes=True.")
        return
    device_s = max(steps.budget.compute_s, sum(op.seconds for op in steps.operators))
    known = share(sum(op.seconds for op in counted), device_s)
    draft.measured("flops_known_share", "Device time whose FLOPs are known", known, SHARE, TRACE)
    flop_s = flops / steps.step_s
    draft.modelled(
        "achieved_flop_s", "Executed by one device, over the step", flop_s, "FLOP/s", TRACE, _FROM_SHAPES
    )
    busy_flop_s = ratio(flops, sum(op.seconds for op in counted))
    draft.modelled("busy_flop_s", "While those operators run", busy_flop_s, "FLOP/s", TRACE, _FROM_SHAPES)
    sized = [op for op in counted if op.moved_bytes]
    intensity = ratio(sum(op.flops or 0.0 for op in sized), sum(op.moved_bytes or 0.0 for op in sized))
    draft.modelled("intensity", "Arithmetic intensity", intensity, "FLOP/B", TRACE, _LEAST_BYTES)
    of_peak = _utilization(draft, "hfu", flop_s, steps, roof, _FROM_SHAPES)
    partial = known is not None and known < _WELL_KNOWN_SHARE
    draft.summary.append(
        f"Each device executes {'at least ' * partial}{amount(flop_s, 'FLOP/s')}{of_peak}"
        + (f"; FLOPs are known for {known:.0%} of its time." if partial else ".")
    )


def _operators(draft: Draft, steps: JobSteps, roof: Roof | None) -> None:
    longest: Sequence[Operator] = sorted(steps.operators, key=lambda op: -op.seconds)
    device_s = max(steps.budget.compute_s, sum(op.seconds for op in longest))
    named = (Column("operator", "operator"), Column("shapes", "shapes"), Column("seconds", "a step", "s"))
    placed = [op for op in longest if op.flops and op.moved_bytes and op.seconds > 0][:_LISTED]
    draft.table(
        "roofline",
        "Roofline",
        (
            *named,
            Column("intensity", "intensity", "FLOP/B"),
            Column("flop_s", "rate", "FLOP/s"),
            Column("bound", "bound by"),
        ),
        [
            (
                op.name,
                op.shapes,
                op.seconds,
                ratio(op.flops, op.moved_bytes),
                ratio(op.flops, op.seconds),
                limit_of(op, roof) if roof else None,
            )
            for op in placed
        ],
        Basis.MODELLED,
        _FROM_SHAPES,
        _LEAST_BYTES,
        chart=Chart.ROOFLINE,
    )
    columns = (*named, Column("calls", "calls"), Column("share", "of device time", SHARE))
    rows = [
        (op.name, op.shapes, op.seconds, op.calls, share(op.seconds, device_s)) for op in longest[:_LISTED]
    ]
    draft.table("operators", "The longest operators", columns, rows, Basis.MEASURED)


def _run(draft: Draft, inputs: Inputs) -> None:
    columns = (
        Column("model", "model"),
        Column("gpus", "devices"),
        Column("throughput", "throughput", "samples/s"),
        Column("mfu", "MFU", SHARE),
        Column("hfu", "HFU", SHARE),
    )
    rows = [
        (
            model_name(model),
            p.gpus,
            p.throughput.value,
            p.mfu.value if p.mfu else None,
            p.hfu.value if p.hfu else None,
        )
        for model in run_models(inputs)
        for p in model.points
    ]
    draft.table("run_models", "The run's models", columns, rows, Basis.MEASURED)
    if rated := [(p.mfu.value, p.gpus, model_name(m)) for m in run_models(inputs) for p in m.points if p.mfu]:
        mfu, gpus, name = max(rated)
        draft.measured("run_best_mfu", "Best MFU of the run", share(mfu, 1.0), SHARE, RUN)
        draft.summary.append(f"The run's best MFU is {mfu:.1%}, by {name} on {gpus:,}.")
