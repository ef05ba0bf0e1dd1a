"""A worker's own subfolder on a target: all that a storage workload may touch."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial_analysis.storage.readings import Problem

# Ends the name of all that a store creates. Nothing else is ever removed.
SUFFIX = ".seatrial"
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def stored_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"not a plain name: {name!r}")
    return name + SUFFIX


class StorageError(Exception):
    """The message is one line that names the target and the cause."""

    def __init__(self, problem: Problem, message: str) -> None:
        super().__init__(problem, message)  # both, so that it can be pickled
        self.problem, self.message = problem, message

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, slots=True)
class Reading:
    content: bytes
    seconds: float  # to open, read and close it
    cached_share: float = 0.0  # of it that may have stayed on the node
    cached_reason: str = ""


class Store(ABC):
    """Safe in threads, and in forked or spawned children. Names are plain words, such as image-17."""

    file_system: str  # as the mount table names it, or s3
    _watcher: tuple[int, Callable[[], None]] | None = None

    def watch_writes(self, on_progress: Callable[[], None]) -> None:
        """It is called as a write or its sync advances, in any thread of this process alone."""
        self._watcher = os.getpid(), on_progress

    def _progress(self) -> None:
        if self._watcher and self._watcher[0] == os.getpid():
            self._watcher[1]()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_watcher": None}

    def expect(self, node_bytes: int, client_cache_mib: int | None) -> None:  # noqa: B027
        """The size of all this node's data, which may be too much for a cache that cannot be dropped."""

    def sync(self) -> None:  # noqa: B027
        """All that was written without."""

    def read_and_forget(self, name: str, *, mapped: bool, verify: bool) -> Reading:
        """All of it. Only with `verify` does it tell what stayed."""
        began_s = time.monotonic()
        return Reading(self.read(name), time.monotonic() - began_s)

    @abstractmethod
    def path(self, name: str) -> Path | None:
        """For reading it in other ways. None in an object store."""

    @abstractmethod
    def require_space(self, size_bytes: int, files: int = 1) -> None:
        """Raises unless that fits, with room to spare for others."""

    @abstractmethod
    def write(self, name: str, chunks: Iterable[bytes | memoryview], *, sync: bool = True) -> None:
        """Creates it, and never replaces one. A chunk is done with before the next is asked for."""

    @abstractmethod
    def read(self, name: str, offset: int = 0, size_bytes: int | None = None) -> bytes: ...

    @abstractmethod
    def chunks(self, name: str, chunk_bytes: int) -> Iterator[bytes]:
        """All of it, in order. Only the last chunk is shorter."""

    @abstractmethod
    def forget(self, name: str) -> str:
        """Drops it from this node's cache. Gives the reason if it stays, or may: else an empty text."""

    @abstractmethod
    def remove(self, name: str) -> None: ...
