"""A run's results, as the terminal and `--json` show them."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NoReturn

import typer

from seatrial_analysis.findings import State
from seatrial_analysis.models.results import Interval, ModelResult
from seatrial_analysis.results import GroupResult, Judgement, Resolution, RunDetail, RunSummary, StageResult
from seatrial_analysis.tallies import cause_tally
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
from seatrial_cli.storage_view import print_storage, print_storage_answers
from seatrial_formats.reports.json_report import document

_LISTED_UNITS = 16
_LISTED_MATRICES = 4
_LISTED_FOLLOW_UPS = 50
_LINK_STATES = {State.WARNING: "slow", State.FAULTY: "failed", State.UNTESTED: "cut short"}
_RESOLUTION_STYLES = {
    Resolution.REMAINS: "bold red",
    Resolution.UNTESTED: "bold cyan",
    Resolution.REPLACED: "green",
    Resolution.CLEARED: "green",
}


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
            _print_stage(stage, run, all_units)
        say("")
        _print_follow_ups(judgement)
        print_remarks(judgement.findings, judgement.notes)
        if causes := cause_tally(judgement.findings):
            say(f"Causes: {causes}{_other_kinds(judgement)}")
        print_storage_answers(detail)
        print_verdict(judgement.verdict, judgement.summary)
    raise typer.Exit(EXIT_STATUS[judgement.verdict])


def _other_kinds(judgement: Judgement) -> str:
    """Only a slow result has a cause."""
    kinds = Counter(f.kind for f in judgement.findings if not f.cause and f.state is not State.UNTESTED)
    tally = ", ".join(f"{kind.replace('_', ' ')} {number:,}" for kind, number in kinds.most_common())
    return tally and f"; the rest by kind: {tally}"


def _print_stage(stage: StageResult, run: RunSummary, all_units: bool) -> None:
    say("")
    verdict = plain(stage.verdict, VERDICT_STYLES[stage.verdict])
    stdout.print(plain(f"{stage.name}: ", "bold") + verdict + plain(stage.caveat))
    for model in stage.models:
        _print_model(model)
    for result in stage.storage:
        print_storage(result, run)
    for group in stage.groups:
        say(f"  {group.title} on {group.hardware}")
        say(f"  {_figures(group, stage.unit)}")
        for line in (*group.facts, *_sweep_lines(group), *_link_lines(group)):
            say(f"  {line}")
        if group.units and (all_units or 1 < len(group.units) <= _LISTED_UNITS):
            rows = [
                (f"  {unit.subject}", "" if unit.median is None else figure(unit.median), unit.state or "ok")
                for unit in group.units
            ]
            print_table(("  unit", stage.unit, "state"), rows)


def _sweep_lines(group: GroupResult) -> Iterator[str]:
    largest = {each.collective: each for each in sorted(group.sweep, key=lambda each: each.size_bytes)}
    if largest:
        rates = ", ".join(f"{name} {figure(point.busbw_gb_s)}" for name, point in largest.items())
        yield f"Bus bandwidth at the largest size, in GB/s: {rates}"


def _link_lines(group: GroupResult) -> Iterator[str]:
    """The fleet's matrices, and the first few of the nodes that have a bad link."""
    of_nodes = [each for each in group.links if each.node and any(link.state for link in each.links)]
    for matrix in (*(each for each in group.links if each.node is None), *of_nodes[:_LISTED_MATRICES]):
        states = Counter(link.state for link in matrix.links)
        parts = [count(len(matrix.links), "link")]
        if rated := [(link.gb_s, link) for link in matrix.links if link.gb_s is not None]:
            least, slowest = min(rated, key=lambda each: each[0])
            parts.append(f"median {figure(statistics.median(rate for rate, _ in rated))} GB/s")
            parts.append(f"least {figure(least)} ({slowest.source} to {slowest.target})")
        parts += [f"{states[state]:,} {word}" for state, word in _LINK_STATES.items() if states[state]]
        where = f" ({matrix.node})" if matrix.node and matrix.node not in matrix.title else ""
        yield f"{matrix.title}{where}: {', '.join(parts)}"
    if len(of_nodes) > _LISTED_MATRICES:
        yield f"... and the links of {len(of_nodes) - _LISTED_MATRICES:,} more nodes: --json lists them all"


def _print_follow_ups(judgement: Judgement) -> None:
    if not judgement.follow_ups:
        return
    say(f"The findings of run {judgement.retest_of}", "bold")
    for each in judgement.follow_ups[:_LISTED_FOLLOW_UPS]:
        word, earlier = plain(f"{each.resolution:<9}", _RESOLUTION_STYLES[each.resolution]), each.earlier
        text = f"{earlier.subject} ({earlier.kind.replace('_', ' ')})  {each.text}"
        stdout.print(word + plain(text), soft_wrap=True)
    if (more := len(judgement.follow_ups) - _LISTED_FOLLOW_UPS) > 0:
        say(f"... and {more:,} more: --json lists them all")
    say("")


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
