"""The collector's network address: its certificate, and the files that let others in."""

import ipaddress
import logging
import socket
import time
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import grpc
import psutil

from seatrial_analysis.errors import InputError
from seatrial_collector.security.certificates import (
    Certificate,
    KeyPair,
    SiteFiles,
    issue,
    load_site_certificate,
    make_authority,
)
from seatrial_collector.security.keyring import STANDING, Keyring
from seatrial_collector.security.records import Identity
from seatrial_proto.access import Access, Role, format_access, write_private
from seatrial_proto.channels import UNIX_PREFIX, Endpoint, normalize_address, split_address

_WILDCARDS = ("0.0.0.0", "::")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Network:
    listen: str
    folder: Path  # private; for join.toml, operator.toml and ca.pem
    advertise: str | None = None  # HOST or HOST:PORT
    site_files: SiteFiles | None = None
    plaintext: bool = False


def new_identity() -> Identity:
    authority = make_authority()
    return Identity(uuid.uuid4().hex, authority.certificate_pem, authority.key_pem)


class Listener:
    def __init__(self, network: Network, identity: Identity, server: grpc.aio.Server) -> None:
        """Binds the address."""
        if network.listen.startswith(UNIX_PREFIX) or "," in network.listen:
            raise InputError("--listen takes one HOST[:PORT]; the private socket is always there")
        if network.advertise:
            named = normalize_address(network.advertise)
            if named.startswith(UNIX_PREFIX) or split_address(named)[0] in _WILDCARDS:
                raise InputError("--advertise takes the HOST[:PORT] by which nodes reach this machine")
        self._network, self._identity = network, identity
        self.certificate = certificate = self._choose_certificate()
        try:
            if certificate:
                pair = (certificate.pair.key_pem.encode(), certificate.pair.certificate_pem.encode())
                port = server.add_secure_port(network.listen, grpc.ssl_server_credentials([pair]))
            else:
                port = server.add_insecure_port(network.listen)
        except RuntimeError:
            raise InputError(
                f"cannot listen on {network.listen}: it is in use, or is not this machine's"
            ) from None
        self.address = f"{network.listen.rpartition(':')[0]}:{port}"
        self._endpoint = Endpoint(
            self._advertised(port),
            tls=certificate is not None,
            ca_pem=certificate.ca_pem if certificate else None,
            server_name=certificate.server_name if certificate else None,
        )

    def access_text(self, role: Role, token: str) -> str:
        return format_access(Access(replace(self._endpoint, token=token), role, self._identity.id))

    def write_files(self, keyring: Keyring) -> None:
        texts = {"ca.pem": self._endpoint.ca_pem}
        for role in STANDING:
            token = keyring.named(role).token
            texts[f"{role}.toml"] = token and self.access_text(role, token)
        for name, text in texts.items():
            path = self._network.folder / name
            if not text:
                path.unlink(missing_ok=True)
            elif not path.exists() or path.read_bytes() != text.encode():  # so a full disk is no obstacle
                write_private(path, text)

    def _choose_certificate(self) -> Certificate | None:
        network = self._network
        if network.plaintext:
            log.warning("TLS is off: anyone on the path can read tokens and change results")
            return None
        if network.site_files:
            certificate = load_site_certificate(network.site_files)
            if (certificate.expires_at or 0) < time.time():
                log.error(
                    "the certificate %s has expired: nobody can connect", network.site_files.certificate
                )
            return certificate
        hosts = ["localhost", "127.0.0.1", "::1", socket.gethostname(), *_own_addresses()]
        hosts += [split_address(normalize_address(a))[0] for a in (network.listen, network.advertise) if a]
        authority = KeyPair(self._identity.ca_certificate_pem, self._identity.ca_key_pem)
        return issue(authority, [host for host in hosts if host not in _WILDCARDS])

    def _advertised(self, port: int) -> str:
        if named := self._network.advertise:
            return normalize_address(named, port)
        host, _ = split_address(self._network.listen)
        certified = self.certificate.host_names if self.certificate else ()
        if certified and host not in certified:
            hosts = [certified[0]]
        else:
            # Addresses, not a name: a cluster under acceptance often has no DNS yet.
            hosts = (_own_addresses() or [socket.gethostname()]) if host in _WILDCARDS else [host]
        return ",".join(f"[{each}]:{port}" if ":" in each else f"{each}:{port}" for each in hosts)


def _own_addresses() -> list[str]:
    found = (
        each.address
        for nic in psutil.net_if_addrs().values()
        for each in nic
        if each.family == socket.AF_INET
    )
    addresses = map(ipaddress.ip_address, dict.fromkeys(found))
    return [str(address) for address in addresses if not (address.is_loopback or address.is_link_local)]
