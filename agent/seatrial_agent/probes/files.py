"""Reads the kernel's files, any of which a container or an old kernel may lack.

Many are read every second, so it is done without pathlib, at a fraction of the cost.
"""

import os
from pathlib import Path

_PAGE_BYTES = 4096
_BOOT_ID = "proc/sys/kernel/random/boot_id"


def read_text(path: str | Path) -> str:
    """The whole file, stripped; empty where it cannot be read."""
    try:
        return read_all(path).decode(errors="replace").strip()
    except OSError:
        return ""


def read_line(path: str) -> str:
    """The same for a file of at most a page, in one read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, _PAGE_BYTES).decode(errors="replace").strip()
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def read_number(path: str) -> int | None:
    """None for all but a count, such as "N/A (no PMA)"."""
    text = read_line(path)
    return int(text) if text.isdecimal() else None


def read_all(path: str | Path) -> bytes:
    """Raises OSError."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        chunks = []
        while chunk := os.read(descriptor, 16 * _PAGE_BYTES):  # procfs may give a page at a time
            chunks.append(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def names_in(folder: str | Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []


def read_boot_id(system_root: Path) -> str:
    """The kernel has one, so ours serves where the host's /proc is not mounted under the root."""
    return read_text(system_root / _BOOT_ID) or read_text(f"/{_BOOT_ID}")
