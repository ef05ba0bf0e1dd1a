"""Kills its own process group when the agent dies, or stops renewing the lease.

It leads the group of an assignment's workers. Neither side could do this itself: the agent may be
frozen or killed, and a worker may be stuck in the driver. Each line on standard input is a new
deadline on the monotonic clock. It runs as a bare script, and imports nothing of Seatrial.
"""

import os
import select
import signal
import sys
import time


def main() -> None:
    deadline_s = float(sys.argv[1])
    unread = b""
    while select.select([0], [], [], max(0.0, deadline_s - time.monotonic()))[0]:
        data = os.read(0, 4096)
        if not data:
            break
        *lines, unread = (unread + data).split(b"\n")
        if lines:
            deadline_s = float(lines[-1])
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
