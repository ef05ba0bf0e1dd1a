"""This machine's own collector and agent: found by the private socket, or started and left to exit."""

import contextlib
import os
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from seatrial_agent.link import CONNECTED, RETRYING
from seatrial_analysis.errors import InputError
from seatrial_cli.agent_folders import AUTOMATIC, running_agents, running_pid
from seatrial_cli.home import host_name, socket_path, state_folder
from seatrial_proto.channels import UNIX_PREFIX, Endpoint
from seatrial_proto.client import Client
from seatrial_proto.failures import ConnectionFailure

_COLLECTOR_START_S = 60.0
# NVML may take minutes to start the cards, or to be given up on.
_AGENT_START_S = 300.0
_RECONNECT_S = 8.0
_REGISTER_S = 20.0
_ELSEWHERE_VARIABLES = ("SEATRIAL_COLLECTOR", "SEATRIAL_JOIN")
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
        _wait(lambda: not is_listening(), 1.0)
    return True


def detach_agent(name: str, address: str, arguments: Sequence[str]) -> str:
    """Starts an agent that outlives this command, and says how it fared."""
    if running_pid(name):
        if name not in running_agents(address):
            raise InputError(f"the agent of {name} is running, but not for {address}: --stop it first")
        return f"The agent of {name} is already running."
    log_path = state_folder() / f"agent-{name}.log"
    process, said = _spawn(arguments, log_path, os.environ)
    _wait(lambda: process.poll() is not None or CONNECTED in said() or RETRYING in said(), _AGENT_START_S)
    _wait(lambda: process.poll() is not None or CONNECTED in said(), _REGISTER_S)
    if process.poll() is not None:
        raise InputError(f"the agent of {name} did not start: {_last_line(said())}")
    if CONNECTED in said():
        return f"The agent of {name} has registered."
    raise InputError(f"the agent of {name} is running, but has not registered: {_last_line(said())}")


@contextlib.contextmanager
def crash_status() -> Iterator[None]:
    """A daemon that crashes exits with 1, so that systemd can start it again, but not after a refusal."""
    try:
        yield
    except InputError:
        raise
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def _start(command: str, ready: Callable[[], bool], timeout_s: float) -> None:
    log_path = state_folder() / f"{command}.log"
    own = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE_VARIABLES}
    process, said = _spawn([command, "--automatic"], log_path, own)
    # Of two that start at once, the one that loses exits, and the other serves both.
    if not (_wait(lambda: ready() or process.poll() is not None, timeout_s) and _wait(ready, 2.0)):
        cause = "it did not start in time" if process.poll() is None else _last_line(said())
        raise InputError(f"cannot start this machine's {command}: {cause} (see {log_path})")


def _spawn(
    arguments: Sequence[str], log_path: Path, environment: Mapping[str, str]
) -> tuple[subprocess.Popen[bytes], Callable[[], str]]:
    """In a session of its own, so that it survives the loss of SSH. Also gives what it has logged."""
    try:
        with contextlib.suppress(FileNotFoundError):
            if log_path.stat().st_size > _MAX_LOG_BYTES:
                log_path.replace(log_path.with_suffix(".log.1"))
        with log_path.open("ab") as log:
            offset = log.tell()
            command = [sys.executable, "-P", "-m", "seatrial_cli", *arguments]
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
    except OSError as error:
        raise InputError(f"cannot start this machine's {arguments[0]}: {error}") from None
    return process, lambda: log_path.read_bytes()[offset:].decode(errors="replace")


def _wait(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(_POLL_S)
    return True


def _last_line(log: str) -> str:
    return log.splitlines()[-1].removeprefix("seatrial: ") if log else "it has said nothing"
