"""The daemons' `--detach` and `--stop`."""

import contextlib
import os
import signal
import socket
import struct
import sys

import psutil

from seatrial_agent.link import CONNECTED, RETRYING
from seatrial_analysis.errors import InputError
from seatrial_cli.agent_folders import running_agents, running_pid
from seatrial_cli.home import socket_path, state_folder
from seatrial_cli.spawning import AGENT_START_S, COLLECTOR_START_S, last_line, spawn, wait_until

# The last line that a collector logs as it starts.
LISTENING = "listening on"
_REGISTER_S = 20.0
_STOP_PATIENCE_S = 30.0
_PEER_CREDENTIALS = struct.Struct("iII")  # process, user, group


def detach_agent(name: str, address: str) -> str:
    """Starts an agent that outlives this command, and says how it fared."""
    if running_pid(name):
        if name not in running_agents(address):
            raise InputError(f"the agent of {name} is running, but not for {address}: --stop it first")
        return f"The agent of {name} is already running."
    log_path = state_folder() / f"agent-{name}.log"
    process, said = spawn(_own_arguments(), log_path, os.environ)
    wait_until(lambda: process.poll() is not None or CONNECTED in said() or RETRYING in said(), AGENT_START_S)
    wait_until(lambda: process.poll() is not None or CONNECTED in said(), _REGISTER_S)
    if process.poll() is not None:
        raise InputError(f"the agent of {name} did not start: {last_line(said())}")
    if CONNECTED in said():
        return f"The agent of {name} has registered."
    raise InputError(f"the agent of {name} is running, but has not registered: {last_line(said())}")


def detach_collector() -> list[str]:
    """Starts a collector that outlives this command, and gives what it has logged."""
    log_path = state_folder() / "collector.log"
    process, said = spawn(_own_arguments(), log_path, os.environ, log_in_use=_collector_pid() is not None)
    wait_until(lambda: process.poll() is not None or LISTENING in said(), COLLECTOR_START_S)
    if process.poll() is not None:
        raise InputError(f"the collector did not start: {last_line(said())}")
    if LISTENING not in said():
        raise InputError(f"the collector is running, but does not listen yet: see {log_path}")
    return [*said().splitlines(), f"The collector is running. Its log is {log_path}"]


def stop_agent(name: str) -> bool:
    """Returns whether it was running."""
    return _stop(f"the agent of {name}", running_pid(name))


def stop_collector() -> bool:
    """Returns whether it was running."""
    return _stop("the collector", _collector_pid())


def _collector_pid() -> int | None:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(socket_path()))
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        answer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    return int(_PEER_CREDENTIALS.unpack(answer)[0])


def _stop(daemon: str, pid: int | None) -> bool:
    if pid is None:
        return False
    if pid <= 0:
        raise InputError(f"{daemon} runs in another container: stop it there")
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        process.send_signal(signal.SIGTERM)
        if not wait_until(lambda: _has_ended(process), _STOP_PATIENCE_S):
            raise InputError(f"{daemon} (process {pid}) was told to stop, and has not yet")
    return True


def _has_ended(process: psutil.Process) -> bool:
    """Its parent may be slow to reap it. A thread that is stuck in the driver keeps its locks held."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1


def _own_arguments() -> list[str]:
    return [argument for argument in sys.argv[1:] if argument != "--detach"]
