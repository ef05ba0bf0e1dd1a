"""`seatrial analyze trace`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.wording import count, figure
from seatrial_cli.commands.analyze.answer import answer
from seatrial_cli.commands.analyze.options import DecimalOption, paths_argument, refuse_repeats
from seatrial_cli.output import JsonOption

if TYPE_CHECKING:
    from seatrial_analysis.profile.steps import JobSteps

_SECTIONS = ("bottlenecks", "communication")
_NOT_COMPARED = "no straggler could be looked for: that takes two ranks' collectives over the same steps"


def trace(
    paths: Annotated[
        list[str],
        paths_argument("One job's PyTorch profiler traces or tables of operations, or folders of them"),
    ],
    decimal: DecimalOption = None,
    json: JsonOption = False,
) -> None:
    """Show where a training job's step goes, and name its stragglers.

    A straggler is slower than ranks that do the same work, and holds them up.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      seatrial analyze trace traces/
    """
    from seatrial_analysis.profile.conclusions.bottlenecks import NO_COMPUTE
    from seatrial_analysis.profile.conclusions.catalogue import conclude
    from seatrial_analysis.profile.inputs import Inputs
    from seatrial_analysis.profile.questions import Questions
    from seatrial_analysis.profile.sections.catalogue import describe
    from seatrial_cli.profile_view import print_section
    from seatrial_cli.trace_files import read_steps

    refuse_repeats(paths)
    steps = read_steps(paths, decimal)
    inputs = Inputs(Questions(), steps=steps)
    sections = [section for section in (*conclude(inputs), *describe(inputs)) if section.key in _SECTIONS]
    findings = list(steps.findings)
    if not steps.sees_waits and not findings:
        findings.append(Finding(FLEET, State.UNTESTED, Kind.NO_DATA, _NOT_COMPARED, Action.RETEST))
    if not steps.budget.compute_s and not findings:
        findings.append(Finding(FLEET, State.UNTESTED, Kind.NO_DATA, NO_COMPUTE, Action.RETEST))
    if not json:
        for section in sections:
            print_section(section)
    answer(_summary(steps), findings, steps.notes, _figures(steps) | {"sections": sections}, json=json)


def _figures(steps: "JobSteps") -> dict[str, object]:
    whole = asdict(steps)
    for rank in whole["ranks"]:
        rank["waiting_s"] = rank["waiting_s"] if steps.sees_waits else None
        rank["data_s"] = rank["data_s"] if steps.sees_data else None
    keys = ("world_size", "steps", "step_s", "slowdown", "imbalance", "budget", "assumptions", "ranks")
    return {key: whole[key] for key in keys}


def _summary(steps: "JobSteps") -> str:
    text = (
        f"{len(steps.ranks):,} of {count(steps.world_size, 'rank')} over {count(steps.steps, 'step')}: "
        f"a step takes {figure(steps.step_s)} s"
    )
    if steps.slowdown is not None:
        text += f", {steps.slowdown:.2f} times what it would with compute evenly spread"
    return f"{text}. {steps.imbalance}".strip()
