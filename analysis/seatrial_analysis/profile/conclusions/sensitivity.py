"""The gain from doubling compute, memory bandwidth, the interconnect or storage."""

from dataclasses import replace

from seatrial_analysis.profile.amounts import capitalised, seconds_text
from seatrial_analysis.profile.conclusions.projection import (
    is_starved,
    on_shared_storage,
    project,
    storage_limit,
)
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import device_noun, is_blind, lacks_layout, of_run, target_gpus
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.parallelism import STATE_LAYOUT
from seatrial_analysis.profile.report import RUN, Basis, Cell, Chart, Column, Section
from seatrial_analysis.profile.step_model import Factors, StepModel
from seatrial_analysis.wording import count

_DOUBLINGS = {
    "compute": ("compute", Factors(arithmetic=0.5)),
    "memory": ("memory bandwidth", Factors(memory=0.5)),
    "interconnect": ("interconnect", Factors(bandwidth=0.5)),
    "storage": ("storage", Factors(reading=0.5, checkpoint=0.5)),
}
_LARGE_SHARE = 0.25
_ONE_AT_A_TIME = "One thing is doubled at a time. Imbalance and bubbles shrink with compute."


def sensitivity(inputs: Inputs, model: StepModel | None) -> Section:
    draft = Draft("sensitivity", "Sensitivity")
    if model is None:
        draft.to_collect.append(
            f"To see what a faster part would gain, {RECORD}, or run a model at two scales."
        )
        return draft.section()
    keys = _supported(draft, inputs, model)
    scales = {"": model}
    if gpus := target_gpus(inputs):
        projected = project(inputs, model, gpus)
        scales["target_"] = projected if gpus == model.gpus else on_shared_storage(inputs, model, projected)
    elif lacks_layout(inputs):
        draft.to_collect.append(STATE_LAYOUT)
    else:
        draft.to_collect.append("For the same at another scale, give --target-gpus.")

    columns = [Column("doubled", "doubled")]
    rows: dict[str, list[Cell]] = {key: [_DOUBLINGS[key][0]] for key in keys}
    assumptions = [_ONE_AT_A_TIME]
    for prefix, scale in scales.items():
        where = f"on {count(scale.gpus, device_noun(inputs))}"
        starved = is_starved(scale)
        where += " with today's storage" * starved
        step_s, own = scale.step_s(), (_ONE_AT_A_TIME, *scale.assumptions)
        draft.modelled(f"{prefix}step_s", f"Step {where}", step_s, "s", scale.source, *own)
        doubled = {key: scale.step_s(_DOUBLINGS[key][1]) for key in keys}
        if scale.gpus > model.gpus and not scale.streams:
            draft.to_collect.append("For the interconnect at scale, trace the job on two or more devices.")
            del doubled["interconnect"]
            rows["interconnect"] += [None, None]
        for key, doubled_s in doubled.items():
            label = f"Step {where}, {_DOUBLINGS[key][0]} doubled"
            draft.modelled(f"{prefix}{key}_step_s", label, doubled_s, "s", scale.source, *own)
            rows[key] += [doubled_s, step_s / doubled_s]
        columns.append(Column(f"{prefix}step_s", f"step {where}", "s"))
        columns.append(Column(f"{prefix}speedup", f"speed-up {where}", "x", charted=True))
        assumptions += scale.assumptions
        by_run = scale.source == RUN or (starved and storage_limit(inputs) is not None)
        draft.summary.append(of_run(inputs, _best(where, step_s, doubled), by_run))
        if starved:
            fed_s = seconds_text(replace(scale, storage_s=0.0).step_s())
            draft.summary.append(f"With storage that keeps up, as in Sizing and Topology fit, it is {fed_s}.")
    if is_blind(inputs.steps):
        draft.summary.append(
            "The interconnect's gain is at most that: its time includes waits for untraced ranks."
        )
    if (host_share := model.budget.host_idle_s / model.step_s()) > _LARGE_SHARE:
        draft.summary.append(
            f"No doubling shortens the host's own time, which is {host_share:.0%} of the step."
        )
    title = "The step with one thing doubled"
    draft.table("sensitivity", title, columns, rows.values(), Basis.MODELLED, *assumptions, chart=Chart.BARS)
    return draft.section()


def _supported(draft: Draft, inputs: Inputs, model: StepModel) -> list[str]:
    """What the inputs do not show gets no figure, since "no gain" would be a guess."""
    keys, steps = list(_DOUBLINGS), inputs.steps
    if not model.budget.compute_s:
        keys.remove("compute")
        draft.to_collect.append("For compute, take a trace that holds the job's operators or kernels.")
    if model.memory_share is None:
        keys.remove("memory")
        draft.to_collect.append(
            "For memory bandwidth, take a profiler trace on GPUs with record_shapes=True."
        )
    if model.source == RUN or (steps and not steps.sees_data and not model.budget.checkpoint_s):
        keys.remove("storage")
        draft.to_collect.append(f"For storage, {RECORD}: these inputs do not show waits for data.")
    return keys


def _best(where: str, step_s: float, doubled: dict[str, float]) -> str:
    key = min(doubled, key=doubled.__getitem__, default=None)
    start = capitalised(where)
    if key is None or step_s < 1.01 * doubled[key]:
        return f"{start}, no doubling that could be judged shortens the {seconds_text(step_s)} step by 1%."
    return (
        f"{start}, doubling {_DOUBLINGS[key][0]} gains most: the step falls from {seconds_text(step_s)} "
        f"to {seconds_text(doubled[key])} ({step_s / doubled[key]:.2f} times as fast)."
    )
