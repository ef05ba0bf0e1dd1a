"""Puts a profile together: its conclusions first, and then the figures that they rest on."""

from collections.abc import Iterator
from dataclasses import replace

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, State, verdict_of, worst_first
from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.conclusions import conclude
from seatrial_analysis.profile.facts import lacks_layout
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.job_mix import history_findings, job_mix
from seatrial_analysis.profile.parallelism import STATE_LAYOUT
from seatrial_analysis.profile.queue_sizing import queue_sizing
from seatrial_analysis.profile.report import Profile, Section
from seatrial_analysis.profile.sections import describe
from seatrial_analysis.profile.usage import Usage
from seatrial_analysis.wording import count

_SIZING = "sizing"
_HEADLINES = ("bottlenecks", "jobs", "efficiency")


def make_profile(inputs: Inputs) -> Profile:
    conclusions = conclude(inputs)
    queue = queue_sizing(inputs)
    sizing = next(each for each in conclusions if each.key == _SIZING)
    findings = [*_unanswered(inputs, sizing, queue)]
    conclusions = [_joined(each, queue) if each.key == _SIZING else each for each in conclusions]
    sections = (*conclusions, job_mix(inputs), *describe(inputs))
    usages = [each for each in (inputs.run, inputs.telemetry) if each]
    notes = [Note(FLEET, remark) for usage in usages for remark in usage.remarks]
    if inputs.steps:
        findings += inputs.steps.findings
        notes += inputs.steps.notes
    if inputs.history is not None:
        findings += history_findings(inputs.history)
        notes += (Note(FLEET, remark) for remark in inputs.history.remarks)
    told = {each.key: each.summary[0] for each in sections if each.summary and (each.figures or each.tables)}
    if not told and not findings:
        findings.append(_untested("the inputs support no figure"))
    headlines = [told[key] for key in _HEADLINES if key in told][:2] or list(told.values())[:1]
    summary = " ".join(dict.fromkeys([*_answers(inputs, sizing, queue), *headlines]))
    return Profile(
        verdict_of(findings),
        summary or "Each section says what to collect.",
        tuple(_inputs(inputs, usages)),
        sections,
        worst_first(findings),
        tuple(dict.fromkeys(notes)),
        any(each.simulated for each in usages),
    )


def _joined(one: Section, other: Section) -> Section:
    return replace(
        one,
        summary=one.summary + other.summary,
        figures=one.figures + other.figures,
        tables=one.tables + other.tables,
        to_collect=one.to_collect + other.to_collect,
    )


def _answers(inputs: Inputs, sizing: Section, queue: Section) -> Iterator[str]:
    asked = inputs.questions
    if asked.target_throughput or asked.target_gpus:
        yield from sizing.summary[:1]
        yield from (line for line in sizing.summary if "cannot be reached" in line)
    if asked.target_wait_s is not None and any(each.key == "queue_gpus" for each in queue.figures):
        yield from queue.summary[:1]


def _unanswered(inputs: Inputs, sizing: Section, queue: Section) -> Iterator[Finding]:
    if inputs.questions.target_wait_s is not None and all(each.key != "queue_gpus" for each in queue.figures):
        yield _untested("no size for the target wait", *queue.to_collect)
    if inputs.questions.target_throughput is not None and not sizing.figures:
        yield _untested("no size for the target throughput", *sizing.to_collect)
    elif inputs.questions.target_gpus and lacks_layout(inputs):
        yield _untested("no projection to the target GPUs", STATE_LAYOUT)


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
