"""`seatrial analyze`: the collector's analysis, on files that users already have."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import State, verdict_of, worst_first
from seatrial_analysis.scalability import Score, scaling_findings, scores
from seatrial_analysis.wording import count, figure
from seatrial_cli.choices import DecimalChoice, RuleChoice
from seatrial_cli.output import (
    EXIT_STATUS,
    JsonOption,
    print_json,
    print_remarks,
    print_table,
    print_verdict,
    say,
)

if TYPE_CHECKING:
    from seatrial_analysis.saved_xids import SavedEvent

_SHOWN_ROWS = 50

app = typer.Typer(help="Analyse files that you already have.", no_args_is_help=True)

DecimalOption = Annotated[
    DecimalChoice | None, typer.Option(help="The decimal mark, where the table leaves it in doubt.")
]


@app.command()
def outliers(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="Tables, which together make one fleet. - is standard input."),
    ],
    unit: Annotated[
        str, typer.Option(metavar="COLUMN", help="The column that names a card or node.")
    ] = "unit",
    value: Annotated[str, typer.Option(metavar="COLUMN", help="The column of measurements.")] = "value",
    iteration: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The column that numbers iterations. [default: iteration, if present]"
        ),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="The values are times, not rates.")
    ] = False,
    rule: Annotated[
        RuleChoice, typer.Option(help="sigma is the published rule; robust also sees what that one misses.")
    ] = RuleChoice.ROBUST,
    decimal: DecimalOption = None,
    json: JsonOption = False,
) -> None:
    """Name the units that are slower than their peers.

    With no iteration column, a unit's rows are repeats and its median counts.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      seatrial analyze outliers sgemm.csv --unit uuid --value seconds --lower-is-better
    """
    from seatrial_analysis.named_outliers import judge_units
    from seatrial_analysis.outliers import MIN_PEERS, Rule, compare
    from seatrial_formats.readers.measurements import read_measurements
    from seatrial_formats.readers.table import DecimalMark

    _refuse_repeats(paths)
    fleet = read_measurements(
        paths,
        unit=unit,
        value=value,
        iteration=iteration,
        lower_is_better=lower_is_better,
        decimal=DecimalMark(decimal) if decimal else None,
    )
    comparison = compare(fleet.values, Rule(rule), lower_is_better=lower_is_better)
    remarks = judge_units(fleet.units, fleet.values, comparison)
    findings, notes = remarks.findings, fleet.notes + remarks.notes
    verdict = verdict_of(findings)

    warnings = sum(finding.state is State.WARNING for finding in findings)
    summary = f"Units: {len(fleet.units):,}, warned: {warnings:,}, untested: {len(findings) - warnings:,}. "
    if comparison.baseline is None:
        summary += f"Nothing was compared: that takes at least {MIN_PEERS} units with a value."
    else:
        summary += (
            f"Rule {rule}, {'lower' if lower_is_better else 'higher'} is better: "
            f"median {comparison.baseline:.6g}, normal range {comparison.low:.6g} to {comparison.high:.6g}."
        )
    if json:
        print_json(
            {
                "verdict": verdict,
                "summary": summary,
                "rule": rule,
                "lower_is_better": lower_is_better,
                "units": len(fleet.units),
                "baseline": comparison.baseline,
                "low": comparison.low,
                "high": comparison.high,
                "findings": findings,
                "notes": notes,
            }
        )
    else:
        print_remarks(findings, notes)
        print_verdict(verdict, summary)
    raise typer.Exit(EXIT_STATUS[verdict])


@app.command()
def scaling(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH", help="Tables, which are read as one. - is standard input.")
    ],
    gpus: Annotated[str, typer.Option(metavar="COLUMN", help="The column of GPU counts.")] = "gpus",
    throughput: Annotated[
        str, typer.Option(metavar="COLUMN", help="The column of the whole job's throughput.")
    ] = "throughput",
    model: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The column that keeps models apart. [default: model, if present]"
        ),
    ] = None,
    minimum_efficiency: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Warn below this share of linear scaling, such as 0.9."),
    ] = None,
    decimal: DecimalOption = None,
    json: JsonOption = False,
) -> None:
    """Score how throughput grows with the GPU count.

    The score is log2(throughput / throughput at the smallest count). Repeats of a count take their median.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      seatrial analyze scaling llama.csv --throughput tokens_per_s --minimum-efficiency 0.9
    """
    from seatrial_formats.readers.table import DecimalMark
    from seatrial_formats.readers.throughputs import read_throughputs

    if minimum_efficiency is not None and not 0 < minimum_efficiency <= 1:
        raise InputError(
            f"--minimum-efficiency is a share above 0 and up to 1, such as 0.9, not {minimum_efficiency:g}"
        )
    _refuse_repeats(paths)
    models, notes = read_throughputs(
        paths,
        gpus=gpus,
        throughput=throughput,
        model=model,
        decimal=DecimalMark(decimal) if decimal else None,
    )
    scored = [(series, scores(series.throughputs)) for series in models]
    findings = worst_first(
        f
        for each, own in scored
        for f in scaling_findings(each.model, own, each.unmeasured, minimum_efficiency)
    )
    verdict = verdict_of(findings)
    points = [(series.model, point) for series, own in scored for point in own]

    efficiencies = [point.efficiency for _, own in scored for point in own[1:]]
    if not efficiencies:
        summary = "Nothing was compared: that takes throughputs at two GPU counts."
    else:
        limit = (
            "no minimum is set" if minimum_efficiency is None else f"the minimum is {minimum_efficiency:.1%}"
        )
        summary = f"The lowest efficiency is {min(efficiencies):.1%} of linear scaling; {limit}."
    if json:
        print_json(
            {
                "verdict": verdict,
                "summary": summary,
                "minimum_efficiency": minimum_efficiency,
                "points": [{"model": name, **asdict(point)} for name, point in points],
                "findings": findings,
                "notes": notes,
            }
        )
    else:
        _print_points(points)
        print_remarks(findings, notes)
        print_verdict(verdict, summary)
    raise typer.Exit(EXIT_STATUS[verdict])


@app.command()
def xid(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="Saved dmesg, journalctl or syslog text. - is standard input."),
    ],
    json: JsonOption = False,
) -> None:
    """Name the GPUs and NVSwitches that a kernel log shows to be at fault.

    An application's Xid is listed, and accuses nothing.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      sudo dmesg | seatrial analyze xid -
    """
    from seatrial_analysis.saved_xids import judge_saved_logs
    from seatrial_formats.readers.kernel_log import read_kernel_logs

    _refuse_repeats(paths)
    read = read_kernel_logs(paths)
    events, remarks = judge_saved_logs(read.logs)
    findings = worst_first(remarks.findings + read.remarks.findings)
    notes = remarks.notes + read.remarks.notes
    verdict = verdict_of(findings)
    summary = (
        f"{count(len(events), 'Xid record')} in {count(read.lines, 'kernel line')} "
        f"of {count(len(read.logs), 'node')}."
    )
    if json:
        print_json(
            {"verdict": verdict, "summary": summary, "events": events, "findings": findings, "notes": notes}
        )
    else:
        _print_events(events)
        print_remarks(findings, notes)
        print_verdict(verdict, summary)
    raise typer.Exit(EXIT_STATUS[verdict])


def _print_events(events: "list[SavedEvent]") -> None:
    if not events:
        return
    counts = Counter((e.host or "", e.pci, f"{e.kind} {e.code}", e.origin, e.meaning) for e in events)
    rows = [(*key[:3], f"{records:,}", *key[3:]) for key, records in counts.items()]
    first = 0 if any(row[0] for row in rows) else 1
    headers = ("host", "pci", "code", "records", "origin", "meaning")
    print_table(headers[first:], [row[first:] for row in rows[:_SHOWN_ROWS]])
    if len(rows) > _SHOWN_ROWS:
        say(f"... and {len(rows) - _SHOWN_ROWS:,} more rows: --json lists every record")


def _refuse_repeats(paths: list[str]) -> None:
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is named twice; name each file once")


def _print_points(points: list[tuple[str | None, Score]]) -> None:
    if not points:
        return
    first = 0 if points[0][0] else 1  # the model's column, where there is one
    rows = [
        (
            name or "",
            str(p.gpus),
            figure(p.throughput),
            f"{p.score:.3f}",
            f"{p.ideal:.3f}",
            f"{p.efficiency:.1%}",
        )
        for name, p in points
    ]
    headers = ("model", "gpus", "throughput", "score", "ideal", "efficiency")
    print_table(headers[first:], [row[first:] for row in rows])
