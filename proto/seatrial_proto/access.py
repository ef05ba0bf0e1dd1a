"""Join files and access files: where a collector is, how to know it, and a token to show it."""

import hashlib
import json
import os
import re
import secrets
import ssl
import tempfile
import tomllib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_proto.channels import Endpoint, normalize_address

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
_SERVER_NAME = re.compile(r"[A-Za-z0-9_.:-]{0,253}")
_TOKEN = re.compile(r"[A-Za-z0-9_-]{1,256}")


class Role(StrEnum):
    JOIN = "join"  # may only give a new node its own credential
    NODE = "node"
    VIEWER = "viewer"
    OPERATOR = "operator"


@dataclass(frozen=True)
class Access:
    endpoint: Endpoint
    role: Role
    collector_id: str


def new_token() -> str:
    return secrets.token_urlsafe(32)


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def digest_of(token: str) -> str:
    """What a collector keeps. A token is random and long, so it needs no salt."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def format_access(access: Access) -> str:
    endpoint = access.endpoint
    fields = {
        "format": FORMAT_VERSION,
        "role": access.role,
        "address": endpoint.address,
        "collector_id": access.collector_id,
        "token": endpoint.token,
        "tls": endpoint.tls,
        "server_name": endpoint.server_name,
    }
    lines = [f"# Seatrial: the {access.role} credential of one collector. Keep this file private."]
    lines += [f"{key} = {json.dumps(value)}" for key, value in fields.items() if value is not None]
    if endpoint.ca_pem:
        lines.append(f"ca = '''\n{endpoint.ca_pem}'''")
    return "\n".join(lines) + "\n"


def parse_access(text: str) -> Access:
    """No message repeats the file's content, which is secret."""
    if not text.strip():
        raise InputError("it is empty: copy it again")
    try:
        fields = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"line \d+", str(error))
        where = f"at {place[0]}" if place else "at its end"
        raise InputError(f"it is damaged {where}, or is no file of Seatrial's: copy it again") from None
    if isinstance(version := fields.get("format"), int) and version > FORMAT_VERSION:
        raise InputError(f"its format is {version}, and this release reads up to {FORMAT_VERSION}: upgrade")
    fields = {"server_name": "", "ca": ""} | fields
    for key in ("role", "address", "collector_id", "token", "tls", "server_name", "ca"):
        if not isinstance(fields.get(key), bool if key == "tls" else str):
            raise InputError(f"its {key} is missing or of the wrong type: copy it again")
    token, ca_pem = fields["token"].strip(), re.sub(r"(?m)^\s+|[ \t]+$", "", fields["ca"])
    if fields["role"] not in list(Role) or not (is_token(token) and is_token(fields["collector_id"])):
        raise InputError("its role, token or collector_id is damaged: copy it again")
    if not _SERVER_NAME.fullmatch(fields["server_name"]):
        raise InputError("its server_name is damaged: copy it again")
    if ca_pem:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca_pem)
        except (ssl.SSLError, TypeError, ValueError):
            raise InputError("its CA certificate is damaged: copy it again") from None
    address = normalize_address(fields["address"])
    endpoint = Endpoint(address, token, fields["tls"], ca_pem or None, fields["server_name"] or None)
    return Access(endpoint, Role(fields["role"]), fields["collector_id"])


def write_private(path: Path, text: str) -> None:
    """Never readable by others, and never half written."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
