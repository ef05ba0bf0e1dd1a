"""The arguments and options that the `analyze` commands share."""

from typing import Annotated, Any

import typer

from seatrial_analysis.errors import InputError
from seatrial_formats.readers.numbers import DecimalMark


def paths_argument(what: str) -> Any:
    return typer.Argument(metavar="PATH", help=f"{what}. - is standard input.")


def column_option(what: str, *, if_present: str | None = None) -> Any:
    default = f" [default: {if_present}, if present]" if if_present else ""
    return typer.Option(metavar="COLUMN", help=f"The column {what}.{default}")


TablesArgument = Annotated[list[str], paths_argument("Tables, which are read as one")]
GpuCountsOption = Annotated[str, column_option("of GPU counts")]
DecimalOption = Annotated[
    DecimalMark | None, typer.Option(help="The decimal mark, where a table leaves it in doubt.")
]


def refuse_repeats(paths: list[str]) -> None:
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is named twice; name each file once")
