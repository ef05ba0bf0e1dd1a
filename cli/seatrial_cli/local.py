"""This machine's own collector and agent: found by the private socket, or started and left to exit."""

import os
import socket
from collections.abc import Callable, Sequence

from seatrial_analysis.errors import InputError
from seatrial_cli.agent_folders import AUTOMATIC, running_agents
from seatrial_cli.home import host_name, socket_path, state_folder
from seatrial_cli.spawning import AGENT_START_S, COLLECTOR_START_S, last_line, spawn, wait_until
from seatrial_proto.channels import UNIX_PREFIX, Endpoint
from seatrial_proto.client import Client
from seatrial_proto.failures import ConnectionFailure

_RECONNECT_S = 8.0
_ELSEWHERE_VARIABLES = ("SEATRIAL_COLLECTOR", "SEATRIAL_JOIN")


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
    _start("collector", is_listening, COLLECTOR_START_S)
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
        wait_until(lambda: by_hand <= online(), _RECONNECT_S)
    elif wanted and not (client.info.addresses or online()):
        if running:
            wait_until(lambda: bool(online()) or not running_agents(local_address()), AGENT_START_S)
        if not online():
            _start("agent", lambda: host_name() in online(), AGENT_START_S)


def make_way(*, automatic: bool) -> bool:
    """Whether a new collector is wanted. An idle automatic one gives way to the operator's."""
    while is_listening():
        if automatic:
            return False
        try:
            with Client(Endpoint(local_address())) as client:
                if not client.info.automatic:
                    raise InputError(
                        f"another collector is using this state folder and the store {client.info.store}: "
                        "stop it, or give this one another SEATRIAL_HOME"
                    )
                client.retire()
        except ConnectionFailure:
            if is_listening():
                raise
        wait_until(lambda: not is_listening(), 1.0)
    return True


def _start(command: str, ready: Callable[[], bool], timeout_s: float) -> None:
    log_path = state_folder() / f"{command}.log"
    own = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE_VARIABLES}
    process, said = spawn([command, "--automatic"], log_path, own)
    # Of two that start at once, the one that loses exits, and the other serves both.
    if not (wait_until(lambda: ready() or process.poll() is not None, timeout_s) and wait_until(ready, 2.0)):
        cause = "it did not start in time" if process.poll() is None else last_line(said())
        raise InputError(f"cannot start this machine's {command}: {cause} (see {log_path})")
