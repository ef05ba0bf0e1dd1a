"""The entry point: the list of commands, and how errors become an exit status."""

import io
import os
import sys
import traceback
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.commands import (
    access,
    agent,
    analyze,
    check,
    cluster,
    collector,
    compare,
    doctor,
    findings,
    maintenance,
    nodes,
    profile,
    report,
    run,
    runs,
    simulate,
    top,
)
from seatrial_cli.output import EXIT_USAGE, tell
from seatrial_proto.versions import RELEASE

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run.run,
    run.plan,
    runs.runs,
    runs.show,
    report.report,
    compare.baseline,
    compare.compare,
    profile.profile,
    runs.stop,
    runs.delete,
    top.top,
    nodes.nodes,
    check.check,
    findings.findings,
    findings.ack,
    doctor.doctor,
    collector.collector,
    agent.agent,
    collector.backup,
    simulate.simulate,
):
    app.command()(command)
app.add_typer(maintenance.app, name="maintenance")
app.add_typer(cluster.app, name="cluster")
app.add_typer(access.app, name="access")
app.add_typer(analyze.app, name="analyze")


def _print_release(asked: bool) -> None:
    if asked:
        print(f"seatrial {RELEASE}")
        raise typer.Exit


@app.callback()
def seatrial(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_release, is_eager=True, help="Print the release.")
    ] = False,
) -> None:
    """Acceptance testing and health for GPU clusters.

    \b
    Example:
      seatrial run
    """


def main() -> None:
    # gRPC's own log would bury our one line, and no child of ours goes on using its channels.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="seatrial")
    except InputError as error:
        tell(f"seatrial: {error}")
        sys.exit(EXIT_USAGE)
    except Exception:
        traceback.print_exc()
        sys.exit(EXIT_USAGE)  # Python's own status, 1, would read as a verdict
