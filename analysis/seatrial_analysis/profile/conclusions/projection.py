"""The step at another scale. A run's measurements come before the model."""

from dataclasses import dataclass, replace

from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.conclusions.traffic import bus_factor, sent_bytes, spacing_of, split_of
from seatrial_analysis.profile.facts import is_sizable, read_bytes_per_step, run_storage, scaling_curve
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.loading import fetched_bytes_per_step, reads_storage
from seatrial_analysis.profile.parallelism import parallelism_of
from seatrial_analysis.profile.questions import Fabric, Questions
from seatrial_analysis.profile.report import RUN
from seatrial_analysis.profile.step_model import StepModel, Stream, Transfer, latency_s
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.storage.results import Knee

_USUAL_LINK_GBIT_S = 400.0
ONE_COPY = (
    "The trace is of one copy of the model, so the cost of reducing gradients between copies is missing: "
    "this is the best case."
)
_WEAK_SCALING = (
    "The job grows by data parallelism: each device keeps its batch, its compute, its loader and its waits "
    "for other ranks. Whether the larger batch trains as well is not judged."
)


@dataclass(frozen=True, slots=True)
class StorageLimit:
    """What a run found that a target feeds."""

    target: str
    knee: Knee
    storage_nodes: int | None
    read_b_s: float | None  # the most that training read from it
    feeding_b_s: float | None  # what it gave to `fed_gpus`

    @property
    def fed_gpus(self) -> int:
        return self.knee.at_least_gpus if self.knee.max_gpus is None else self.knee.max_gpus


def storage_limit(inputs: Inputs) -> StorageLimit | None:
    """Of the run's first target with a knee, or else the first that was searched for one."""
    limits = []
    for result in run_storage(inputs):
        if result.knee and is_sizable(result):
            cold = [p for p in result.feeding if p.target == result.target and not p.cached]
            fed = [p for p in cold if p.gpus == (result.knee.max_gpus or result.knee.at_least_gpus)]
            rates = (max((p.read_gb_s * 1e9 for p in each), default=0.0) or None for each in (cold, fed))
            limits.append(StorageLimit(result.target, result.knee, result.storage_nodes, *rates))
    return min(limits, key=lambda limit: limit.knee.max_gpus is None, default=None)


def project(inputs: Inputs, model: StepModel, gpus: int) -> StepModel:
    """With storage that keeps up."""
    asked = inputs.questions
    has_link = asked.fabric is not None and asked.fabric.link_gbit_s is not None
    if gpus == model.gpus:
        on_link = has_link and model.source != RUN
        return _scaled(model, inputs.steps, gpus, asked) if on_link and inputs.steps else model
    curve = scaling_curve(inputs)
    if curve and model.source == RUN:
        last = curve.points[-1].gpus
        how = "follows its measured points" if gpus <= last else "carries on as between its last two points"
        return _lengthened(model, gpus, curve.slowing(model.gpus, gpus), f"The run's scaling {how}.")
    assert inputs.steps, "a model is of a run or of a trace"
    modelled = _scaled(model, inputs.steps, gpus, asked)
    if curve and curve.points[0].gpus <= min(model.gpus, gpus) and model.gpus < curve.points[-1].gpus:
        reach = min(gpus, curve.points[-1].gpus)
        slowing = curve.slowing(model.gpus, reach)
        if (reach == gpus and not has_link) or model.step_s() * slowing > modelled.step_s():
            why = f"Transfers make the job scale as the run's {curve.name} did, up to {reach:,} devices."
            return _lengthened(model, gpus, slowing, why)
    return modelled


