"""How the ranks of a job over many nodes find rank 0, and the interface that leads to it."""

import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from torch.distributed import TCPStore  # type: ignore[attr-defined]

from seatrial_workloads.failures import Unreachable
from seatrial_workloads.host import allow_most_open_files
from seatrial_workloads.network import address_of, interface_of
from seatrial_workloads.protocol import Event, Hosting, Meet, Spec

# Of the stall timeout, so that the cause is told before the agent sees only a hang.
_CONNECT_SHARE = 0.5


def meet(spec: Spec, timeout: timedelta, send: Callable[[Event], None], told: Callable[[], Meet]) -> TCPStore:
    """The job's store. Also tells gloo and NCCL which interface to use."""
    # gloo connects every pair of ranks, and rank 0 holds the store's connections too.
    allow_most_open_files()
    store = None
    if spec.rank == 0:
        address = address_of(spec.interface) if spec.interface else ""
        store = _host(address, timeout)
        send(Hosting(store.port, address))
    meeting = told()
    ours, theirs = _reach(meeting, _CONNECT_SHARE * spec.stall_timeout_s)
    interface = spec.interface or interface_of(ours)
    # Left alone, gloo takes the address of the host's name, which is often 127.0.1.1.
    os.environ["GLOO_SOCKET_IFNAME"] = interface
    # The plan's own variable, then the plan's interface, then the agent's variable, then the route.
    if "NCCL_SOCKET_IFNAME" not in (spec.environment if spec.interface else os.environ):
        os.environ["NCCL_SOCKET_IFNAME"] = f"={interface}"  # without "=", it is a prefix
    return store or TCPStore(theirs, meeting.port, timeout=timeout)


def _host(address: str, timeout: timedelta) -> TCPStore:
    """On a free port. Left to itself, the store listens on every interface."""
    if not address:
        return TCPStore("127.0.0.1", 0, is_master=True, timeout=timeout, wait_for_workers=False)
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    listener.bind((address, 0))
    port = listener.getsockname()[1]
    return TCPStore(
        address,
        port,
        is_master=True,
        timeout=timeout,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )


def _reach(meeting: Meet, timeout_s: float) -> tuple[str, str]:
    """Both addresses of a connection to rank 0. The store's own client would retry for minutes."""

    def connect() -> tuple[str, str]:
        with socket.create_connection((meeting.host, meeting.port), timeout_s) as connection:
            return connection.getsockname()[0], connection.getpeername()[0]

    try:
        # In a thread, because looking a name up has no timeout.
        return ThreadPoolExecutor(1).submit(connect).result(timeout_s)
    except TimeoutError:
        reason = f"no answer within {timeout_s:g} s"
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or str(error)
    raise Unreachable(f"cannot reach rank 0 at {meeting.host} port {meeting.port}: {reason}")
