"""Puts a profile together: its conclusions first, and then the figures that they rest on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, State, verdict_of, worst_first
from seatrial_analysis.profile.amounts import amount, capitalised
from seatrial_analysis.profile.conclusions.bottlenecks import NO_COMPUTE
from seatrial_analysis.profile.conclusions.catalogue import conclude
from seatrial_analysis.profile.conclusions.queue_sizing import queue_sizing
from seatrial_analysis.profile.facts import (
    lacks_layout,
    of_run,
    recorded_samples_per_step,
    run_storage,
    traced,
)
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.parallelism import STATE_LAYOUT
from seatrial_analysis.profile.report import Profile, Section
from seatrial_analysis.profile.sections.catalogue import describe
from seatrial_analysis.profile.sections.job_mix import history_findings, job_mix
from seatrial_analysis.profile.usage import Usage
from seatrial_analysis.wording import count, figure

_SIZING = "sizing"
_QUOTED_FINDINGS = 2


def make_profile(inputs: Inputs) -> Profile:
    usages = [each for each in (inputs.run, inputs.telemetry) if each]
    inputs = replace(inputs, run=_marked(inputs.run), telemetry=_marked(inputs.telemetry))
    conclusions = conclude(inputs)
    queue = queue_sizing(inputs)
    concluded = {each.key: each for each in conclusions}
    sizing = concluded[_SIZING]
    findings = [*_unanswered(inputs, concluded, queue)]
    related = tuple(_related(inputs, sizing, queue))
    conclusions = [_joined(each, queue, related) if each.key == _SIZING else each for each in conclusions]
    sections = (*conclusions, job_mix(inputs), *describe(inputs))
    notes = [Note(FLEET, remark) for usage in usages for remark in usage.remarks]
    if inputs.steps:
        findings += inputs.steps.findings
        notes += (*inputs.steps.notes, *_contradicted(inputs))
    if inputs.history is not None:
        findings += history_findings(inputs.history)
        notes += (Note(FLEET, remark) for remark in inputs.history.remarks)
    told = {each.key: each.summary[0] for each in sections if each.summary and (each.figures or each.tables)}
    if not told and not findings:
        findings.append(_untested("the inputs support no figure"))
    lines = [*_reasons(findings), *_answers(inputs, concluded, queue), *related]
    lines += (*_fabric_answer(concluded["topology"]), *_headlines(inputs, told))
    summary = " ".join(dict.fromkeys(lines))
    return Profile(
        verdict_of(findings),
        summary or "Each section says what to collect.",
        tuple(_inputs(inputs, usages)),
        sections,
        worst_first(findings),
        tuple(dict.fromkeys(notes)),
        any(each.simulated for each in usages),
    )


def _marked(usage: Usage | None) -> Usage | None:
    """So that each sentence that names it says so."""
    return replace(usage, source=f"{usage.source} (simulated)") if usage and usage.simulated else usage


def _reasons(findings: Sequence[Finding]) -> Iterator[str]:
    for each in worst_first(findings)[:_QUOTED_FINDINGS]:
        reason = each.reason.removesuffix(".")
        yield f"{capitalised(reason)}." if each.subject == FLEET else f"{each.subject}: {reason}."
        if each.state is State.UNTESTED:
            yield from (line for line in each.evidence[:1] if line.endswith("."))
    if len(findings) > _QUOTED_FINDINGS:
        yield f"And {count(len(findings) - _QUOTED_FINDINGS, 'more finding')}."


def _headlines(inputs: Inputs, told: dict[str, str]) -> list[str]:
    knees = [of_run(inputs, f"Storage {r.target}: {r.knee.summary}") for r in run_storage(inputs) if r.knee]
    factors = told.get("efficiency") if traced(inputs) else None
    if inputs.history is not None and not len(inputs.history.gpus):  # which its finding has said
        told = {key: line for key, line in told.items() if key != "jobs"}
    lines = filter(None, [told.get("bottlenecks"), told.get("jobs"), *knees, factors])
    return list(lines)[:2] or list(told.values())[:1]


def _related(inputs: Inputs, sizing: Section, queue: Section) -> Iterator[str]:
    """How the sizes for two targets bear on each other."""
    asked = inputs.questions
    sizes = {each.key: round(each.value) for each in (*sizing.figures, *queue.figures)}
    if "gpus" in sizes and asked.target_gpus and asked.target_gpus != sizes["gpus"]:
        yield (
            f"The {asked.target_gpus:,} of --target-gpus, against those {sizes['gpus']:,}, "
            "is only the scale of Sensitivity and Topology fit."
        )
    job_gpus = sizes.get("gpus", asked.target_gpus if "throughput" in sizes else None)
    if job_gpus and (queue_gpus := sizes.get("queue_gpus")):
        how = (
            "they do not add up, since the job was traced on CPUs"
            if inputs.steps and not inputs.steps.on_gpu
            else f"to run it all the time beside them takes their sum, {job_gpus + queue_gpus:,}"
        )
        yield f"The {job_gpus:,} are for this one job and the {queue_gpus:,} for the history's jobs: {how}."


def _contradicted(inputs: Inputs) -> Iterator[Note]:
    stated, recorded = inputs.questions.samples_per_step, recorded_samples_per_step(inputs)
    if stated and recorded and abs(stated / recorded - 1) > 0.01:
        yield Note(
            FLEET,
            f"--samples-per-step is {stated:,.10g}, but the recorder counted {recorded:,.10g} on all ranks. "
            f"The option is the global batch and is used, so throughput is {figure(stated / recorded)} "
            "times the recorder's: leave it out to use that.",
        )


def _joined(one: Section, other: Section, related: tuple[str, ...]) -> Section:
    return replace(
        one,
        summary=one.summary + other.summary + related,
        figures=one.figures + other.figures,
        tables=one.tables + other.tables,
        to_collect=one.to_collect + other.to_collect,
    )


def _has(section: Section, key: str) -> bool:
    return any(each.key == key for each in section.figures)


def _answers(inputs: Inputs, concluded: Mapping[str, Section], queue: Section) -> Iterator[str]:
    asked, sizing = inputs.questions, concluded[_SIZING]
    if asked.target_throughput or asked.target_gpus:
        # With no throughput, all that it says is of storage.
        yield from sizing.summary[:1] if _has(sizing, "throughput") else sizing.summary
        yield from (line for line in sizing.summary if "cannot be reached" in line)
    if not _has(sizing, "throughput"):
        for step in (each for each in concluded["sensitivity"].figures if each.key == "target_step_s"):
            yield f"{step.label}: {amount(step.value, 's')} (modelled)."
    if asked.target_wait_s is not None and _has(queue, "queue_gpus"):
        yield from queue.summary[:1]


def _fabric_answer(topology: Section) -> tuple[str, ...]:
    return topology.summary[:1] if _has(topology, "tolerated_oversubscription") else ()


def _unanswered(inputs: Inputs, concluded: Mapping[str, Section], queue: Section) -> Iterator[Finding]:
    sizing = concluded[_SIZING]
    if (steps := traced(inputs)) and not steps.budget.compute_s:
        yield _untested("no sound ranking of bottlenecks", NO_COMPUTE)
    if inputs.questions.target_wait_s is not None and not _has(queue, "queue_gpus"):
        yield _untested("no size for the target wait", *queue.to_collect)
    if inputs.questions.target_throughput is not None and not sizing.figures:
        yield _untested("no size for the target throughput", *sizing.to_collect)
    elif inputs.questions.target_gpus and lacks_layout(inputs):
        yield _untested("no projection to the target GPUs", STATE_LAYOUT)
    elif inputs.questions.target_gpus and not sizing.figures:
        keys = (each.key for section in concluded.values() for each in section.figures)
        if not any(key.startswith("target_") for key in keys):
            yield _untested("no projection to the target GPUs", *sizing.to_collect)


def _untested(reason: str, *evidence: str) -> Finding:
    return Finding(FLEET, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, evidence=evidence)


def _inputs(inputs: Inputs, usages: list[Usage]) -> Iterator[str]:
    if steps := inputs.steps:
        device = steps.device_model or ("GPUs" if steps.on_gpu else "CPUs")
        ranks = f"{len(steps.ranks):,} of {count(steps.world_size, 'rank')}"
        yield f"{steps.source}: {count(steps.steps, 'step')} of {ranks}, on {device}"
    if (history := inputs.history) is not None:
        yield f"{history.source}: {count(len(history.gpus), 'job')}"
    for each in usages:
        devices = count(each.gpus, "GPU") if each.gpus else count(each.cpu_devices, "CPU device")
        yield (
            f"{each.source}: {devices} on {count(each.nodes, 'node')} for {amount(each.seconds, 's')}, "
            f"{each.covered_share:.0%} of it with readings" + " (simulated)" * each.simulated
        )