def on_shared_storage(inputs: Inputs, now: StepModel, model: StepModel) -> StepModel:
    """A projection, with the storage that there is today."""
    limit, growth = storage_limit(inputs), model.gpus / now.gpus
    read_bytes = read_bytes_per_step(inputs.steps) if inputs.steps else None
    storage_s, why = 0.0, "Storage keeps up: no input shows its limit."
    if inputs.steps and (fetched_bytes := fetched_bytes_per_step(inputs.steps)) is not None:
        read_bytes = fetched_bytes
    if reads_storage(inputs.steps) is False:
        why = "Storage keeps up: the page cache served the reads. A data set that outgrows it may not."
    elif limit and limit.knee.max_gpus is not None and limit.read_b_s and read_bytes is not None:
        storage_s = read_bytes * model.gpus / limit.read_b_s
        why = f"Uncached reads go to {limit.target}, which gave {amount(limit.read_b_s, 'B/s')} at most."
    elif limit and limit.knee.max_gpus:
        storage_s = (now.step_s() - now.budget.checkpoint_s) * model.gpus / max(limit.knee.max_gpus, now.gpus)
        why = f"The job reads as the run did, whose knee on {limit.target} is {limit.knee.max_gpus:,}."
    elif limit and limit.knee.max_gpus is None and model.gpus <= limit.knee.at_least_gpus:
        why = f"Storage keeps up: {limit.target} fed {limit.knee.at_least_gpus:,} devices in the run."
    elif now.loader_s is not None and now.reading_share > 0.5 and reads_storage(inputs.steps):
        storage_s = now.loader_s * now.reading_share * growth
        why = "The job waits for storage already, which is taken to be shared and at its limit."
    return replace(model, storage_s=storage_s, assumptions=(*model.assumptions, why))


def is_starved(model: StepModel) -> bool:
    """Whether today's storage lengthens a projected step."""
    return model.step_s() > 1.02 * replace(model, storage_s=0.0).step_s()


def _lengthened(model: StepModel, gpus: int, slowing: float, why: str) -> StepModel:
    """The difference goes to the transfers, as far as they can take it."""
    wanted_s = model.step_s() * slowing
    model = replace(model, gpus=gpus, assumptions=(*model.assumptions, _WEAK_SCALING, why))
    if slowing >= 1:
        # A loader that sets the pace leaves slack, which the transfer has to fill first.
        unfed = model if model.loader_s is None else replace(model, loader_s=0.0)
        extra_s = wanted_s - unfed.step_s() if slowing > 1 else 0.0
        return replace(model, streams=(*model.streams, Stream((Transfer(extra_s, 0.0),))))
    spare_s = model.step_s() - replace(model, streams=()).step_s()
    kept = max(1 - (model.step_s() - wanted_s) / spare_s, 0.0) if spare_s > 0 else 1.0
    return model.with_transfers(lambda t: Transfer(t.wire_s * kept, t.latency_s * kept, t.of))


def _scaled(model: StepModel, steps: JobSteps, gpus: int, asked: Questions) -> StepModel:
    fabric, shape = asked.fabric or Fabric(), parallelism_of(steps, asked)
    assumptions = [
        shape.sentence if shape.known else "",
        _WEAK_SCALING,
        "Collectives keep their measured bus bandwidth; their volume follows the new bus factor, "
        "and their latency its hops. Tensor, expert and pipeline groups keep their size.",
    ]
    if not steps.collectives:
        assumptions.append("The trace has no collectives, so their cost is missing: this is the best case.")
    elif shape.model_gpus == shape.world < gpus:
        assumptions.append(ONE_COPY)

    def scaled(transfer: Transfer) -> Transfer:
        if (each := transfer.of) is None:
            return transfer
        before, after = (spacing_of(each, shape, count, fabric).size for count in (model.gpus, gpus))
        factor = bus_factor(each.kind, before)
        wire_s = transfer.wire_s * (bus_factor(each.kind, after) / factor if factor else 1.0)
        fixed_s = max(transfer.latency_s + latency_s(each, after) - latency_s(each, before), 0.0)
        split, network_s = split_of(each, shape, gpus, fabric), None
        leaves_domain = steps.on_gpu and split_of(each, shape, model.gpus, fabric).network == 0
        if split.network > 0 and (leaves_domain or fabric.link_gbit_s):
            gbit_s = fabric.link_gbit_s or _USUAL_LINK_GBIT_S
            if (sent := sent_bytes(each, after)) is None:
                assumptions.append(
                    "Collectives of unknown size keep their rate on the network: the best case."
                )
            else:
                load = max(split.network, split.spine * fabric.oversubscription)
                port_s = sent * load / (gbit_s * 1e9 / 8)
                wire_s, network_s = max(wire_s, port_s), port_s if leaves_domain else None
                assumptions.append(
                    f"What leaves a domain of {fabric.domain_gpus:,} goes at {gbit_s:g} Gbit/s a GPU at most"
                    + ("." if fabric.link_gbit_s else ", a usual rate: describe the fabric to change it.")
                )
        return Transfer(wire_s, fixed_s if after > 1 else 0.0, each, network_s)

    grown = model.with_transfers(scaled)
    return replace(grown, gpus=gpus, assumptions=(*model.assumptions, *filter(None, assumptions)))
