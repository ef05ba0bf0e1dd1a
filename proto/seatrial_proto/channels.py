"""Where a collector is, and the channel that reaches it."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from typing import Any

import grpc

from seatrial_analysis.errors import InputError

DEFAULT_PORT = 7431
UNIX_PREFIX = "unix:"
_HOST_AND_PORT = re.compile(r"(?P<host>[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?")
_IPV4_LIST = re.compile(r"[0-9.]+:[0-9]{1,5}(,[0-9.]+:[0-9]{1,5})+")
_OPTIONS = (
    # A run's detail on 16,384 GPUs is a few megabytes; the default limit is four.
    ("grpc.max_receive_message_length", 256 << 20),
    # Each agent has a connection of its own, also where many share a process.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # A ping and its answer for each burst of data cost a collector more than the data.
    ("grpc.http2.bdp_probe", 0),
)
# A watching client would otherwise wait for ever on a collector that lost power.
_KEEPALIVE = (("grpc.keepalive_time_ms", 20_000), ("grpc.http2.max_pings_without_data", 0))


def normalize_address(text: str, default_port: int = DEFAULT_PORT) -> str:
    """`unix:PATH` or `HOST:PORT`, from what a user typed. Several IPv4 addresses are tried in turn."""
    text = text.strip()
    if text.startswith("/"):
        return UNIX_PREFIX + text
    if text.startswith(UNIX_PREFIX) or _IPV4_LIST.fullmatch(text):
        return text.replace("unix://", UNIX_PREFIX, 1)
    match = _HOST_AND_PORT.fullmatch(text)
    if match is None or int(match["port"] or 0) > 65535:
        raise InputError(f"{text[:80]!r} is no address: write HOST, HOST:PORT or unix:PATH")
    return f"{match['host']}:{match['port'] or default_port}"


def split_address(address: str) -> tuple[str, int]:
    """Of several, the first."""
    host, _, port = address.partition(",")[0].rpartition(":")
    return host.strip("[]"), int(port)


def is_local(address: str) -> bool:
    """A Unix socket or loopback."""
    if address.startswith(UNIX_PREFIX):
        return True
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Endpoint:
    address: str
    token: str | None = field(default=None, repr=False)
    tls: bool = True  # but never on a Unix socket
    ca_pem: str | None = field(default=None, repr=False)  # None: the public authorities
    server_name: str | None = None  # what its certificate must name, if not the address

    @property
    def is_socket(self) -> bool:
        return self.address.startswith(UNIX_PREFIX)

    @property
    def proxied(self) -> bool:
        """A cluster's https_proxy is for the internet, not for the collector next door."""
        return bool(os.environ.get("grpc_proxy")) and not self.is_socket  # noqa: SIM112

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def channel(self) -> grpc.Channel:
        options = [*self._options, *_KEEPALIVE]
        if credentials := self._credentials:
            return grpc.secure_channel(self._target, credentials, options)
        return grpc.insecure_channel(self._target, options)

    def aio_channel(self) -> grpc.aio.Channel:
        if credentials := self._credentials:
            return grpc.aio.secure_channel(self._target, credentials, self._options)
        return grpc.aio.insecure_channel(self._target, self._options)

    @property
    def _credentials(self) -> grpc.ChannelCredentials | None:
        if self.is_socket or not self.tls:
            return None
        return grpc.ssl_channel_credentials(self.ca_pem.encode() if self.ca_pem else None)

    @property
    def _options(self) -> list[tuple[str, Any]]:
        name = [("grpc.ssl_target_name_override", self.server_name)] if self.server_name else []
        return [*_OPTIONS, ("grpc.enable_http_proxy", int(self.proxied)), *name]

    @property
    def _target(self) -> str:
        if self.is_socket:
            return self.address
        # Without a scheme, a host called "unix" or "dns" would be read as one.
        return f"ipv4:{self.address}" if "," in self.address else f"dns:///{self.address}"
