"""`seatrial analyze`: the collector's analysis, on files that users already have."""

import typer

app = typer.Typer(help="Analyse files that you already have.", no_args_is_help=True)
