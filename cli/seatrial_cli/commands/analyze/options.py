"""What the `analyze` commands share."""

from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.choices import DecimalChoice

TablesArgument = Annotated[
    list[str], typer.Argument(metavar="PATH", help="Tables, which are read as one. - is standard input.")
]
DecimalOption = Annotated[
    DecimalChoice | None, typer.Option(help="The decimal mark, where the table leaves it in doubt.")
]


def refuse_repeats(paths: list[str]) -> None:
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is named twice; name each file once")
