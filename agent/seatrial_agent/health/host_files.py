"""Reads the kernel's files at a fraction of pathlib's cost, and paces what is read seldom."""

import os
from pathlib import Path

_PAGE_BYTES = 4096


def read_line(path: str) -> str:
    """A file of at most a page, stripped; empty where it cannot be read."""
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


def read_all(path: str) -> bytes:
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


def printable(text: str) -> str:
    """For what firmware or a user has named."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


class Every:
    """Is due when first asked, so a single check reads everything."""

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._next_s = float("-inf")

    def due(self, now_s: float) -> bool:
        if now_s < self._next_s:
            return False
        self._next_s = now_s + self._period_s
        return True
