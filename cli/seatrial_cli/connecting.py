"""Which collector a command talks to."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from seatrial_proto.client import Client

CollectorOption = Annotated[
    str | None,
    typer.Option(
        "--collector",
        envvar="SEATRIAL_COLLECTOR",
        metavar="FILE|ADDRESS",
        help="An access file, HOST[:PORT] or unix:PATH. By default, this machine's own.",
    ),
]
JoinOption = Annotated[
    str | None,
    typer.Option("--join", envvar="SEATRIAL_JOIN", metavar="FILE", help="The collector's join file."),
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", autocompletion=lambda: ["last"], help="A run's number, or `last`.")
]


def connect(collector: str | None) -> "Client":
    from seatrial_cli.endpoints import find_collector
    from seatrial_cli.local import local_client
    from seatrial_proto.client import Client

    return Client(find_collector(collector)) if collector else local_client()
