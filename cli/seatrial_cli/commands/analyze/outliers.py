"""`seatrial analyze outliers`."""

from typing import Annotated

import typer

from seatrial_analysis.findings import State
from seatrial_cli.choices import RuleChoice
from seatrial_cli.commands.analyze.answer import answer
from seatrial_cli.commands.analyze.options import DecimalOption, column_option, paths_argument, refuse_repeats
from seatrial_cli.output import JsonOption


def outliers(
    paths: Annotated[list[str], paths_argument("Tables, which together make one fleet")],
    unit: Annotated[str, column_option("that names a card or node")] = "unit",
    value: Annotated[str, column_option("of measurements")] = "value",
    iteration: Annotated[str | None, column_option("that numbers iterations", if_present="iteration")] = None,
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
    from seatrial_analysis.stats.named_outliers import judge_units
    from seatrial_analysis.stats.outliers import MIN_PEERS, Rule, compare
    from seatrial_formats.readers.measurements import read_measurements

    refuse_repeats(paths)
    fleet = read_measurements(
        paths,
        unit=unit,
        value=value,
        iteration=iteration,
        lower_is_better=lower_is_better,
        decimal=decimal,
    )
    comparison = compare(fleet.values, Rule(rule), lower_is_better=lower_is_better)
    remarks = judge_units(fleet.units, fleet.values, comparison)
    findings, notes = remarks.findings, fleet.notes + remarks.notes

    warnings = sum(finding.state is State.WARNING for finding in findings)
    summary = f"Units: {len(fleet.units):,}, warned: {warnings:,}, untested: {len(findings) - warnings:,}. "
    if comparison.baseline is None:
        summary += f"Nothing was compared: that takes at least {MIN_PEERS} units with a value."
    else:
        summary += (
            f"Rule {rule}, {'lower' if lower_is_better else 'higher'} is better: "
            f"median {comparison.baseline:.6g}, normal range {comparison.low:.6g} to {comparison.high:.6g}."
        )
    figures = {
        "rule": rule,
        "lower_is_better": lower_is_better,
        "units": len(fleet.units),
        "baseline": comparison.baseline,
        "low": comparison.low,
        "high": comparison.high,
    }
    answer(summary, findings, notes, figures, json=json)
