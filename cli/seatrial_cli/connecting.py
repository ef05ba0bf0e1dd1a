"""Which collector a command talks to."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from seatrial_proto.channels import Endpoint
    from seatrial_proto.client import Client

CollectorOption = Annotated[
    str | None,
    typer.Option(
        "--collector",
        envvar="SEATRIAL_COLLECTOR",
        metavar="ADDRESS",
        help="HOST[:PORT] or unix:PATH. By default, this machine's own.",
    ),
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's number, or `last`.")]


def endpoint_of(collector: str | None) -> "Endpoint":
    from seatrial_cli.local import local_address
    from seatrial_proto.channels import Endpoint, normalize_address

    return Endpoint(normalize_address(collector) if collector else local_address())


def connect(collector: str | None) -> "Client":
    from seatrial_cli.local import local_client
    from seatrial_proto.client import Client

    return Client(endpoint_of(collector)) if collector else local_client()
