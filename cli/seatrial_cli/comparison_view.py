"""A comparison of two runs, as the terminal and `--json` show it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NoReturn

import typer
from rich.text import Text

from seatrial_analysis.comparison.figure_changes import FigureChange
from seatrial_analysis.comparison.judge import IMPROVEMENT, REGRESSION, RunComparison
from seatrial_analysis.results import RunSummary
from seatrial_analysis.wording import figure
from seatrial_cli.output import (
    EXIT_STATUS,
    moment,
    plain,
    print_json,
    print_remarks,
    print_table,
    print_verdict,
    say,
)
from seatrial_cli.views import describe_devices
from seatrial_formats.reports.text import clipped

_SHOWN_ROWS = 30
DIRECTION_STYLES = {REGRESSION: "bold red", IMPROVEMENT: "green"}


def conclude_comparison(
    comparison: RunComparison, runs: Sequence[RunSummary], files: Sequence[str | None], *, json: bool
) -> NoReturn:
    """Exits with the verdict's status."""
    if json:
        simulated = any(each.simulated for each in runs)
        print_json(asdict(comparison) | {"simulated": simulated, "before": runs[0], "after": runs[1]})
        raise typer.Exit(EXIT_STATUS[comparison.verdict])
    for letter, run, file in zip("AB", runs, files, strict=True):
        source = f" in {file}" if file else ""
        say(
            f"{letter}: run {run.id}{source}, of {moment(run.created_at)}: "
            f"plan {run.plan} on {describe_devices(run)}",
            "bold",
        )
    # A sweep has dozens of figures: of those that stayed, each stage's first stands for the rest.
    firsts = {each.stage: each for each in reversed(comparison.fleet)}
    fleet = [
        e
        for e in comparison.fleet
        if e.direction in DIRECTION_STYLES or e is firsts[e.stage] or e.unit != "GB/s"
    ]
    headers = ("stage", "figure", "A", "B", "change", "noise", "")
    _print_section("The fleet", headers, [_row(each) for each in fleet])
    _print_section(
        "Single units", ("unit", *headers), [(each.subject, *_row(each)) for each in comparison.units]
    )
    _print_section(
        "Configuration",
        ("what", "A", "B", "where"),
        [
            (
                each.what,
                clipped(each.before or "-", 80),
                clipped(each.after or "-", 80),
                clipped(each.where, 200),
            )
            for each in comparison.configuration
        ],
    )
    gone = [(each.subject, each.state, each.reason) for each in comparison.gone_findings]
    _print_section("Findings that are gone", ("subject", "was", "reason"), gone)
    say("")
    print_remarks(comparison.findings, comparison.notes)
    print_verdict(comparison.verdict, comparison.summary)
    raise typer.Exit(EXIT_STATUS[comparison.verdict])


def _row(change: FigureChange) -> tuple[str | Text, ...]:
    return (
        change.stage,
        change.title,
        figure(change.before),
        f"{figure(change.after)} {change.unit}",
        f"{change.change:+.1%}",
        f"{change.noise:.1%}",
        plain(change.direction, DIRECTION_STYLES[change.direction])
        if change.direction in DIRECTION_STYLES
        else "",
    )


def _print_section(title: str, headers: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    if rows:
        say("")
        say(title, "bold")
        print_table(headers, rows[:_SHOWN_ROWS])
    if len(rows) > _SHOWN_ROWS:
        say(f"... and {len(rows) - _SHOWN_ROWS:,} more: --json lists them all")
