"""`seatrial maintenance`."""

from typing import Annotated

import typer

from seatrial_analysis.health.records import Maintenance
from seatrial_analysis.wording import duration
from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import (
    JsonOption,
    moment,
    print_json,
    print_table,
    say,
)

app = typer.Typer(
    help="Keep quiet about nodes that are being worked on.\n\n\b\nExample:\n  seatrial maintenance list",
    no_args_is_help=True,
)
NodesArgument = Annotated[str, typer.Argument(metavar="NODES", help="Such as gpu[017-020].")]


@app.command("start")
def start_maintenance(
    nodes: NodesArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown with the nodes.")] = "",
    hours: Annotated[float | None, typer.Option(metavar="N", help="By default, until it is ended.")] = None,
    collector: CollectorOption = None,
) -> None:
    """Put nodes in maintenance. Their findings are still kept, but alert nobody and drain nothing.

    \b
    Example:
      seatrial maintenance start 'gpu[017-020]' --reason 'new cables' --hours 4
    """
    from seatrial_analysis.hostlists import expand, fold

    names = expand(nodes)
    with connect(collector) as client:
        client.start_maintenance(names, reason, None if hours is None else 3600 * hours)
    say(f"In maintenance {f'for {duration(3600 * hours)}' if hours else 'until it is ended'}: {fold(names)}")


@app.command("end")
def end_maintenance(nodes: NodesArgument, collector: CollectorOption = None) -> None:
    """Take nodes out of maintenance. What is still open on them is then told.

    \b
    Example:
      seatrial maintenance end 'gpu[017-020]'
    """
    from seatrial_analysis.hostlists import expand, fold

    names = expand(nodes)
    with connect(collector) as client:
        client.end_maintenance(names)
    say(f"No longer in maintenance: {fold(names)}")


@app.command("list")
def list_maintenance(collector: CollectorOption = None, json: JsonOption = False) -> None:
    """List the nodes that are in maintenance.

    \b
    Example:
      seatrial maintenance list
    """
    with connect(collector) as client:
        periods = client.alerts(limit=1).maintenance
    if json:
        print_json({"maintenance": periods})
    elif periods:
        print_table(("node", "since", "until", "by", "reason"), map(_maintenance_row, periods))
    else:
        say("No node is in maintenance.")


def _maintenance_row(period: Maintenance) -> tuple[str, ...]:
    return period.node, moment(period.since), moment(period.until), period.by, period.reason
