"""The length, size and rhythm of the checkpoints that a job marks."""

import os
import statistics
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from seatrial_recorder.processes import written_bytes

_MOST_CHECKPOINTS = 1000
_MOST_FILES = 2000
_LOG_BYTES = 64 << 10  # a rank that wrote no more than this, of something larger, only logged


@dataclass(frozen=True, slots=True)
class Beginning:
    written_bytes: int | None
    clock_s: float


def begin() -> Beginning:
    return Beginning(written_bytes(), time.perf_counter())


class Checkpoints:
    def __init__(self) -> None:
        # By step: a model and its optimizer may be saved apart.
        self._seconds: dict[int, float] = {}
        self._bytes: dict[int, int] = {}

    def add(self, began: Beginning, path: object, step: int) -> None:
        seconds = time.perf_counter() - began.clock_s
        if len(self._seconds) >= _MOST_CHECKPOINTS:
            return
        self._seconds[step] = self._seconds.get(step, 0.0) + seconds
        if own_bytes := _own_bytes(began, path):
            self._bytes[step] = self._bytes.get(step, 0) + own_bytes

    def figures(self) -> dict[str, Any]:
        steps = list(self._seconds)
        return {
            "checkpoint_s": statistics.fmean(self._seconds.values()) if steps else None,
            "checkpoint_bytes": round(statistics.fmean(self._bytes.values())) if self._bytes else None,
            "checkpoint_every_steps": (steps[-1] - steps[0]) / (len(steps) - 1) if steps[1:] else None,
        }


def _own_bytes(began: Beginning, path: object) -> int | None:
    """The path may hold other ranks' shards or older checkpoints, and the process may write elsewhere."""
    if path is not None and not isinstance(path, str | os.PathLike):
        raise ValueError(f"a checkpoint's path is a file's or a folder's name, not {path!r:.80}")
    now_bytes = written_bytes()
    if now_bytes is None or began.written_bytes is None:
        return None
    wrote_bytes = now_bytes - began.written_bytes
    size_bytes = None if path is None else _size_bytes(Path(os.fsdecode(path)), wrote_bytes)
    if size_bytes and size_bytes <= wrote_bytes:
        return size_bytes
    return wrote_bytes if wrote_bytes > _LOG_BYTES else None


def _size_bytes(path: Path, enough_bytes: int) -> int | None:
    """It stops counting past `enough_bytes`, since thousands of ranks may look at one folder."""
    with suppress(OSError, ValueError):
        if not path.is_dir():
            return path.stat().st_size
        total_bytes = 0
        for number, file in enumerate(islice(path.rglob("*"), _MOST_FILES), 1):
            if number == _MOST_FILES:
                return None
            total_bytes += file.stat().st_size if file.is_file() else 0
            if total_bytes > enough_bytes:
                break
        return total_bytes
    return None
