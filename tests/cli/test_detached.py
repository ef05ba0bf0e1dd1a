import subprocess
import sys

import pytest

from seatrial_analysis.errors import InputError
from seatrial_cli import detached

LEAVES_A_THREAD = """
import ctypes, signal, sys, threading
threading.Thread(target=sys.stdin.read).start()
signal.signal(signal.SIGTERM, lambda *_: ctypes.CDLL(None).pthread_exit(None))
print(flush=True)
while True:
    threading.Event().wait(0.01)
"""


def test_a_daemon_with_a_thread_left_has_not_stopped(monkeypatch):
    monkeypatch.setattr(detached, "_STOP_PATIENCE_S", 0.5)
    command = [sys.executable, "-c", LEAVES_A_THREAD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        monkeypatch.setattr(detached, "running_pid", lambda _: daemon.pid)
        try:
            daemon.stdout.readline()
            with pytest.raises(InputError, match="has not yet"):
                detached.stop_agent("a")
        finally:
            daemon.kill()
