"""How the traffic lies on a described fabric, and what oversubscribing its spine would cost."""

from dataclasses import replace

import numpy as np

from seatrial_analysis.profile.amounts import seconds_text
from seatrial_analysis.profile.conclusions.projection import project
from seatrial_analysis.profile.conclusions.traffic import (
    Spacing,
    Split,
    blend,
    bus_factor,
    rails_of,
    sent_bytes,
    spacing_of,
    split_of,
    split_spaced,
)
from seatrial_analysis.profile.draft import RECORD, Draft
from seatrial_analysis.profile.facts import cpu_caveat, is_blind, lacks_layout, target_gpus, usages
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.parallelism import STATE_LAYOUT, Parallelism, parallelism_of
from seatrial_analysis.profile.questions import MOST_GPUS, Fabric
from seatrial_analysis.profile.report import JOBS, OPTIONS, SHARE, TRACE, Basis, Cell, Chart, Column, Section
from seatrial_analysis.profile.step_model import StepModel, Transfer
from seatrial_analysis.profile.steps import ALL_REDUCE, JobSteps
from seatrial_analysis.profile.unknowns import share
from seatrial_analysis.wording import count

_RATIOS = (1.0, 2.0, 3.0, 4.0)
_TOLERABLE_LOSS = 0.02  # of the step
_SIZES_AN_OCTAVE = 16  # to which large jobs' sizes are rounded
_PLACEMENT = (
    "Ranks fill whole domains and leaves, in order. Reductions ring inside each domain and then between "
    "domains; an all-to-all sends to every rank alike; nothing is forwarded over NVLink to change rail (PXN)."
)
_CONTENDED = (
    "Other jobs fill the uplinks, so the network's part of a collective that crosses the spine slows by the "
    "oversubscription. That is all of it, unless it was traced inside a domain. "
    "Collisions from hashing flows are not counted."
)
_SPLIT_COLUMNS = (
    Column("traffic", "traffic of"),
    Column("domain", "in a domain", SHARE, charted=True),
    Column("rail", "on a rail", SHARE, charted=True),
    Column("spine", "over the spine", SHARE, charted=True),
)


def topology(inputs: Inputs, model: StepModel | None) -> Section:
    draft = Draft("topology", "Topology fit")
    _counted(draft, inputs)
    if (fabric := inputs.questions.fabric) is None:
        draft.to_collect.append(
            "To fit the traffic to a fabric, give --domain-gpus, --rails or --oversubscription."
        )
        return draft.section()
    rows: list[tuple[Cell, ...]] = []
    assumptions = [_described(fabric), _PLACEMENT]

    def show(prefix: str, name: str, split: Split, source: str, how: str) -> None:
        rows.append((name, split.domain, split.rail, split.spine))
        assumptions.append(how)
        for column, value in zip(_SPLIT_COLUMNS[1:], (split.domain, split.rail, split.spine), strict=True):
            key, label = f"{prefix}{column.key}_share", f"Traffic {column.label}, {name}"
            draft.modelled(key, label, min(value, 1.0), SHARE, source, *assumptions[:2], how)
        draft.summary.append(
            f"Of the traffic of {name}, {split.domain:.1%} stays in a domain, "
            f"{split.rail:.1%} stays on a rail and {split.spine:.1%} crosses the spine."
        )

    steps, scales = inputs.steps, {}
    if steps and model and model.source == TRACE:
        shape = parallelism_of(steps, inputs.questions)
        # Congestion is added to a step that has none.
        clear = replace(
            inputs, questions=replace(inputs.questions, fabric=replace(fabric, oversubscription=1.0))
        )
        draft.to_collect += [STATE_LAYOUT] * lacks_layout(inputs)
        for prefix, gpus in (("", model.gpus), ("target_", target_gpus(inputs))):
            if gpus and (found := _job_split(steps, shape, gpus, fabric)):
                show(prefix, f"the job {_where(steps, gpus)}", found[0], TRACE, found[1])
                scales[prefix] = project(clear, model, gpus)
    elif gpus := inputs.questions.target_gpus:
        how = "With no trace, the job is taken to all-reduce over all its GPUs."
        show("target_", f"an all-reduce on {count(gpus, 'GPU')}", _all_reduce(gpus, fabric), OPTIONS, how)
    sizes = _gpu_hours_by_size(inputs)
    if split := blend([(hours, _all_reduce(gpus, fabric)) for gpus, hours in sizes.items() if gpus > 1]):
        how = "Each past job on two or more GPUs all-reduces over them all, in proportion to its GPU-hours."
        show("jobs_", "past jobs", split, JOBS, how)
    draft.table(
        "traffic", "Where traffic goes", _SPLIT_COLUMNS, rows, Basis.MODELLED, *assumptions, chart=Chart.BARS
    )
    if steps and scales:
        _congestion(draft, steps, shape, scales, fabric)
    else:
        draft.to_collect.append(
            f"For a job's own traffic and what congestion would cost it, {RECORD}, on two or more."
        )
    _job_sizes(draft, sizes, fabric)
    return draft.section()


