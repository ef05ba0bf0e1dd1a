"""A worker's readers, each in a process of its own, as fio's jobs are.

As threads they would queue for the interpreter's lock, at a fast client's rate of small reads or in boto3,
and one fault in a mapped file would stop them all.
"""

import mmap
import os
import signal
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, Self, TypeVar

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage.children import die_with_parent, open_pipes
from seatrial_workloads.storage.reader import Layout, Reader
from seatrial_workloads.storage.session import RollCall
from seatrial_workloads.storage.store import StorageError, Store

_POLL_SECONDS = 0.1
_DOUBLE_BYTES = 8
Answer = TypeVar("Answer")


class Readers:
    """They die with the thread that made them. Whatever waits for them raises their errors."""

    def __init__(self, store: Store, layout: Layout, alive: Callable[[], None]) -> None:
        shared = memoryview(mmap.mmap(-1, (1 + layout.readers) * _DOUBLE_BYTES)).cast("d")
        self._begin_at_s, self._progress = shared[:1], shared[1:]
        self._location = layout.location
        self._roll_call = RollCall(self._progress, alive)
        self._links: dict[Connection, int] = {}
        self._pids: dict[int, int] = {}
        self._busy: set[int] = set()
        self._answers: list[Any] = []
        self._windows: list[deque[float]] = []
        worker = os.getpid()
        for number in range(layout.readers):
            ours, theirs = Pipe()
            if not (pid := os.fork()):
                reader = Reader(store, layout, number, self._begin_at_s, self._progress, theirs.send)
                _serve(reader, theirs, worker)
            theirs.close()
            self._links[ours], self._pids[number] = number, pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for number, pid in self._pids.items():
            os.kill(pid, signal.SIGKILL)
            if number not in self._busy:  # else a hung mount may hold it
                os.waitpid(pid, 0)
        for link in self._links:
            link.close()

    def begin_at(self, monotonic_s: float) -> None:
        """When the first window of `Reader.read` opens. Until then they read unmeasured."""
        self._begin_at_s[0] = monotonic_s

    def call(
        self, method: Callable[..., Answer], *arguments: object, count: int | None = None
    ) -> list[Answer]:
        self.start(method, *arguments, count=count)
        return self.answers()

    def start(self, method: Callable[..., object], *arguments: object, count: int | None = None) -> None:
        """Has the first `count` readers, or all, run that method of theirs."""
        links = list(self._links)[:count]
        self._busy, self._answers = set(range(len(links))), []
        self._windows = [deque() for _ in links]
        for link in links:
            with suppress(OSError):  # `poll` says how it died
                link.send((method, arguments))

    def answers(self) -> list[Any]:
        while self._busy:
            self.poll()
        return self._answers

    def next_window_bytes(self) -> float:
        """Of all together. So it waits for a reader that is stuck."""
        while not all(self._windows):
            self.poll()
        return sum(windows.popleft() for windows in self._windows)

    def poll(self, timeout_s: float = _POLL_SECONDS) -> None:
        ready: Iterable[Any] = wait(self._links, timeout_s)
        for link in ready:
            number = self._links[link]
            try:
                message = link.recv()
            except (EOFError, OSError):
                raise self._death(number) from None
            match message:
                case float():
                    self._windows[number].append(message)
                case [answer]:
                    self._answers.append(answer)
                    self._busy.discard(number)
                case _:
                    raise message
        self._roll_call.take(self._busy)

    def _death(self, number: int) -> Exception:
        status = os.waitstatus_to_exitcode(os.waitpid(self._pids.pop(number), 0)[1])
        if status == -signal.SIGBUS:
            return StorageError(Problem.IO_ERROR, f"cannot read a mapped file in {self._location}: SIGBUS")
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return RuntimeError(f"a reader of {self._location} {how}")


def _serve(reader: Reader, link: Connection, worker: int) -> NoReturn:
    try:
        die_with_parent()
        for pipe in open_pipes():
            os.close(pipe)
        while os.getppid() == worker:
            method, arguments = link.recv()
            try:
                with reader.errors():
                    answer = method(reader, *arguments)
                link.send([answer])
            except StorageError as error:
                link.send(error)
            except Exception as error:
                traceback.print_exc()
                link.send(RuntimeError(f"a reader failed: {error!r}"))
    finally:
        os._exit(1)
