"""`seatrial analyze scaling`."""

from dataclasses import asdict
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import worst_first
from seatrial_analysis.models.scalability import Score, scaling_findings, scores
from seatrial_analysis.wording import figure
from seatrial_cli.commands.analyze.answer import answer
from seatrial_cli.commands.analyze.options import (
    DecimalOption,
    GpuCountsOption,
    TablesArgument,
    column_option,
    refuse_repeats,
)
from seatrial_cli.output import JsonOption, print_table


def scaling(
    paths: TablesArgument,
    gpus: GpuCountsOption = "gpus",
    throughput: Annotated[str, column_option("of the whole job's throughput")] = "throughput",
    model: Annotated[str | None, column_option("that keeps models apart", if_present="model")] = None,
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
    from seatrial_formats.readers.throughputs import read_throughputs

    if minimum_efficiency is not None and not 0 < minimum_efficiency <= 1:
        raise InputError(
            f"--minimum-efficiency is a share above 0 and up to 1, such as 0.9, not {minimum_efficiency:g}"
        )
    refuse_repeats(paths)
    models, notes = read_throughputs(paths, gpus=gpus, throughput=throughput, model=model, decimal=decimal)
    scored = [(series, scores(series.throughputs)) for series in models]
    findings = worst_first(
        f
        for each, own in scored
        for f in scaling_findings(each.model, own, each.unmeasured, minimum_efficiency)
    )
    points = [(series.model, point) for series, own in scored for point in own]

    efficiencies = [point.efficiency for _, own in scored for point in own[1:]]
    if not efficiencies:
        summary = "Nothing was compared: that takes throughputs at two GPU counts."
    else:
        limit = (
            "no minimum is set" if minimum_efficiency is None else f"the minimum is {minimum_efficiency:.1%}"
        )
        summary = f"The lowest efficiency is {min(efficiencies):.1%} of linear scaling; {limit}."
    if not json:
        _print_points(points)
    figures = {
        "minimum_efficiency": minimum_efficiency,
        "points": [{"model": name, **asdict(point)} for name, point in points],
    }
    answer(summary, findings, notes, figures, json=json)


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
