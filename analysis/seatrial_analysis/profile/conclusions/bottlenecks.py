"""What holds a step up, ranked by the time that removing each would save."""

from dataclasses import dataclass, replace

from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import (
    is_blind,
    is_sizable,
    of_run,
    run_storage,
    step_noise,
    traced,
    usages,
)
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.loading import loader_busy_share, reads_storage
from seatrial_analysis.profile.report import RUN, SHARE, TRACE, Basis, Better, Chart, Column, Section
from seatrial_analysis.profile.step_model import Factors, StepModel
from seatrial_analysis.profile.unknowns import share
from seatrial_analysis.wording import count

NO_COMPUTE = "The trace shows no compute, so this ranking is not to be trusted."
_ALONE = "Each is removed alone, so the savings do not add up. Removing compute exposes what it hid."
_COLUMNS = (
    Column("key", "bottleneck"),
    Column("seconds", "takes", "s"),
    Column("saved_s", "removing it saves", "s", charted=True),
    Column("saved_share", "of the step", SHARE),
    Column("remedy", "remedy"),
)


@dataclass(frozen=True, slots=True)
class _Part:
    key: str
    name: str
    seconds: float
    removed: Factors
    remedy: str


def bottlenecks(inputs: Inputs, model: StepModel | None) -> Section:
    draft = Draft("bottlenecks", "Bottlenecks")
    if steps := traced(inputs):
        noise = step_noise(steps)
        draft.measured("step_s", "Step", steps.step_s, "s", TRACE, better=Better.LOWER, noise=noise)
        if not steps.budget.compute_s:
            draft.summary.append(NO_COMPUTE)
            draft.to_collect.append("Profile with both CPU and CUDA activity, and filter no events out.")
        if is_blind(steps):
            draft.to_collect.append("To tell a slow link from a wait for other ranks, trace every rank.")
        if not steps.sees_data:
            draft.to_collect.append(f"To tell waits for data from other host time, {RECORD}.")
    else:
        draft.to_collect.append(f"To rank all that holds up your own job's step, {RECORD}.")
    if model:
        _rank(draft, inputs, model)
    if not steps:
        _signs(draft, inputs)
    return draft.section()


def _rank(draft: Draft, inputs: Inputs, model: StepModel) -> None:
    step_s = model.step_s()
    ranked = [
        (max(step_s - model.step_s(replace(part.removed, waits_follow_compute=False)), 0.0), part)
        for part in _parts(inputs, model)
        if part.seconds > 0
    ]
    # Savings that differ by rounding alone are ranked by the time that the part takes.
    ranked.sort(key=lambda each: (-round(each[0] / step_s, 9), -each[1].seconds))
    rows = [
        (part.key, part.seconds, saved_s, share(saved_s, step_s), part.remedy) for saved_s, part in ranked
    ]
    title = "Step time that removing each would save"
    draft.table(
        "bottlenecks", title, _COLUMNS, rows, Basis.MODELLED, _ALONE, *model.assumptions, chart=Chart.BARS
    )
    if not ranked:
        return
    saved_s, first = ranked[0]
    label = "Saved by removing the first"
    draft.modelled("first_saved_share", label, share(saved_s, step_s), SHARE, model.source, _ALONE)
    draft.summary.append(
        of_run(
            inputs,
            f"The first bottleneck is {first.name}: removing it would save {seconds_text(saved_s)} of a "
            f"{seconds_text(step_s)} step ({saved_s / step_s:.0%}).",
            model.source == RUN,
        )
    )
    if first.key == "imbalance" and inputs.steps:
        draft.summary.append(inputs.steps.imbalance)
    if len(ranked) > 1 and ranked[1][0] >= 0.01 * step_s:
        draft.summary.append(f"Next is {ranked[1][1].name} ({ranked[1][0] / step_s:.0%}).")
    if (steps := traced(inputs)) and abs(step_s - steps.step_s) >= 0.01 * step_s:
        draft.summary.append(
            f"The traced step took {seconds_text(steps.step_s)}: the conclusions are of the usual one, with "
            "its share of checkpoints and, on GPUs, without the cost of profiling."
        )


