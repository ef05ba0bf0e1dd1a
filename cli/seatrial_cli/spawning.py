"""Starts a daemon that outlives the command, and waits for it."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from seatrial_analysis.errors import InputError

COLLECTOR_START_S = 60.0
# NVML may take minutes to start the cards, or to be given up on.
AGENT_START_S = 300.0
_POLL_S = 0.05
_MAX_LOG_BYTES = 1 << 20


def spawn(
    arguments: Sequence[str], log_path: Path, environment: Mapping[str, str], *, log_in_use: bool = False
) -> tuple[subprocess.Popen[bytes], Callable[[], str]]:
    """In a session of its own, so that it survives the loss of SSH. Also gives what it has logged."""
    try:
        with contextlib.suppress(FileNotFoundError):
            if log_path.stat().st_size > _MAX_LOG_BYTES and not log_in_use:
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


def wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(_POLL_S)
    return True


def last_line(log: str) -> str:
    return log.splitlines()[-1].removeprefix("seatrial: ") if log else "it has said nothing"
