"""What the reports say about a run, apart from how each format lays it out."""

from collections import Counter

from seatrial_analysis.findings import Finding, State, Verdict
from seatrial_analysis.hostlists import fold
from seatrial_analysis.results import (
    GroupResult,
    Resolution,
    RunDetail,
    RunState,
    RunSummary,
    TaskState,
    TaskStatus,
    UnitResult,
)
from seatrial_analysis.tallies import cause_name
from seatrial_analysis.wording import count, figure
from seatrial_formats.reports.text import clipped, known, shown, utc_moment

OK = "ok"
GLYPHS = {
    OK: "✓",
    State.FAULTY: "✕",
    State.WARNING: "▲",
    State.UNTESTED: "?",
    Verdict.PASS: "✓",
    Verdict.ABNORMAL: "✕",
    Verdict.INCOMPLETE: "?",
    Resolution.CLEARED: "✓",
    Resolution.REPLACED: "✓",
    Resolution.REMAINS: "✕",
}
_LOG_CHARACTERS = 4000


def title(run: RunSummary) -> str:
    return f"Seatrial run {run.id}{marks(run)}"


def cautions(run: RunSummary) -> dict[str, str]:
    """What a reader must know before trusting a figure: a short mark, and its sentence."""
    said = {}
    if run.simulated:
        said["simulated"] = "The hardware is pretend. No figure here was measured on a real device."
    if run.cpu_devices:
        said["CPU devices"] = (
            f"The run has {count(run.cpu_devices, 'CPU device')}. Groups of cores run small workloads, "
            "and their figures say nothing about GPUs."
        )
    if not run.state.ended:
        said["not ended"] = f"The run is still {run.state}. These results are partial, and may change."
    if run.state is RunState.STOPPED:
        said["stopped"] = "The run was stopped. What it had not finished is untested."
    return said


def marks(run: RunSummary) -> str:
    return f" ({', '.join(said)})" if (said := cautions(run)) else ""


def device_noun(run: RunSummary) -> str:
    if not run.cpu_devices:
        return "GPU"
    return "device" if run.gpus else "CPU device"


def run_facts(detail: RunDetail, release: str) -> dict[str, str]:
    run = detail.run
    devices = [count(n, noun) for n, noun in ((run.gpus, "GPU"), (run.cpu_devices, "CPU device")) if n]
    facts = {
        "Plan": run.plan,
        "Retest of": "" if (earlier := detail.judgement.retest_of) is None else f"run {earlier}",
        "Cluster": run.cluster,
        "Hardware": ", ".join([count(run.nodes, "node"), *devices]),
        "State": run.state,
        "Started": "" if run.started_at is None else utc_moment(run.started_at),
        "Ended": "" if run.ended_at is None else utc_moment(run.ended_at),
        "Rule": detail.judgement.rule,
        "Seatrial": release,
    }
    return {name: value for name, value in facts.items() if value}


def finding_facts(finding: Finding) -> dict[str, str]:
    facts: dict[str, str | None] = {
        "Cause": cause_name(finding.cause) if finding.cause else None,
        "Action": finding.action.replace("_", " "),
    }
    if finding.measured is not None or finding.expected is not None:
        for name, value in (("Measured", finding.measured), ("Expected", finding.expected)):
            facts[name] = shown(value, lambda each: f"{figure(each)} {finding.unit or ''}".rstrip())
    facts |= {
        "Kind": finding.kind.replace("_", " "),
        "Stage": finding.stage,
        "Serial": finding.serial,
        "PCI": finding.pci,
        "UUID": finding.uuid,
    }
    return {name: value for name, value in facts.items() if value}


def unit_state(unit: UnitResult) -> str:
    """A unit with no figure is never ok."""
    return unit.state or (OK if known(unit.median) else State.UNTESTED)


def group_summary(group: GroupResult, unit: str) -> str:
    states = Counter(map(unit_state, group.units))
    parts = [", ".join(f"{number:,} {state}" for state, number in states.most_common()) or "no results"]
    parts.append(f"median {shown(group.median, lambda value: f'{figure(value)} {unit}')}")
    if known(group.low) and known(group.high):
        parts.append(f"normal range {figure(group.low)} to {figure(group.high)}")
    elif known(group.low):
        parts.append(f"normal from {figure(group.low)}")
    else:
        parts.append("no normal range")
    parts.append(f"floor {figure(group.floor)}" if known(group.floor) else "no floor")
    return "; ".join(parts)


def unjudged_stages(detail: RunDetail) -> list[str]:
    """Those of the plan that have not begun."""
    judged = {stage.name for stage in detail.judgement.stages}
    return [stage.name for stage in detail.run.stages if stage.name not in judged]


def failed_tasks(detail: RunDetail) -> list[TaskStatus]:
    return [task for task in detail.tasks if task.state is TaskState.FAILED]


def task_heading(task: TaskStatus) -> str:
    what = ", ".join(filter(None, (task.stage, task.title)))
    return f"Task {task.number} ({what}) on {fold(task.nodes) or 'no node'}"


def log_excerpt(task: TaskStatus) -> str:
    return clipped(task.log.replace("\r\n", "\n").rstrip(), _LOG_CHARACTERS)