def _parts(inputs: Inputs, model: StepModel) -> list[_Part]:
    budget, memory_s = model.budget, model.budget.compute_s * (model.memory_share or 0.0)
    blind = is_blind(inputs.steps)
    # fmt: off
    return [
        _Part("compute", "compute", budget.compute_s - memory_s, Factors(arithmetic=0),
              "Use faster or more accelerators, a narrower type, or less recomputation"),
        _Part("memory-bandwidth", "memory bandwidth", memory_s, Factors(memory=0),
              "Fuse element-wise operators (torch.compile, a fused optimiser), or use faster memory"),
        _Part("interconnect", "the interconnect" + " (or waiting for untraced ranks)" * blind,
              budget.transfer_s, Factors(bandwidth=0, latency=0), _interconnect_remedy(model, blind)),
        _Part("imbalance", "imbalance between ranks", budget.imbalance_s, Factors(imbalance=0),
              _imbalance_remedy(inputs)),
        _Part("bubble", "the pipeline's bubble", budget.bubble_s, Factors(bubble=0),
              "Use more microbatches, fewer stages or an interleaved schedule"),
        _Part("data", "waiting for data", budget.data_s, Factors(reading=0, decoding=0),
              _data_remedy(inputs, model)),
        _Part("checkpoint", "checkpointing", budget.checkpoint_s, Factors(checkpoint=0),
              "Write checkpoints asynchronously, from all ranks, or less often"),
        _Part("host-copy", "copying between host and device", budget.host_copy_s, Factors(host_copy=0),
              "Pin memory, and copy on a stream of its own with non_blocking=True"),
        _Part("host", "the host", budget.host_idle_s, Factors(host_idle=0),
              _host_remedy(inputs)),
    ]
    # fmt: on


def _interconnect_remedy(model: StepModel, blind: bool) -> str:
    if blind:
        return "Trace every rank before buying links: this may be waiting"
    if model.step_s(Factors(latency=0)) < model.step_s(Factors(bandwidth=0)):
        return "Send fewer, larger messages: latency costs more than bandwidth"
    return "Use faster links, overlap transfers with compute, or send less (accumulate gradients)"


def _host_remedy(inputs: Inputs) -> str:
    if inputs.steps and not inputs.steps.sees_data:
        return "Mark the waits for data: this may be loading data, launching kernels or Python"
    if inputs.steps and inputs.steps.on_gpu:
        return "Launch less (CUDA graphs, larger batches), and keep .item() and Python out of the step"
    return "Do less in Python between operators, or use larger batches"


def _imbalance_remedy(inputs: Inputs) -> str:
    if inputs.steps and inputs.steps.shares_cores and len({each.role for each in inputs.steps.ranks}) == 1:
        return "Pin each rank and its loaders to cores of their own, and record again"
    if inputs.steps and (named := [each.subject for each in inputs.steps.findings if "rank" in each.subject]):
        return f"Test the hardware of {', '.join(named[:4])}"
    return "Even out the work of stages and batches" if inputs.steps else "Test the run's straggler"


def _data_remedy(inputs: Inputs, model: StepModel) -> str:
    if inputs.steps and inputs.steps.loads_in_step:
        return "Give the DataLoader workers (num_workers), so that it loads beside the step"
    busy = loader_busy_share(inputs.steps) if inputs.steps else None
    if reads_storage(inputs.steps) is False and (busy is None or busy < 0.5):
        return "Give the loader free cores, more workers and persistent_workers: its reads were all cached"
    if busy is None:
        return "Add loader workers; if they are not busy, use faster storage or a local cache"
    if model.reading_share > 0.5:
        return "Use faster storage, a local cache or more reads in flight: the loader mostly waits"
    return "Add loader workers and cores, or decode ahead of time: the loader mostly computes"


def _signs(draft: Draft, inputs: Inputs) -> None:
    """What readings show with no step to share out."""
    for source, usage in usages(inputs):
        if usage.utilization is None:
            continue
        idle = share(1 - usage.utilization.mean, 1.0)
        bound = "A GPU counts as busy while it waits in a collective, so this is the least that is lost."
        draft.measured(
            f"{source}_no_kernel_share", f"Time with no kernel ({source})", idle, SHARE, source, bound
        )
        draft.summary.append(
            f"In {usage.source}, the GPUs ran no kernel for {idle:.0%} of the time."
            if idle and idle >= 0.05
            else f"In {usage.source}, the GPUs were nearly always busy, if only with waiting in collectives."
        )
        if idle and idle > 0.2 and usage.host_cpu and usage.host_cpu.mean > 0.8:
            draft.summary.append(
                f"Their hosts' CPUs were {usage.host_cpu.mean:.0%} busy: look at the loaders."
            )
    fed = [(p, result) for result in run_storage(inputs) for p in result.feeding if p.target == result.target]
    if fed:
        worst, result = max(fed, key=lambda each: each[0].waiting_share)
        waiting = share(worst.waiting_share, 1.0)
        draft.measured("run_data_wait_share", "Longest wait for data in the run", waiting, SHARE, RUN)
        where = f"from {worst.target} on {count(worst.gpus, 'device')}"
        sentence = of_run(inputs, f"At worst, training {where} waited for data {waiting:.0%} of the time.")
        if not is_sizable(result):
            sentence += " That may be its hosts' limit, and not the storage's: see the run's findings."
        # It says more than utilisation does, but less than a ranking.
        draft.summary.insert(len(draft.summary) if draft.tables else 0, sentence)
