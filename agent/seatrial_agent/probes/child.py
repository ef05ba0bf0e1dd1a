"""A helper process that may hang: it trades lines of JSON with us, and its deadline is kept from here."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

_LONGEST_TICK_S = 0.25
_EXIT_POLL_S = 0.01
_EXIT_POLLS = 100
_CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)


class ChildEnded(Exception):
    """The child went away without an answer. The message says how."""

    def __init__(self, how: str, *, crashed: bool = False) -> None:
        super().__init__(how)
        self.crashed = crashed  # in native code; not by an exception, and not killed from outside


class Child:
    """Runs a module that calls `child_side.attach`.

    Create it on a thread that lives on, such as the event loop's: the kernel kills it when that thread ends.
    """

    def __init__(self, module: str, *arguments: str, environment: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(os.getpid()), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, **(environment or {})},
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests = self._process.stdin
        self._replies = self._process.stdout
        self._remarks = self._process.stderr
        os.set_blocking(self._replies.fileno(), False)
        os.set_blocking(self._remarks.fileno(), False)
        self._received = b""
        self._interrupted = False
        self.last_remark = ""  # the end of its standard error: what it was doing, or why it crashed

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Mapping[str, object]) -> None:
        # A dead child is reported by `receive`, which can say how it ended.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(json.dumps(message).encode() + b"\n")

    async def receive(self, timeout_s: float) -> dict[str, Any]:
        """The next message. Raises TimeoutError or ChildEnded.

        The wait is counted in short ticks and not by the clock, so that a pause of our own
        (SIGSTOP, a frozen cgroup, a stalled loop) uses up one tick, however long it lasts.
        """
        tick_s = min(_LONGEST_TICK_S, timeout_s / 4)
        waited_s = 0.0
        while b"\n" not in self._received:
            if self._interrupted:
                raise ChildEnded("was stopped")
            if waited_s >= timeout_s:
                raise TimeoutError
            await _wait_readable(self._replies.fileno(), tick_s)
            chunk = self._replies.read(1 << 16)
            self._read_remarks()
            if chunk is None:
                waited_s += tick_s
            elif chunk:
                self._received += chunk
            else:
                how = await self._describe_end()
                raise ChildEnded(how, crashed=-(self._process.returncode or 0) in _CRASH_SIGNALS)
        line, _, self._received = self._received.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def interrupt(self) -> None:
        """Make `receive` give up within a tick."""
        self._interrupted = True

    async def kill(self) -> None:
        """Kill it and wait a moment. One that is stuck in the kernel stays `alive` until the call returns."""
        self._process.kill()
        for pipe in (self._requests, self._replies, self._remarks):
            pipe.close()
        await self._wait_briefly()

    async def _wait_briefly(self) -> None:
        for _ in range(_EXIT_POLLS):
            if not self.alive:
                return
            await asyncio.sleep(_EXIT_POLL_S)

    def _read_remarks(self) -> None:
        text = (self._remarks.read(1 << 16) or b"").decode(errors="replace").strip()
        if text:
            self.last_remark = text.rpartition("\n")[2]

    async def _describe_end(self) -> str:
        await self._wait_briefly()
        self._read_remarks()
        status = self._process.returncode
        if status is not None and status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        return f"{how}: {self.last_remark}" if self.last_remark else how


async def _wait_readable(descriptor: int, timeout_s: float) -> None:
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()
    loop.add_reader(descriptor, woken.set)
    timer = loop.call_later(timeout_s, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()
        loop.remove_reader(descriptor)
