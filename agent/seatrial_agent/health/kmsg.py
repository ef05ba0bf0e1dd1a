"""The kernel's own log, from /dev/kmsg."""

import errno
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seatrial_agent.health.log_source import LogRecord, LogSource, gap_record
from seatrial_agent.health.text_log import TextLog
from seatrial_agent.probes.files import read_boot_id
from seatrial_analysis.xid.kernel_lines import is_kernel_priority, unescape_kmsg

# More than a usual ring buffer holds, so that one read reaches the newest record.
MAX_RECORDS_PER_READ = 50_000

_KMSG_DEVICE = os.makedev(1, 11)
_READ_BYTES = 16384  # the device gives a record a call, and refuses a buffer that is too small for it
_ADVICE = {
    errno.EPERM: "it takes root or CAP_SYSLOG, and in a container access to the device",
    errno.EACCES: "it takes root or CAP_SYSLOG",
    errno.ENOENT: "in a container, pass the device in",
}


def open_kernel_log(root: Path, path: Path | None) -> LogSource:
    """`path` is a text log to follow in place of the device, or the device in another place."""
    boot = read_boot_id(root).replace("-", "")[:16]
    if path is None:
        # In the real /dev, a plain file is what a stray `echo` left in a container.
        return Kmsg(root / "dev/kmsg", boot, may_be_file=root != Path("/"))
    try:
        is_device = path.is_char_device()
    except OSError:
        is_device = False
    return Kmsg(path, boot, may_be_file=False) if is_device else TextLog(path, boot)


class Kmsg:
    def __init__(self, path: Path, boot: str, *, may_be_file: bool) -> None:
        self._path, self._boot, self._may_be_file = path, boot, may_be_file
        self._descriptor: int | None = None
        self._unsplit = b""
        self._sequence: int | None = None  # of the last record that this descriptor gave
        self._drained_s: float | None = None

    def read(self, position: dict[str, Any]) -> list[LogRecord]:
        if position.get("sequence") != self._sequence:
            self.close()  # the device cannot seek to a record
        try:
            return self._read(position)
        except OSError as error:
            self.close()
            advice = _ADVICE.get(error.errno or 0)
            reason = f"{error.strerror or error}{f' ({advice})' if advice else ''}"
            raise OSError(f"cannot read {self._path}: {reason}") from error

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._unsplit, self._sequence, self._drained_s = None, b"", None, None

    def _read(self, position: dict[str, Any]) -> list[LogRecord]:
        now_s = time.monotonic()
        # The kernel's clock drifts from ours, by minutes in a long uptime. What is new is young.
        oldest_s = now_s - (self._drained_s or 0.0)
        last: int | None = position.get("sequence")
        catching_up = self._descriptor is None
        records: list[LogRecord] = []
        taken = 0
        for lines in self._batches():
            for line in lines:
                header, _, text = line.partition(b";")
                try:
                    priority, sequence, microseconds = map(int, header.split(b",", 3)[:3])
                    age_s = min(max(now_s - microseconds / 1e6, 0.0), oldest_s)
                except (ValueError, OverflowError):
                    continue  # such as the " KEY=value" lines below a record
                if catching_up and last is not None and sequence <= last:
                    continue
                catching_up = False
                key = f"{self._boot}:{sequence}:{microseconds}"
                if last is not None and sequence > last + 1:
                    records.append(gap_record(key, age_s))
                if is_kernel_priority(priority):
                    records.append(LogRecord(key, age_s, unescape_kmsg(text)))
                last, taken = sequence, taken + 1
            if taken >= MAX_RECORDS_PER_READ:
                break
        else:
            self._drained_s = now_s
        if last is not None:
            position["sequence"] = self._sequence = last
        return records

    def _batches(self) -> Iterator[list[bytes]]:
        if self._descriptor is None:
            self._descriptor = self._open()
        while True:
            try:
                chunk = os.read(self._descriptor, _READ_BYTES)
            except BlockingIOError:
                return
            except BrokenPipeError:
                continue  # overrun: the next call gives the oldest record left, whose number shows the gap
            if not chunk:
                return
            *lines, self._unsplit = (self._unsplit[-_READ_BYTES:] + chunk).split(b"\n")
            yield lines

    def _open(self) -> int:
        # Containers put /dev/null or a console here, which would read as a log without errors.
        status = self._path.stat()
        is_device = stat.S_ISCHR(status.st_mode) and status.st_rdev == _KMSG_DEVICE
        if not (is_device or (self._may_be_file and stat.S_ISREG(status.st_mode))):
            raise OSError("it is not the kernel's log device (in a container, pass the host's in)")
        return os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
