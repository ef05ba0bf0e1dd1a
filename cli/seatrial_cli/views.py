"""A run's results, as the terminal and `--json` show them."""

from collections import Counter
from collections.abc import Callable
from typing import NoReturn

import typer

from seatrial_analysis.model_results import Interval, ModelResult
from seatrial_analysis.results import GroupResult, RunDetail, RunSummary, StageResult
from seatrial_analysis.wording import count, figure
from seatrial_cli.output import (
    EXIT_STATUS,
    VERDICT_STYLES,
    plain,
    print_json,
    print_remarks,
    print_table,
    print_verdict,
    say,
    stdout,
)
from seatrial_formats.reports.json_report import document

_LISTED_UNITS = 16


def describe_devices(run: RunSummary) -> str:
    devices = [count(n, noun) for n, noun in ((run.gpus, "GPU"), (run.cpu_devices, "CPU device")) if n]
    text = ", ".join([count(run.nodes, "node"), *devices])
    return f"{text} (simulated)" if run.simulated else text


def conclude(detail: RunDetail, *, json: bool, all_units: bool = False) -> NoReturn:
    """Prints the results, and exits with the verdict's status."""
    judgement = detail.judgement
    if json:
        print_json(document(detail))
    else:
        run = detail.run
        say(f"Run {run.id} ({run.state}): plan {run.plan} on {describe_devices(run)}", "bold")
        for stage in judgement.stages:
            _print_stage(stage, all_units)
        say("")
        print_remarks(judgement.findings, judgement.notes)
        print_verdict(judgement.verdict, judgement.summary)
    raise typer.Exit(EXIT_STATUS[judgement.verdict])


def _print_stage(stage: StageResult, all_units: bool) -> None:
    say("")
    stdout.print(plain(f"{stage.name}: ", "bold") + plain(stage.verdict, VERDICT_STYLES[stage.verdict]))
    for model in stage.models:
        _print_model(model)
    for group in stage.groups:
        say(f"  {group.title} on {group.hardware}")
        say(f"  {_figures(group, stage.unit)}")
        if group.units and (all_units or 1 < len(group.units) <= _LISTED_UNITS):
            rows = [
                (f"  {unit.subject}", "" if unit.median is None else figure(unit.median), unit.state or "ok")
                for unit in group.units
            ]
            print_table(("  unit", stage.unit, "state"), rows)


def _print_model(model: ModelResult) -> None:
    def shown(interval: Interval | None, form: Callable[[float], str] = figure) -> str:
        return "-" if interval is None else form(interval.value)

    def margin(interval: Interval) -> str:
        return "" if interval.high is None else f" ±{interval.high / interval.value - 1:.1%}"

    say(f"  {model.model} on {model.hardware}: {model.configuration}")
    headers = ("  devices", "samples/s", "score", "ideal", "MFU", "step ms", "p99 ms", "GiB", "J/sample")
    rows = [
        (
            f"  {point.gpus:,}",
            figure(point.throughput.value) + margin(point.throughput),
            f"{point.score.value:.2f}",
            f"{point.ideal:.2f}",
            shown(point.mfu, "{:.1%}".format),
            figure(1000 * point.latency_s.value),
            figure(1000 * point.latency_p99_s),
            "-" if point.peak_memory_bytes is None else f"{point.peak_memory_bytes / 2**30:.1f}",
            shown(point.joules_per_sample),
        )
        for point in model.points
    ]
    print_table(headers, rows)


def _figures(group: GroupResult, unit: str) -> str:
    states = Counter(each.state or "ok" for each in group.units)
    parts = [", ".join(f"{number:,} {state}" for state, number in states.most_common()) or "no results"]
    if group.median is not None:
        parts.append(f"median {figure(group.median)} {unit}")
    if group.low is not None and group.high is not None:
        parts.append(f"normal {figure(group.low)} to {figure(group.high)}")
    if group.floor is not None:
        parts.append(f"floor {figure(group.floor)}")
    return "; ".join(parts)
