"""`seatrial analyze knee`."""

import math
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import STORAGE, Action, Finding, Kind, Note, State
from seatrial_analysis.wording import figure
from seatrial_cli.commands.analyze.answer import answer
from seatrial_cli.commands.analyze.options import (
    DecimalOption,
    GpuCountsOption,
    TablesArgument,
    column_option,
    refuse_repeats,
)
from seatrial_cli.output import (
    JsonOption,
    print_table,
    say,
)

if TYPE_CHECKING:
    from seatrial_analysis.storage.results import Knee

_SUBJECT = STORAGE + "target"
_SHOWN_ROWS = 64
_MOST = 100_000_000
_TOO_FEW = "too few GPU counts have a throughput: a knee takes two, or one that a reference settles"


def knee(
    paths: TablesArgument,
    gpus: GpuCountsOption = "gpus",
    throughput: Annotated[str, column_option("of all those GPUs' throughput")] = "throughput",
    reference: Annotated[
        str | None, column_option("of the same from storage that keeps up", if_present="reference")
    ] = None,
    utilization: Annotated[str | None, column_option("of GPU utilisation", if_present="utilization")] = None,
    tolerance: Annotated[
        str, typer.Option(metavar="SHARE", help="The shortfall that still counts as fed: 0.03 or 3%.")
    ] = "3%",
    storage_nodes: Annotated[
        int | None, typer.Option(min=1, max=_MOST, metavar="N", help="How many nodes the storage has.")
    ] = None,
    needed_gpus: Annotated[
        int | None,
        typer.Option(min=1, max=_MOST, metavar="N", help="Pass only if it feeds so many GPUs."),
    ] = None,
    decimal: DecimalOption = None,
    json: JsonOption = False,
) -> None:
    """Find the most GPUs that a storage target feeds in full.

    That is within the tolerance of the reference's throughput or, with none, of linear scaling.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      seatrial analyze knee resnet.csv --reference local --storage-nodes 2 --needed-gpus 64
    """
    from seatrial_analysis.knee.finder import find_knee
    from seatrial_analysis.knee.wording import needed_finding
    from seatrial_analysis.storage.results import Knee
    from seatrial_formats.readers.knee_samples import read_knee_samples

    allowed = _tolerance(tolerance)
    refuse_repeats(paths)
    samples, remarks = read_knee_samples(
        paths,
        gpus=gpus,
        throughput=throughput,
        reference=reference,
        utilization=utilization,
        decimal=decimal,
    )
    found = find_knee(samples, tolerance=allowed, storage_nodes=storage_nodes, needed_gpus=needed_gpus)
    if found:
        findings = [finding] if (finding := needed_finding(found.knee, _SUBJECT)) else []
        remarks += found.remarks
        figures = asdict(found.knee)
        if not json:
            _print_points(found.knee)
    else:
        findings = [Finding(_SUBJECT, State.UNTESTED, Kind.NO_DATA, _TOO_FEW, Action.RETEST)]
        figures = dict.fromkeys(field.name for field in fields(Knee))
        figures |= {"tolerance": allowed, "points": [], "summary": "No knee could be looked for."}
    answer(figures["summary"], findings, [Note(_SUBJECT, text) for text in remarks], figures, json=json)


def _tolerance(text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        value = float(number.replace(",", ".")) / (1 if number == text.strip() else 100)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1:
        raise InputError(f"--tolerance is a share from 0 to under 1, such as 0.03 or 3%, not {text!r}")
    return value


def _print_points(found: "Knee") -> None:
    from seatrial_analysis.knee.drop import share

    before = sum(point.gpus <= found.at_least_gpus for point in found.points)
    first = max(0, min(before - _SHOWN_ROWS // 2, len(found.points) - _SHOWN_ROWS))
    shown = found.points[first : first + _SHOWN_ROWS]
    rows = [
        (
            str(point.gpus),
            figure(point.throughput),
            figure(point.expected),
            f"{share(point):.1%}",
            "yes" if point.fed else "no",
            "" if point.utilization is None else f"{point.utilization:.1%}",
        )
        for point in shown
    ]
    headers = (
        "gpus",
        "throughput",
        "reference" if found.against else "linear",
        "share",
        "fed",
        "utilization",
    )
    width = len(headers) - (not any(row[-1] for row in rows))
    print_table(headers[:width], [row[:width] for row in rows])
    if hidden := len(found.points) - len(shown):
        say(f"... and {hidden:,} more counts, further from the knee: --json lists them all")
