"""This machine's own collector and agent: found by the private socket, or started and left to exit."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_cli.agent_folders import AUTOMATIC, running_agents
from seatrial_cli.home import host_name, socket_path, state_folder
from seatrial_proto.channels import UNIX_PREFIX, Endpoint
from seatrial_proto.client import Client
from seatrial_proto.failures import ConnectionFailure

_COLLECTOR_START_S = 60.0
# NVML may take minutes to start the cards, or to be given up on.
_AGENT_START_S = 300.0
_RECONNECT_S = 8.0
_POLL_S = 0.05
_MAX_LOG_BYTES = 1 << 20


def local_address() -> str:
    return f"{UNIX_PREFIX}{socket_path()}"


def is_listening() -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(socket_path()))
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        except OSError:
            pass  # its backlog is full
    return True


def local_client() -> Client:
    if is_listening():
        try:
            return Client(Endpoint(local_address()))
        except ConnectionFailure:
            if is_listening():  # else it had just become idle, and was on its way out
                raise
    _start("collector", is_listening, _COLLECTOR_START_S)
    return Client(Endpoint(local_address()))


def ensure_agent(client: Client, nodes: Sequence[str], cluster: str | None) -> None:
    """Gives the local collector this machine to test, unless the operator has set up agents for it."""

    def online() -> set[str]:
        return {n.name for n in client.nodes() if n.online and n.inventory and not n.inventory.simulated}

    if cluster is not None and not nodes:
        nodes = [host for each in client.clusters() if each.name == cluster for host in each.hosts]
    wanted = host_name() in nodes if nodes or cluster is not None else True
    running = set(running_agents(local_address()))
    if by_hand := running - {AUTOMATIC}:
        _wait(lambda: by_hand <= online(), _RECONNECT_S)
    elif wanted and not (client.info.addresses or online()):
        if running:
            _wait(lambda: bool(online()) or not running_agents(local_address()), _AGENT_START_S)
        if not online():
            _start("agent", lambda: host_name() in online(), _AGENT_START_S)


def _start(command: str, ready: Callable[[], bool], timeout_s: float) -> None:
    """In a session of its own, so that it survives the loss of SSH."""
    log_path = state_folder() / f"{command}.log"
    try:
        with contextlib.suppress(FileNotFoundError):
            if log_path.stat().st_size > _MAX_LOG_BYTES:
                log_path.replace(log_path.with_suffix(".log.1"))
        with log_path.open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "seatrial_cli", command, "--automatic"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={name: value for name, value in os.environ.items() if name != "SEATRIAL_COLLECTOR"},
                start_new_session=True,
            )
    except OSError as error:
        raise InputError(f"cannot start this machine's {command}: {error}") from None
    # Of two that start at once, the one that loses exits, and the other serves both.
    if not (_wait(lambda: ready() or process.poll() is not None, timeout_s) and _wait(ready, 2.0)):
        cause = "it did not start in time" if process.poll() is None else _last_line(log_path)
        raise InputError(f"cannot start this machine's {command}: {cause} (see {log_path})")


def _wait(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(_POLL_S)
    return True


def _last_line(path: Path) -> str:
    lines = path.read_text(errors="replace").splitlines()
    return lines[-1].removeprefix("seatrial: ") if lines else "it exited"
