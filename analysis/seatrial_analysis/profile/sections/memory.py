"""How full and how busy the devices' memory is, and what crosses to and from the host."""

from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import run_models, traced, usages
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import RUN, SHARE, TRACE, Better, Section
from seatrial_analysis.profile.roofline import find_roof
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.unknowns import ratio, share
from seatrial_analysis.profile.usage import Usage

_TIGHT_SHARE, _ROOMY_SHARE = 0.9, 0.5
_PEAK_NOISE = 0.012  # the allocator's blocks differ between launches


def memory_section(inputs: Inputs) -> Section:
    draft = Draft("memory", "Memory")
    if steps := traced(inputs):
        _capacity(draft, steps)
        _bandwidth(draft, inputs, steps)
        _copies(draft, steps)
    else:
        draft.to_collect.append(f"For a step's peak memory, bandwidth and copies, {RECORD}.")
    peaks = [p.peak_memory_bytes for model in run_models(inputs) for p in model.points if p.peak_memory_bytes]
    draft.measured("run_peak_bytes", "Peak of the run's models", max(peaks, default=None), "B", RUN)
    for source, usage in usages(inputs):
        _readings(draft, source, usage)
    return draft.section()


def _capacity(draft: Draft, steps: JobSteps) -> None:
    peaks = [steps.peak_memory_bytes, *(each.peak_memory_bytes for each in steps.recorded)]
    sizes = [steps.memory_capacity_bytes, *(each.memory_capacity_bytes for each in steps.recorded)]
    peak, capacity = max(filter(None, peaks), default=None), next(filter(None, sizes), None)
    draft.measured(
        "peak_bytes",
        "Peak of the fullest rank",
        peak,
        "B",
        TRACE,
        better=Better.LOWER if steps.on_gpu else None,
        noise=_PEAK_NOISE,
    )
    draft.measured("capacity_bytes", "Capacity", capacity, "B", TRACE)
    if peak is None:
        draft.to_collect.append(
            "For peak memory, use seatrial_recorder, or the profiler with profile_memory=True."
        )
    elif (full := share(peak, capacity)) is None:
        draft.summary.append(f"The fullest rank peaks at {amount(peak, 'B')}.")
    else:
        draft.measured("pressure", "Peak over capacity", full, SHARE, TRACE)
        draft.summary.append(f"The fullest rank peaks at {amount(peak, 'B')}, {_fullness(full)}.")


def _fullness(full: float) -> str:
    text = f"{full:.0%} of capacity"
    if full > _TIGHT_SHARE:
        return f"{text}: little is left for a longer batch"
    return f"{text}: a larger batch may fit" if full < _ROOMY_SHARE else text


def _bandwidth(draft: Draft, inputs: Inputs, steps: JobSteps) -> None:
    moved = sum(op.moved_bytes or 0.0 for op in steps.operators)
    if not moved:
        draft.to_collect.append("For memory bandwidth, take a profiler trace with record_shapes=True.")
        return
    roof, moved_b_s = find_roof(inputs), moved / steps.step_s
    why = "Operators with shapes move each input and output once: a lower bound, but for what caches hold."
    draft.modelled("moved_b_s", "Moved by operators, over the step", moved_b_s, "B/s", TRACE, why)
    if roof and moved_b_s <= roof.peak_b_s:
        used = moved_b_s / roof.peak_b_s
        draft.modelled("bandwidth_share", "Of peak memory bandwidth", used, SHARE, TRACE, why)
        draft.summary.append(f"Operators use at least {used:.1%} of the memory's bandwidth.")


def _copies(draft: Draft, steps: JobSteps) -> None:
    if not steps.on_gpu:
        return
    draft.measured("to_device_bytes", "Copied to the device in a step", steps.to_device_bytes, "B", TRACE)
    draft.measured("to_host_bytes", "Copied to the host in a step", steps.to_host_bytes, "B", TRACE)
    if steps.to_device_bytes is None and steps.to_host_bytes is None:
        draft.to_collect.append("For host-device volume, take a profiler trace with CUDA activity.")
        return
    draft.measured("exposed_copy_s", "Copying that no compute hides", steps.budget.host_copy_s, "s", TRACE)
    copied = (steps.to_device_bytes or 0.0) + (steps.to_host_bytes or 0.0)
    draft.summary.append(
        f"A rank copies {amount(copied, 'B')} to and from its host in a step, which holds up "
        f"{ratio(steps.budget.host_copy_s, steps.step_s):.1%} of it."
    )


def _readings(draft: Draft, source: str, usage: Usage) -> None:
    def add(key: str, label: str, value: float | None, unit: str, *why: str) -> None:
        value = share(value, 1.0) if unit == SHARE else value
        draft.measured(f"{source}_{key}", f"{label} ({source})", value, unit, source, *why)

    if used := usage.memory_used:
        held = "It includes what the allocator holds but does not use."
        add("used_share", "GPU memory in use, mean", used.mean, SHARE, held)
        add("most_used_share", "GPU memory in use, most", used.most, SHARE, held)
        draft.summary.append(f"In {usage.source}, the fullest GPU reached {_fullness(used.most)}.")
    if usage.memory_activity:
        why = (
            "NVML gives the share of time in which memory was read or written, not a share of its bandwidth."
        )
        add("activity_share", "Time with memory active", usage.memory_activity.mean, SHARE, why)
    if usage.host_memory:
        add("host_used_share", "Host memory in use, most", usage.host_memory.most, SHARE)
    add("to_device_b_s", "PCIe to each GPU", usage.pcie_to_device_b_s, "B/s")
    add("to_host_b_s", "PCIe from each GPU", usage.pcie_to_host_b_s, "B/s")
