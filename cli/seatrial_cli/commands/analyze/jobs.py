"""`seatrial analyze jobs`, and the options that `seatrial profile` shares with it."""

import math
from enum import StrEnum
from typing import Annotated, Any

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, State
from seatrial_cli.commands.analyze.answer import answer
from seatrial_cli.commands.analyze.options import DecimalOption, column_option, paths_argument, refuse_repeats
from seatrial_cli.output import JsonOption

_MOST_GPUS = 100_000_000
_LONGEST_WAIT_S = 10 * 365 * 86_400


class TimeUnit(StrEnum):
    NS = "ns"
    US = "us"
    MS = "ms"
    S = "s"
    MIN = "min"
    H = "h"
    D = "d"


def _column(what: str) -> Any:
    return column_option(f"of {what} in a table of jobs, if its name is unusual")


def _percentile(value: float) -> float:
    # 0.95 is surely meant as a share, and would size for almost no job.
    if not 1 < value <= 100:
        raise InputError(f"--wait-percentile is over 1 and at most 100, such as 95, not {value:g}")
    return value


GpusOption = Annotated[str | None, _column("GPU counts")]
DurationOption = Annotated[str | None, _column("run times")]
SubmitOption = Annotated[str | None, _column("submit times")]
StartOption = Annotated[str | None, _column("start times")]
EndOption = Annotated[str | None, _column("end times")]
StateOption = Annotated[str | None, _column("outcomes")]
TimeUnitOption = Annotated[
    TimeUnit | None, typer.Option("--time-unit", help="Of submit, start and end times that are numbers.")
]
DurationUnitOption = Annotated[
    TimeUnit | None, typer.Option("--duration-unit", help="Of run times that are numbers.")
]
TargetWaitOption = Annotated[
    str | None,
    typer.Option("--target-wait", metavar="TIME", help="Size the cluster for this queue wait: 30m, 2h."),
]
WaitPercentileOption = Annotated[
    float,
    typer.Option(
        "--wait-percentile",
        metavar="P",
        callback=_percentile,
        help="The percentage of jobs that must start within the target wait.",
    ),
]
ClusterGpusOption = Annotated[
    int | None,
    typer.Option(
        "--cluster-gpus",
        min=1,
        max=_MOST_GPUS,
        metavar="N",
        help="The GPUs that the job history ran on. By default, the most seen busy at once.",
    ),
]


def target_wait_s(text: str | None) -> float | None:
    if text is None:
        return None
    from seatrial_formats.readers.jobs.times import span_s

    try:
        # Slurm would take 30 for minutes, and other tools for seconds.
        seconds = span_s(text.strip()) if text.strip() == "0" or text.strip()[-1:].isalpha() else math.nan
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_WAIT_S:
        raise InputError(f"--target-wait is a time with its unit, such as 90s, 30m, 2h or 1d, not {text!r}")
    return seconds


def jobs(
    paths: Annotated[list[str], paths_argument("sacct's output or tables, read as one")],
    gpus: GpusOption = None,
    duration: DurationOption = None,
    submit: SubmitOption = None,
    start: StartOption = None,
    end: EndOption = None,
    state: StateOption = None,
    time_unit: TimeUnitOption = None,
    duration_unit: DurationUnitOption = None,
    target_wait: TargetWaitOption = None,
    wait_percentile: WaitPercentileOption = 95,
    cluster_gpus: ClusterGpusOption = None,
    decimal: DecimalOption = None,
    json: JsonOption = False,
) -> None:
    """Describe the job mix, and size a cluster for a queue wait.

    Exit status: 0 pass, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S now-90days \\
        -o JobID,AllocTRES,ReqTRES,Submit,Eligible,Start,Elapsed,State > jobs.txt
      seatrial analyze jobs jobs.txt --target-wait 30m
    """
    from seatrial_analysis.profile.conclusions.queue_sizing import queue_sizing
    from seatrial_analysis.profile.inputs import Inputs
    from seatrial_analysis.profile.questions import Questions
    from seatrial_analysis.profile.sections.job_mix import history_findings, job_mix
    from seatrial_formats.readers.jobs.history import JobColumns, read_jobs

    wait_s = target_wait_s(target_wait)
    refuse_repeats(paths)
    columns = JobColumns(gpus, duration, submit, start, end, state, time_unit, duration_unit, decimal)
    history = read_jobs(paths, columns)
    questions = Questions(cluster_gpus=cluster_gpus, target_wait_s=wait_s, wait_percentile=wait_percentile)
    inputs = Inputs(questions, history)
    sections = mix, sizing = job_mix(inputs), queue_sizing(inputs)
    values = {figure.key: figure.value for section in sections for figure in section.figures}
    findings = history_findings(history)
    if wait_s is not None and "queue_gpus" not in values and not findings:
        reason = "no size for --target-wait: no job that ran on GPUs has a submit time"
        findings.append(Finding(FLEET, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST))
    notes = [Note(FLEET, remark) for remark in history.remarks]
    summary = " ".join(mix.summary[:1] + (sizing.summary[:1] if "queue_gpus" in values else ()))
    if not json:
        from seatrial_cli.profile_view import print_section

        for section in sections:
            print_section(section)
    headline = {key: values.get(key) for key in ("jobs", "gpu_hours", "median_duration_s", "queue_gpus")}
    answer(summary, findings, notes, {**headline, "sections": sections}, json=json)
