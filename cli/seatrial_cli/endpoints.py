"""From what a user typed to a collector's endpoint, with the credential that goes with it."""

import socket
from dataclasses import replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_cli.home import credentials_folder
from seatrial_cli.local import local_address
from seatrial_cli.output import tell
from seatrial_formats.readers.text import read_text
from seatrial_proto.access import MAX_FILE_BYTES, Access, Role, parse_access
from seatrial_proto.channels import UNIX_PREFIX, Endpoint, is_local, normalize_address, split_address

_warned: set[Path] = set()


def find_collector(collector: str) -> Endpoint:
    """For a command."""
    if _names_a_file(collector):
        return read_access(collector).endpoint
    own = _own_access(address := normalize_address(collector), Role.OPERATOR)
    return own.endpoint if own else Endpoint(address)


def find_invitation(collector: str | None, join: str | None) -> tuple[Endpoint, str | None]:
    """For an agent. Also gives the collector's id, where the agent has to join."""
    named_file = collector if collector and _names_a_file(collector) else None
    address = normalize_address(collector) if collector and not named_file else None
    if path := join or named_file:
        access = read_access(path)
        if access.role is not Role.JOIN:
            raise InputError(
                f"{path} has the role {access.role}: nodes need --join and the collector's join.toml"
            )
        return replace(access.endpoint, address=address or access.endpoint.address), access.collector_id
    if address and (own := _own_access(address, Role.JOIN)):
        return own.endpoint, own.collector_id
    return Endpoint(address or local_address()), None


def read_access(name: str) -> Access:
    if name == "-":
        raise InputError("a credential is read again when it is renewed, so it must be in a file")
    path = _expand(name)
    text = read_text(str(path), limit_bytes=MAX_FILE_BYTES)
    try:
        access = parse_access(text)
    except InputError as error:
        raise InputError(f"cannot use {path}: {error}") from None
    if path.stat().st_mode & 0o077 and path not in _warned:
        _warned.add(path)
        tell(f"warning: other users may be able to read {path}, which holds a secret: chmod 600 it", "yellow")
    return access


def _names_a_file(text: str) -> bool:
    path = _expand(text.strip())
    if text.startswith(UNIX_PREFIX) or path.suffix == ".sock" or len(text) > 4096:
        return False
    try:
        return path.is_file() or (
            ("/" in text or path.suffix == ".toml") and ":" not in text and not path.is_socket()
        )
    except OSError:
        return True  # reading it will say why not


def _own_access(address: str, role: Role) -> Access | None:
    """This user's own collector on this machine needs no file to be named."""
    if address.startswith(UNIX_PREFIX):
        return None
    path = credentials_folder() / f"{role}.toml"
    if not path.is_file():
        return None
    access = read_access(str(path))
    own = access.endpoint
    if address in own.address.split(","):
        return replace(access, endpoint=replace(own, address=address))
    (host, port), (own_host, own_port) = split_address(address), split_address(own.address)
    machine = socket.gethostname()
    # `head.b` may be another cluster's. Only a CA of this collector alone would stop the token there.
    namesake = bool(own.server_name) and host.partition(".")[0] == machine.partition(".")[0]
    here = namesake or is_local(address) or host in (machine, machine.partition(".")[0])
    # Without TLS, the token would go to whoever holds the port.
    if not here or (not own.tls and port != own_port):
        return None
    return replace(access, endpoint=replace(own, address=address, server_name=own.server_name or own_host))


def _expand(name: str) -> Path:
    try:
        return Path(name).expanduser()
    except RuntimeError:
        raise InputError(f"{name[:200]} is in the home of a user that this machine does not know") from None
