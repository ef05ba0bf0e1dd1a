"""Keeps a reserve free on a file system, for those who use it in earnest."""

import math
import os
import time

import psutil

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage.store import StorageError

RESERVE_SHARE = 0.05
MOST_RESERVE_BYTES, MOST_RESERVE_FILES = 50 << 30, 100_000
# Other workers and nodes see the same free space, so each takes only this share of it before it looks again.
_SHARE_BETWEEN_LOOKS = 1 / 256
_LOOK_SECONDS = 1.0


class FreeSpace:
    def __init__(self, location: str, *, in_memory: bool) -> None:
        self._location, self._in_memory = location, in_memory
        self._credit_bytes = self._credit_files = self._looked_at_s = 0.0

    def require(self, folder: int, size_bytes: int, files: int) -> None:
        spare_bytes, spare_files = self._spare(folder)
        if size_bytes > spare_bytes:
            needed = f"{_size(size_bytes)} is needed, and {_size(spare_bytes)} is free beyond the reserve"
            raise StorageError(Problem.FULL, f"{self._location} has too little space: {needed}")
        if files > spare_files:
            needed = f"{files:,} are needed, and {spare_files:,.0f} are free beyond the reserve"
            raise StorageError(Problem.FULL, f"{self._location} has too few inodes: {needed}")

    def take(self, folder: int, size_bytes: int, files: int) -> None:
        """Before each write. It seldom looks while there is plenty, as that is slow on a network."""
        self._credit_bytes -= size_bytes
        self._credit_files -= files
        now_s = time.monotonic()
        if min(self._credit_bytes, self._credit_files) >= 0 and now_s - self._looked_at_s < _LOOK_SECONDS:
            return
        spare_bytes, spare_files = self._spare(folder)
        if size_bytes > spare_bytes or files > spare_files:
            short = "free space" if size_bytes > spare_bytes else "free inodes"
            raise StorageError(
                Problem.FULL, f"writing to {self._location} stopped, since its {short} fell to the reserve"
            )
        self._credit_bytes = (spare_bytes - size_bytes) * _SHARE_BETWEEN_LOOKS
        self._credit_files = (spare_files - files) * _SHARE_BETWEEN_LOOKS
        self._looked_at_s = now_s

    def _spare(self, folder: int) -> tuple[float, float]:
        """Bytes and files. A file system that does not count one of them gives a total of zero."""
        status = os.fstatvfs(folder)
        spare_bytes = _beyond_reserve(
            status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize, MOST_RESERVE_BYTES
        )
        if self._in_memory:
            memory = psutil.virtual_memory()
            spare_bytes = min(
                spare_bytes, _beyond_reserve(memory.available, memory.total, MOST_RESERVE_BYTES)
            )
        return spare_bytes, _beyond_reserve(status.f_favail, status.f_files, MOST_RESERVE_FILES)


def _beyond_reserve(free: int, total: int, most_reserve: int) -> float:
    return max(0.0, free - min(RESERVE_SHARE * total, most_reserve)) if total else math.inf


def _size(size_bytes: float) -> str:
    return f"{size_bytes / 2**30:,.1f} GiB" if size_bytes >= 2**30 else f"{size_bytes / 2**20:,.1f} MiB"
