"""What a `child.Child` does first. It imports little, since the NVML child lives as long as the agent."""

import ctypes
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping

_PR_SET_PDEATHSIG = 1


def attach() -> Callable[[Mapping[str, object]], None]:
    """Tie this process's life to its parent's, and return the function that sends the parent a message."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # The kernel delivers this even while we are stuck in a C call.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != int(sys.argv[1]):  # it died before the kernel was told
        sys.exit(0)
    # Libraries print to standard output (NVML's stub does), which would corrupt the messages.
    messages = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(message: Mapping[str, object]) -> None:
        messages.write(json.dumps(message) + "\n")
        messages.flush()

    return send


def remark(text: str) -> None:
    """Say what comes next, so that the parent can tell where a hang or a crash happened."""
    os.write(2, text.encode() + b"\n")
