"""What several sections need to know of the inputs. What the user states comes first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from seatrial_analysis.knee.wording import idle_from_the_start
from seatrial_analysis.models.results import ModelResult, ScalePoint
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.parallelism import parallelism_of
from seatrial_analysis.profile.report import RUN, TELEMETRY
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.unknowns import mean, ratio
from seatrial_analysis.profile.usage import Usage
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.wording import count

# Steps of one trace are closer to each other than two launches of a job are.
_GPU_NOISE, _CPU_NOISE, _ONE_STEP_NOISE = 0.012, 0.025, 0.05


@dataclass(frozen=True, slots=True)
class Curve:
    """A model's measured throughput, by rising device count."""

    name: str
    points: tuple[ScalePoint, ...]

    def throughput(self, gpus: int) -> float:
        """Straight between points on logarithmic axes. Outside them, never better than linear scaling."""
        first, last = self.points[0], self.points[-1]
        if gpus <= first.gpus or len(self.points) == 1:
            return first.throughput.value * gpus / first.gpus
        index = next((i for i, point in enumerate(self.points) if point.gpus >= gpus), len(self.points) - 1)
        low, high = self.points[index - 1 : index + 1]
        slope = math.log(high.throughput.value / low.throughput.value) / math.log(high.gpus / low.gpus)
        if gpus > last.gpus:
            slope = min(max(slope, 0.0), 1.0)
        return high.throughput.value * math.pow(gpus / high.gpus, slope)

    def slowing(self, gpus: int, to_gpus: int) -> float:
        """The step at `to_gpus` over that at `gpus`."""
        return self.throughput(gpus) / gpus / (self.throughput(to_gpus) / to_gpus)


def traced(inputs: Inputs) -> JobSteps | None:
    return inputs.steps if inputs.steps and inputs.steps.step_s > 0 else None


def step_noise(steps: JobSteps) -> float:
    """The standard error of what follows from the step's length, as a share of it."""
    if steps.step_noise is None:
        return _ONE_STEP_NOISE
    return max(_GPU_NOISE if steps.on_gpu else _CPU_NOISE, steps.step_noise)


def is_blind(steps: JobSteps | None) -> bool:
    """Whether its transfers may really be waits for ranks that were not traced."""
    return steps is not None and not steps.sees_waits and bool(steps.collectives)


def usages(inputs: Inputs) -> Iterator[tuple[str, Usage]]:
    """Each with its name, which is a figure's source and begins its key."""
    for source, usage in ((RUN, inputs.run), (TELEMETRY, inputs.telemetry)):
        if usage:
            yield source, usage


def of_run(inputs: Inputs, sentence: str, rests_on_run: bool = True) -> str:
    """A sentence gets quoted alone, so it carries its own mark."""
    simulated = rests_on_run and inputs.run is not None and inputs.run.simulated
    return f"{sentence.removesuffix('.')} (from a simulated run)." if simulated else sentence


def cpu_caveat(steps: JobSteps) -> str:
    """Why no hardware can be chosen by this trace. Empty for GPUs."""
    if steps.on_gpu:
        return ""
    hosts = {each.host for each in steps.ranks}
    alone = len(steps.ranks) == steps.world_size and len(hosts) == 1 and None not in hosts
    ranks = count(steps.world_size, "CPU rank") + " on one host" * alone
    return f"the trace is of {ranks}, which shows nothing of GPUs on a fabric"


def run_models(inputs: Inputs) -> list[ModelResult]:
    return [model for stage in inputs.run.stages for model in stage.models] if inputs.run else []


def run_storage(inputs: Inputs) -> list[StorageResult]:
    return [target for stage in inputs.run.stages for target in stage.storage] if inputs.run else []


def is_sizable(result: StorageResult) -> bool:
    """The run withholds a knee's sizing where its hosts or its yardstick were the limit."""
    if result.knee is None or result.knee.sizing_withheld or idle_from_the_start(result.knee):
        return False
    # A run that an earlier release stored has no such mark.
    return not result.storage_nodes or result.knee.gpus_per_storage_node is not None


def model_name(model: ModelResult) -> str:
    return f"{model.model} ({model.configuration})" if model.configuration else model.model


def scaling_curve(inputs: Inputs) -> Curve | None:
    """Of the run's model that was measured at the most counts."""
    curves = []
    for model in run_models(inputs):
        usable = {p.gpus: p for p in model.points if min(p.gpus, p.throughput.value, p.latency_s.value) > 0}
        if usable:
            curves.append(Curve(model_name(model), tuple(usable[gpus] for gpus in sorted(usable))))
    return max(curves, key=lambda curve: len(curve.points), default=None)


def samples_per_step(inputs: Inputs) -> float | None:
    """Of the whole traced job. The ranks of one copy of the model see the same samples."""
    return inputs.questions.samples_per_step or recorded_samples_per_step(inputs)


def recorded_samples_per_step(inputs: Inputs) -> float | None:
    if not inputs.steps:
        return None
    own = mean(each.samples_per_step for each in inputs.steps.recorded)
    shape = parallelism_of(inputs.steps, inputs.questions)
    return own * shape.world / shape.model_gpus if own and shape.known else None


def lacks_layout(inputs: Inputs) -> bool:
    """Whether the traced job cannot be projected to another scale."""
    steps = traced(inputs)
    return steps is not None and not parallelism_of(steps, inputs.questions).known


def target_gpus(inputs: Inputs) -> int | None:
    """Rounded up to whole copies of the traced model."""
    gpus, steps = inputs.questions.target_gpus, traced(inputs)
    if not gpus or not steps:
        return gpus
    shape = parallelism_of(steps, inputs.questions)
    return math.ceil(gpus / shape.model_gpus) * shape.model_gpus if shape.known else None


def read_bytes_per_step(steps: JobSteps) -> float | None:
    """By the mean rank, whether or not a cache had them."""
    return mean(ratio(each.requested_bytes, each.steps) for each in steps.recorded)


def device_noun(inputs: Inputs) -> str:
    if inputs.steps:
        return "GPU" if inputs.steps.on_gpu else "rank"
    on_cpus = any(usage.cpu_devices and not usage.gpus for _, usage in usages(inputs))
    return "CPU device" if on_cpus else "GPU"
