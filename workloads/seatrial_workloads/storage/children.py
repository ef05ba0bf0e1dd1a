"""What a worker's forked readers and loaders need, since a hung mount may hold them past its end."""

import ctypes
import signal
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """With the thread that forked it. If that has ended already, nothing happens."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def open_pipes() -> list[int]:
    """Beside the standard streams. A child must let go of them, or the agent never sees the output end."""
    pipes = []
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if int(entry.name) > 2 and entry.is_fifo():
                pipes.append(int(entry.name))
    return pipes
