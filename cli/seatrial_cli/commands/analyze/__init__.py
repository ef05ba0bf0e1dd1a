"""`seatrial analyze`: the collector's analysis, on files that users already have."""

import typer

from seatrial_cli.commands.analyze import jobs, knee, outliers, scaling, trace, xid

app = typer.Typer(
    help="Analyse files that you already have.\n\n\b\nExample:\n  dmesg | seatrial analyze xid -",
    no_args_is_help=True,
)
app.command()(outliers.outliers)
app.command()(scaling.scaling)
app.command()(xid.xid)
app.command()(knee.knee)
app.command()(trace.trace)
app.command()(jobs.jobs)