def _where(steps: JobSteps, gpus: int) -> str:
    return f"on {count(gpus, 'GPU' if steps.on_gpu else 'CPU rank')}"


def _described(fabric: Fabric) -> str:
    rails = (
        count(rails_of(fabric), "rail")
        if rails_of(fabric) > 1
        else 'no rails ("on a rail" is under one leaf)'
    )
    return (
        f"Domains of {count(fabric.domain_gpus, 'GPU')}, {rails}, {count(fabric.domains_per_leaf, 'domain')} "
        f"a leaf, oversubscribed {fabric.oversubscription:g}:1."
    )


def _all_reduce(gpus: int, fabric: Fabric) -> Split:
    return split_spaced(ALL_REDUCE, Spacing(gpus, 1, gpus), fabric)


def _job_split(steps: JobSteps, shape: Parallelism, gpus: int, fabric: Fabric) -> tuple[Split, str] | None:
    by_bytes, by_time, unsized_s = [], [], 0.0
    for each in steps.collectives:
        before, after = (spacing_of(each, shape, n, fabric).size for n in (steps.world_size, gpus))
        split, sent = split_of(each, shape, gpus, fabric), sent_bytes(each, after)
        by_bytes.append((sent or 0.0, split))
        by_time.append(
            (each.transfer_s * bus_factor(each.kind, after) / (bus_factor(each.kind, before) or 1), split)
        )
        unsized_s += each.transfer_s if sent is None else 0.0
    guessed = (
        ""
        if all(each.groups for each in steps.collectives)
        else " Groups that name no ranks are laid out as tensor, then data, then pipeline parallelism."
    )
    if unsized_s <= 0.1 * sum(each.transfer_s for each in steps.collectives) and (found := blend(by_bytes)):
        return found, "Traffic is weighed by its bytes." + guessed
    found = blend(by_time)
    return (
        (found, "Sizes are unknown, so traffic is weighed by its transfer time." + guessed) if found else None
    )


def _congested_s(
    steps: JobSteps, shape: Parallelism, model: StepModel, fabric: Fabric, oversubscription: float
) -> float:
    def slowed(transfer: Transfer) -> Transfer:
        crossing = [transfer.of] if transfer.of else steps.collectives
        if any(split_of(each, shape, model.gpus, fabric).spine > 0 for each in crossing):
            network_s = transfer.wire_s if transfer.network_s is None else transfer.network_s
            return replace(transfer, wire_s=transfer.wire_s + network_s * (oversubscription - 1))
        return transfer

    return model.with_transfers(slowed).step_s()


