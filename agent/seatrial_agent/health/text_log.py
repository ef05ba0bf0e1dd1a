"""The kernel's log as a syslog daemon writes it to a file, followed across rotation and truncation.

A position is an offset with a checksum of the bytes before it. So it is found again whether the file was
renamed or copied, and a new file is not taken for the old one when it gets the same inode.
"""

import glob
import os
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatrial_agent.health.log_source import LogRecord, gap_record
from seatrial_analysis.xid.kernel_lines import BOOT_BANNER, KernelLine, parse_line, unix_seconds
from seatrial_analysis.xid.records import DRIVER_PREFIX

MAX_BYTES_PER_READ = 2 << 20  # of a file; with more than this to read, the newest counts

_CHECKED_BYTES = 256
_MAX_REPEATS = 100
_MAX_MESSAGE_CHARACTERS = 8192
_COMPRESSED = (".gz", ".xz", ".zst", ".bz2")


class TextLog:
    def __init__(self, path: Path, boot: str) -> None:
        self._path, self._boot = path, boot
        self._rotated: Path | None = None  # the daemon may go on writing to it, until the new file has a line
        self._seen: object = None
        self._drained_s: float | None = None

    def read(self, position: dict[str, Any]) -> list[LogRecord]:
        now_s = time.monotonic()
        try:
            state = _state(self._path), self._rotated and _state(self._rotated)
            records = [] if self._seen == (state, position) else self._read(position, now_s)
        except OSError as error:
            self._rotated = None
            advice = " (run as root, or in the file's group)" if isinstance(error, PermissionError) else ""
            raise OSError(f"cannot read {self._path}: {error.strerror or error}{advice}") from error
        self._seen, self._drained_s = (state, dict(position)), now_s
        return records

    def close(self) -> None:
        """No file stays open between reads."""

    def _read(self, position: dict[str, Any], now_s: float) -> list[LogRecord]:
        first = "offset" not in position
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        if first:
            since_boot = [path for path in self._predecessors()[:1] if path.stat().st_mtime >= booted_at]
            stretches = [(path, 0) for path in (*since_boot, self._path)]
        else:
            stretches = self._unread(position)
        records: list[LogRecord] = []
        reached = dict(position)
        self._rotated = None
        for path, start in stretches:
            begin, data, checksum = _whole_lines(path, start)
            if path == self._path and not data and len(stretches) > 1:
                self._rotated = stretches[0][0]
                break
            reached = {"offset": begin + len(data), "checksum": checksum}
            written_at = path.stat().st_mtime
            skipped = begin > start
            for offset, line in _kernel_messages(data, begin):
                age_s = self._age_s(line, written_at, booted_at if first else None, now_s)
                if first and (age_s is None or line.text.startswith(BOOT_BANNER)):
                    records.clear()
                    skipped = False
                if age_s is None:
                    continue
                checked = zlib.crc32(f"{line.stamp}{line.uptime_s}{line.text}".encode())
                key = f"{self._boot}:{offset}:{checked:08x}"
                if skipped:
                    records.append(gap_record(key, age_s))
                    skipped = False
                for repeat in range(min(line.times, _MAX_REPEATS)):
                    records.append(LogRecord(f"{key}:{repeat}", age_s, line.text))
        position.update(reached)
        return records

    def _unread(self, position: dict[str, Any]) -> list[tuple[Path, int]]:
        if _holds(self._path, position):
            return [(self._path, position["offset"])]
        for path in self._predecessors():
            with suppress(OSError):
                if _holds(path, position):
                    return [(path, position["offset"]), (self._path, 0)]
        return [(self._path, 0)]

    def _predecessors(self) -> list[Path]:
        """Such as kern.log.1 and messages-20250223, newest first."""
        found = []
        for path in self._path.parent.glob(f"{glob.escape(self._path.name)}[.-][0-9]*"):
            with suppress(OSError):
                if path.suffix not in _COMPRESSED and os.access(path, os.R_OK):
                    found.append((_state(path)[-1], path))
        return [path for _, path in sorted(found, reverse=True)]

    def _age_s(
        self, line: KernelLine, written_at: float, booted_at: float | None, now_s: float
    ) -> float | None:
        """Given `booted_at`, it is None for a line of an earlier boot."""
        wall_s = time.time()
        at = None
        if line.stamp:
            at = unix_seconds(line.stamp, now_s=wall_s, utc_offset_s=time.localtime(wall_s).tm_gmtoff)
        if booted_at is not None:
            # The kernel's clock drifts from ours.
            ahead = line.uptime_s is not None and line.uptime_s > now_s * 1.001 + 60
            if ahead or min(written_at, at or written_at) < booted_at - 1:
                return None
        if at is None and line.uptime_s is not None:
            at = wall_s - now_s + line.uptime_s
        oldest_s = now_s - (self._drained_s or 0.0)
        return min(max(wall_s - (at or written_at), 0.0), oldest_s)


def _state(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a plain file")
    return status.st_ino, status.st_size, status.st_mtime_ns


def _checksum(descriptor: int, offset: int) -> int:
    size = min(offset, _CHECKED_BYTES)
    return zlib.crc32(os.pread(descriptor, size, offset - size))


def _holds(path: Path, position: dict[str, Any]) -> bool:
    with path.open("rb", buffering=0) as file:
        return bool(_checksum(file.fileno(), position["offset"]) == position["checksum"])


def _whole_lines(path: Path, start: int) -> tuple[int, bytes, int]:
    """Where they begin, their bytes, and the checksum at their end."""
    with path.open("rb", buffering=0) as file:
        begin = max(start, os.fstat(file.fileno()).st_size - MAX_BYTES_PER_READ)
        data = os.pread(file.fileno(), MAX_BYTES_PER_READ, begin)
        cut = data.find(b"\n") + 1 if begin > start else 0
        data = data[cut : data.rfind(b"\n") + 1]
        return begin + cut, data, _checksum(file.fileno(), begin + cut + len(data))


def _kernel_messages(data: bytes, offset: int) -> Iterator[tuple[int, KernelLine]]:
    last: KernelLine | None = None
    last_offset = offset
    for raw in data.split(b"\n")[:-1]:
        # A crash leaves zeros before the next line.
        text = raw.lstrip(b"\0").decode(errors="replace").rstrip()
        line = parse_line(text)
        if line is None and last and (text[:1].isspace() or not last.from_kernel):
            if len(last.text) < _MAX_MESSAGE_CHARACTERS:
                last.text += f"\n{text.lstrip()}"
        elif text:
            if last and last.from_kernel and last.text:
                yield last_offset, last
            if line and line.repeats_last and last:
                line = replace(last, stamp=line.stamp, uptime_s=None, times=line.times)
            if line is None and (driver := DRIVER_PREFIX.search(text)):
                text = text[driver.start() :]  # after a prefix that we do not know
            last, last_offset = line or KernelLine(text), offset
        offset += len(raw) + 1
    if last and last.from_kernel and last.text:
        yield last_offset, last
