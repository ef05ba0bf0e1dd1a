"""Compute's share of the step, as factors that multiply, and the energy that a step takes."""

from dataclasses import asdict

from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import (
    is_blind,
    model_name,
    run_models,
    samples_per_step,
    step_noise,
    traced,
    usages,
)
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import RUN, SHARE, TRACE, Basis, Better, Chart, Column, Section
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.unknowns import mean, ratio, share
from seatrial_analysis.wording import figure

_PARTS = {
    "compute_s": "compute",
    "imbalance_s": "imbalance",
    "bubble_s": "pipeline bubble",
    "transfer_s": "exposed transfer",
    "data_s": "waiting for data",
    "checkpoint_s": "checkpoints",
    "host_copy_s": "host copies",
    "host_idle_s": "other host time",
}
_OWN_DEVICES = "Only a task's own devices count, while it is measured: idle ones are left out."
_ENERGY_NOISE = 0.025  # the counter moves in coarse steps, and power follows temperature


def efficiency_section(inputs: Inputs) -> Section:
    draft = Draft("efficiency", "Efficiency")
    if steps := traced(inputs):
        _factors(draft, steps)
        _step_energy(draft, inputs, steps)
    else:
        draft.to_collect.append(f"For load balance, communication and host-side efficiency, {RECORD}.")
    _readings(draft, inputs)
    return draft.section()


def _factors(draft: Draft, steps: JobSteps) -> None:
    """Each is the step before a kind of loss over the step after it, so the product telescopes."""
    budget, parts = steps.budget, asdict(steps.budget)
    balanced_s = budget.compute_s + budget.imbalance_s
    connected_s = balanced_s + budget.bubble_s + budget.transfer_s
    step_s = sum(parts.values())
    blind = (
        ""
        if not is_blind(steps)
        else "Too few ranks were traced to see imbalance, so it counts as communication."
    )
    factors = [
        (key, label, 1.0 if after_s <= 0 else share(before_s, after_s), why)
        for key, label, before_s, after_s, why in (
            ("load_balance", "Load balance", budget.compute_s, balanced_s, blind),
            ("communication", "Communication", balanced_s, connected_s, blind or "With a pipeline's bubble."),
            ("host", "Host side", connected_s, step_s, "Data, checkpoints, copies and launching."),
        )
        if not blind or key != "load_balance" or budget.imbalance_s > 0
    ]
    if not (whole := share(budget.compute_s, step_s)):
        draft.to_collect.append("For efficiency, take a trace that holds the job's operators or kernels.")
        return
    # A faster kernel lowers all of these, so none is better higher: the step itself is judged.
    draft.measured("efficiency", "Compute's share of the step", whole, SHARE, TRACE, *steps.assumptions)
    for key, label, value, why in factors:
        draft.modelled(
            key, label, value, SHARE, TRACE, why, "Factors apply in turn: balance, communication, host."
        )
    product = " x ".join(f"{label.lower()} {value:.0%}" for _, label, value, _ in factors)
    draft.summary.append(f"Compute is {whole:.0%} of the step: {product}.")
    columns = (
        Column("part", "part"),
        Column("seconds", "time", "s", charted=True),
        Column("share", "of the step", SHARE),
    )
    rows = [(name, parts[key], share(parts[key], step_s)) for key, name in _PARTS.items() if parts[key] > 0]
    draft.table(
        "budget", "The mean rank's step", columns, rows, Basis.MEASURED, *steps.assumptions, chart=Chart.BARS
    )


def _step_energy(draft: Draft, inputs: Inputs, steps: JobSteps) -> None:
    joules = mean(ratio(each.energy_j, each.steps) for each in steps.recorded)
    power = next(((source, usage) for source, usage in usages(inputs) if usage.power_w), None)
    add, source, why = draft.measured, TRACE, "The GPUs alone."
    if joules is None and steps.on_gpu and power and power[1].power_w:
        add, source, joules = draft.modelled, power[0], power[1].power_w.mean * steps.step_s
        why = f"The job's GPUs draw the mean power of those in {power[1].source}."
    elif joules is None:
        draft.to_collect.append(
            "For energy, use seatrial_recorder on GPUs, or add the telemetry of the job's nodes."
        )
        return
    elif len(steps.recorded) < steps.world_size:
        add, why = draft.modelled, "The GPUs alone; those that were not recorded are like those that were."
    step_j, noise = joules * steps.world_size, max(step_noise(steps), _ENERGY_NOISE)
    sample_j = ratio(step_j, samples_per_step(inputs))
    add("step_j", "Energy of the job's step", step_j, "J", source, why)
    add("sample_j", "Energy of a sample", sample_j, "J", source, why, better=Better.LOWER, noise=noise)
    each = f", or {amount(sample_j, 'J')} a sample" if sample_j else ""
    draft.summary.append(f"The job's GPUs use {amount(step_j, 'J')} a step{each}.")


def _readings(draft: Draft, inputs: Inputs) -> None:
    for source, usage in usages(inputs):
        why = _OWN_DEVICES * (source == RUN)
        label, power_w = f"Energy of the GPUs ({source})", usage.power_w.mean if usage.power_w else None
        draft.measured(f"{source}_energy_j", label, usage.energy_j, "J", source, why)
        draft.measured(f"{source}_power_w", f"Mean power of a GPU ({source})", power_w, "W", source, why)
        if usage.energy_j is None:
            continue
        sentence = f"In {usage.source}, the GPUs used {amount(usage.energy_j, 'J')}"
        if power_w and (counted := ratio(usage.energy_j / power_w, usage.seconds)):
            sentence += (
                f": on average {figure(min(counted, usage.gpus))} of the {usage.gpus:,} counted, "
                f"at {amount(power_w, 'W')} for {amount(usage.seconds, 's')}"
            )
        draft.summary.append(f"{sentence}. {why}".strip())
    columns = (
        Column("model", "model"),
        Column("gpus", "devices"),
        Column("scaling", "of linear scaling", "x"),
        Column("sample_j", "a sample", "J"),
    )
    rows = [
        (model_name(model), p.gpus, p.efficiency, p.joules_per_sample.value if p.joules_per_sample else None)
        for model in run_models(inputs)
        for p in model.points
    ]
    draft.table("run_models", "The run's scaling and energy", columns, rows, Basis.MEASURED)
