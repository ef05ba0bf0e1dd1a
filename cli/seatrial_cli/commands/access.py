"""`seatrial access`: the credentials of people and of nodes."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import JsonOption, moment, print_json, print_table, say

app = typer.Typer(
    help="Manage who may use the collector.\n\n\b\nExample:\n  seatrial access list", no_args_is_help=True
)
NameArgument = Annotated[
    str | None, typer.Argument(metavar="NAME", help="A viewer's or operator's, or `join`.")
]
NodesOption = Annotated[str | None, typer.Option(metavar="LIST", help="These nodes' credentials instead.")]
OutputOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The access file to write. By default, NAME.toml.")
]


class RoleChoice(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"


@app.command("list")
def list_credentials(collector: CollectorOption = None, json: JsonOption = False) -> None:
    """List the credentials, without their secrets.

    \b
    Example:
      seatrial access list
    """
    with connect(collector) as client:
        listed = client.credentials()
    if json:
        fields = ("name", "role", "issued_at", "revoked")
        print_json({"credentials": [{field: getattr(each, field) for field in fields} for each in listed]})
    else:
        rows = [(c.name, c.role, moment(c.issued_at), "revoked" if c.revoked else "valid") for c in listed]
        print_table(("name", "role", "issued", "state"), rows)


@app.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Whom or what it is for.")],
    role: Annotated[
        RoleChoice, typer.Option(help="Only operators start, stop or delete.")
    ] = RoleChoice.VIEWER,
    output: OutputOption = None,
    collector: CollectorOption = None,
) -> None:
    """Write an access file for a viewer or an operator.

    Its holder gives it to --collector or SEATRIAL_COLLECTOR.

    \b
    Example:
      seatrial access add night-shift --role operator
    """
    path = _writable(name, output, replacing=False)
    with connect(collector) as client:
        _save(path, client.add_credential(name, role))


@app.command()
def revoke(name: NameArgument = None, nodes: NodesOption = None, collector: CollectorOption = None) -> None:
    """End a credential, at once. A revoked node cannot join again until it is renewed.

    \b
    Example:
      seatrial access revoke --nodes gpu017
    """
    hosts = _hosts(name, nodes)
    with connect(collector) as client:
        client.revoke_credentials(name=name or "", nodes=hosts)
    say(f"Revoked {name or nodes}.")


@app.command()
def renew(
    name: NameArgument = None,
    nodes: NodesOption = None,
    output: OutputOption = None,
    collector: CollectorOption = None,
) -> None:
    """Replace a credential, revoked or not. A node's agent joins again by itself, with its join file.

    \b
    Example:
      seatrial access renew --nodes 'gpu[001-064]'
    """
    hosts = _hosts(name, nodes)
    path = _writable(name, output, replacing=True) if name else None
    with connect(collector) as client:
        text = client.renew_credentials(name=name or "", nodes=hosts)
    if path:
        _save(path, text)
    else:
        say(f"{nodes} can join again. An agent that is running does so by itself.")


def _hosts(name: str | None, nodes: str | None) -> list[str]:
    from seatrial_analysis.hostlists import expand

    if bool(name) == bool(nodes):
        raise InputError("give either a credential's name or --nodes")
    return expand(nodes) if nodes else []


def _writable(name: str, output: Path | None, *, replacing: bool) -> Path:
    """Checked first, since a token is shown only once."""
    from seatrial_analysis.hostlists import check_name
    from seatrial_cli.endpoints import read_access

    path = output or Path(f"{check_name(name, 'credential')}.toml")
    if not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    if path.exists():
        if not replacing:
            raise InputError(f"{path} exists: name a new file with --output")
        read_access(str(path))  # nothing but an older access file is written over
    return path


def _save(path: Path, text: str) -> None:
    from seatrial_proto.access import write_private

    write_private(path, text)
    say(f"Wrote {path}. It holds a secret: keep it private.")
