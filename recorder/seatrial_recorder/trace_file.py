"""A rank's gzipped trace. It appears whole or not at all, and never in the place of another file.

It has two gzip members, which read as one text: the key "seatrial", and the rest as torch wrote it.
So a checkpoint after the window changes the key without compressing the trace again.
"""

import gzip
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_COMPRESSION = 3  # the job waits for it
_END_BYTES = 16 << 10


def check_folder(folder: Path) -> None:
    with _scratch(folder):
        pass


def earlier_trace(folder: Path, rank: int) -> Path | None:
    patterns = (f"rank{rank}.pt.trace.json.gz", f"rank{rank}-*.pt.trace.json.gz")
    return next((path for pattern in patterns for path in folder.glob(pattern)), None)


class TraceFile:
    def __init__(
        self, folder: Path, rank: int, export: Callable[[Path], None], figures: Mapping[str, Any]
    ) -> None:
        with _scratch(folder) as scratch:
            export(plain := scratch / "plain")
            if not _is_whole(plain):
                raise OSError("the profiler's file is missing or cut off, as on a full disk")
            with (packed := scratch / "packed").open("wb") as target:
                self._head_bytes = target.write(_head(figures))
                with plain.open("rb") as source, gzip.GzipFile("", "wb", _COMPRESSION, target) as body:
                    source.seek(source.read(_END_BYTES).index(b"{") + 1)
                    shutil.copyfileobj(source, body)
            names = (f"rank{rank}{f'-{n}' if n > 1 else ''}.pt.trace.json.gz" for n in itertools.count(1))
            self._path = next(folder / name for name in names if _claim(packed, folder / name))
            self._identity = _identity(self._path.stat())

    def rewrite(self, figures: Mapping[str, Any]) -> None:
        """Does nothing where the file has since been moved or replaced."""
        with suppress(FileNotFoundError), self._path.open("rb") as source:
            if _identity(os.fstat(source.fileno())) != self._identity:
                return
            with _scratch(self._path.parent) as scratch:
                with (packed := scratch / "packed").open("wb") as target:
                    head_bytes = target.write(_head(figures))
                    source.seek(self._head_bytes)
                    shutil.copyfileobj(source, target)
                packed.replace(self._path)
                self._head_bytes, self._identity = head_bytes, _identity(self._path.stat())


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".seatrial-", dir=folder, ignore_cleanup_errors=True) as name:
            yield Path(name)
    except OSError as error:
        raise RuntimeError(f"it cannot write into {folder} ({error.strerror or error})") from error


def _is_whole(plain: Path) -> bool:
    """torch only logs it when a write fails."""
    with suppress(FileNotFoundError), plain.open("rb") as file:
        file.seek(max(0, plain.stat().st_size - _END_BYTES))
        return b'"traceName"' in (end := file.read()) and end.rstrip().endswith(b"}")
    return False


def _head(figures: Mapping[str, Any]) -> bytes:
    return gzip.compress(f'{{"seatrial": {json.dumps(figures, allow_nan=False)},'.encode())


def _claim(packed: Path, path: Path) -> bool:
    try:
        try:
            os.link(packed, path)
        except FileExistsError:
            raise
        except OSError:  # a file system without hard links
            path.touch(exist_ok=False)
            packed.replace(path)
    except FileExistsError:
        return False
    return True


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