def _congestion(
    draft: Draft, steps: JobSteps, shape: Parallelism, scales: dict[str, StepModel], fabric: Fabric
) -> None:
    ratios = sorted({*_RATIOS, fabric.oversubscription})
    for prefix, model in scales.items():
        step_s, where = model.step_s(), _where(steps, model.gpus)
        added_s = {
            each: max(_congested_s(steps, shape, model, fabric, each) - step_s, 0.0) for each in ratios
        }
        risk_s, why = added_s[fabric.oversubscription], (_CONTENDED, _described(fabric), *model.assumptions)
        draft.modelled(f"{prefix}at_risk_s", f"Step time at risk {where}", risk_s, "s", TRACE, *why)
        lost = share(risk_s, step_s + risk_s)
        draft.modelled(f"{prefix}at_risk_share", f"Throughput at risk {where}", lost, SHARE, TRACE, *why)
    # The rest is of the last scale: the target, where there is one.
    columns = Column("oversubscription", "oversubscription"), Column("step_s", "step", "s", charted=True)
    rows = [(each, step_s + added_s[each]) for each in ratios]
    draft.table(
        "congestion",
        f"The step {where} under congestion",
        columns,
        rows,
        Basis.MODELLED,
        *why,
        chart=Chart.LINE,
    )
    if caveat := cpu_caveat(steps):
        draft.summary.insert(0, f"No fabric is recommended: {caveat}.")
        draft.to_collect.append("For a recommendation, trace the job on GPUs.")
        return
    most = max(each for each in ratios if added_s[each] <= _TOLERABLE_LOSS * step_s)
    label, rule = (
        "Oversubscription that it tolerates",
        f"The most of those tried that adds under {_TOLERABLE_LOSS:.0%}.",
    )
    draft.modelled("tolerated_oversubscription", label, most, ":1", TRACE, rule, *why)
    splits = [split_of(each, shape, model.gpus, fabric) for each in steps.collectives]
    leaf_gpus = fabric.domain_gpus * fabric.domains_per_leaf
    to_step = f"to a {seconds_text(step_s)} step (at 1:1, with storage that keeps up)"
    if not any(split.network for split in splits):
        advice = f"keep the job inside one domain: {where} it needs no network for its collectives"
    elif not any(split.spine for split in splits):
        advice = (
            f"keep the job under one set of leaves ({leaf_gpus:,} GPUs): {where} it then avoids the spine"
        )
    elif most == 1 == fabric.oversubscription:
        advice = f"keep the spine at 1:1: {where}, 2:1 could add {seconds_text(added_s[2.0])} {to_step}"
    elif most >= fabric.oversubscription:
        advice = f"the fabric fits: {where}, {most:g}:1 adds only {seconds_text(added_s[most])} {to_step}"
    else:
        advice = (
            f"hold the spine to {most:g}:1, or keep other jobs off its uplinks: {where}, "
            f"{fabric.oversubscription:g}:1 can add {seconds_text(risk_s)} {to_step}"
        )
    if model.gpus <= leaf_gpus and any(split.spine for split in splits):
        advice += (
            ". It crosses the spine only to change rail, which NCCL's PXN or leaves without rails would avoid"
        )
    if is_blind(steps) and added_s[ratios[-1]] > 0:
        advice += ". That is the most: trace every rank first, since these transfers include waiting"
    if any(split.network for split in splits) and steps.world_size <= fabric.domain_gpus:
        advice += ". The traced job fits one domain, so the network's rate is assumed, not measured"
    draft.summary.insert(0, f"Recommendation: {advice}.")


def _gpu_hours_by_size(inputs: Inputs) -> dict[int, float]:
    if inputs.history is None:
        return {}
    gpus, seconds = inputs.history.gpus, inputs.history.duration_s
    known = np.isfinite(gpus) & np.isfinite(seconds) & (gpus > 0) & (seconds > 0)
    sizes = np.minimum(np.ceil(gpus[known]), MOST_GPUS)
    grain = (
        np.maximum(2 ** np.floor(np.log2(sizes)) / _SIZES_AN_OCTAVE, 1) if len(np.unique(sizes)) > 256 else 1
    )
    distinct, index = np.unique(np.ceil(sizes / grain) * grain, return_inverse=True)
    hours = np.bincount(index, gpus[known] * seconds[known] / 3600, len(distinct))
    return {int(size): float(own) for size, own in zip(distinct, hours, strict=True)}


def _job_sizes(draft: Draft, sizes: dict[int, float], fabric: Fabric) -> None:
    leaf_gpus = fabric.domain_gpus * fabric.domains_per_leaf
    in_domain, in_leaf = (
        share(sum(hours for gpus, hours in sizes.items() if gpus <= most), sum(sizes.values()))
        for most in (fabric.domain_gpus, leaf_gpus)
    )
    if in_domain is None or in_leaf is None:
        return
    packed = "The scheduler packs each job into as few domains and leaves as it can."
    draft.modelled(
        "jobs_in_domain_share", "GPU-hours of jobs that fit a domain", in_domain, SHARE, JOBS, packed
    )
    draft.modelled(
        "jobs_in_leaf_share", "GPU-hours of jobs that fit one set of leaves", in_leaf, SHARE, JOBS, packed
    )
    advice = (
        "with topology-aware scheduling, an oversubscribed spine would cost them little"
        if in_leaf >= 0.9
        else "the rest must cross the spine, so trace one of them before oversubscribing it"
    )
    draft.summary.append(
        f"Recommendation for past jobs: {in_domain:.0%} of GPU-hours fit a domain and "
        f"{in_leaf:.0%} fit one set of leaves ({leaf_gpus:,} GPUs); {advice}."
    )


def _counted(draft: Draft, inputs: Inputs) -> None:
    for source, usage in usages(inputs):
        if usage.nvlink_sent_b_s is None or usage.rdma_sent_b_s is None:
            continue
        nvlink_b_s = usage.nvlink_sent_b_s * usage.gpus
        if (inside := share(nvlink_b_s, nvlink_b_s + usage.rdma_sent_b_s)) is not None:
            label, why = (
                f"Traffic on NVLink ({source})",
                "Of NVLink and RDMA bytes. RDMA may include storage's.",
            )
            draft.measured(f"{source}_domain_share", label, inside, SHARE, source, why)
            draft.summary.append(
                f"In {usage.source}, {inside:.0%} of the bytes that were sent stayed on NVLink."
            )
