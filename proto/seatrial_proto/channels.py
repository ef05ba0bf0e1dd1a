"""Where a collector is, and the channel that reaches it."""

import ipaddress
import re
from dataclasses import dataclass

import grpc

from seatrial_analysis.errors import InputError

DEFAULT_PORT = 7431
UNIX_PREFIX = "unix:"
_HOST_AND_PORT = re.compile(r"(?P<host>[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?")
_OPTIONS = (
    # A run's detail on 16,384 GPUs is a few megabytes; the default limit is four.
    ("grpc.max_receive_message_length", 256 << 20),
    # A cluster's https_proxy is for the internet, not for the collector next door.
    ("grpc.enable_http_proxy", 0),
    # Each agent has a connection of its own, also where many share a process.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
)


def normalize_address(text: str) -> str:
    """`unix:PATH` or `HOST:PORT`, from what a user typed."""
    text = text.strip()
    if text.startswith("/"):
        return UNIX_PREFIX + text
    if text.startswith(UNIX_PREFIX):
        return text.replace("unix://", UNIX_PREFIX, 1)
    match = _HOST_AND_PORT.fullmatch(text)
    if match is None or int(match["port"] or 0) > 65535:
        raise InputError(f"{text[:80]!r} is no address: write HOST, HOST:PORT or unix:PATH")
    return f"{match['host']}:{match['port'] or DEFAULT_PORT}"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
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

    def channel(self) -> grpc.Channel:
        return grpc.insecure_channel(self._target, _OPTIONS)

    def aio_channel(self) -> grpc.aio.Channel:
        return grpc.aio.insecure_channel(self._target, _OPTIONS)

    @property
    def _target(self) -> str:
        # Without a scheme, a host called "unix" or "dns" would be read as one.
        return self.address if self.address.startswith(UNIX_PREFIX) else f"dns:///{self.address}"
