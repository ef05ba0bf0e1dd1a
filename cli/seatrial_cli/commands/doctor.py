"""`seatrial doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from seatrial_analysis.checks import CheckStatus
from seatrial_cli.commands.agent import SystemRootOption
from seatrial_cli.connecting import CollectorOption, JoinOption
from seatrial_cli.output import JsonOption, plain, print_json, say, stdout

_STYLES = {CheckStatus.OK: "green", CheckStatus.WARNING: "bold yellow", CheckStatus.FAILED: "bold red"}


def doctor(
    nodes: Annotated[
        str | None, typer.Option(metavar="LIST", help="Check these nodes, and not this machine.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="NAME", help="Check this cluster, and not this machine.")
    ] = None,
    interface: Annotated[
        str, typer.Option(metavar="NAME", help="Test the way between nodes on this one.")
    ] = "",
    system_root: SystemRootOption = Path("/"),
    collector: CollectorOption = None,
    join: JoinOption = None,
    json: JsonOption = False,
) -> None:
    """Check that all is ready for a run.

    It looks at this machine, the collector and its nodes. Each failure has a stable code, its cause and
    the remedy. Exit status: 0 ready, 1 a check failed.

    \b
    Example:
      seatrial doctor --join join.toml
    """
    from seatrial_analysis.hostlists import expand
    from seatrial_cli.diagnosis import check_collector, check_joining, check_this_machine

    names = expand(nodes) if nodes is not None else []
    if join and not names and cluster is None:
        checks = check_joining(collector, join)
    else:
        checks = check_collector(collector, names, cluster, interface)
    if not names and cluster is None:
        checks += check_this_machine(system_root)
    ready = all(check.status is not CheckStatus.FAILED for check in checks)
    if json:
        print_json({"ready": ready, "checks": checks})
    else:
        for check in checks:
            where = f"{check.subject}: " if check.subject else ""
            code = f" [{check.code}]" if check.code else ""
            status = plain(f"{check.status:<9}", _STYLES[check.status])
            stdout.print(status + plain(f"{check.name:<11}{where}{check.detail}{code}"), soft_wrap=True)
            if check.remedy:
                say(f"{'':<20}{check.remedy}", "dim")
    raise typer.Exit(0 if ready else 1)
