"""The entry point: the list of commands, and how errors become an exit status."""

import sys

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.commands import analyze
from seatrial_cli.output import EXIT_USAGE, tell

app = typer.Typer(
    help="Acceptance testing and health for GPU clusters.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(analyze.app, name="analyze")


def main() -> None:
    try:
        app(prog_name="seatrial")
    except InputError as error:
        tell(f"seatrial: {error}")
        sys.exit(EXIT_USAGE)
