"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from seatrial_analysis.errors import InputError


def check_writable(path: str) -> None:
    """Lets a command refuse before it does any work. It leaves nothing behind."""
    with _draft_of(path):
        pass


def save(path: str, content: str | bytes) -> None:
    with saving(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def saving(path: str) -> Iterator[BinaryIO]:
    with _draft_of(path) as (draft, target):
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def _draft_of(path: str) -> Iterator[tuple[Path, Path]]:
    """An empty file beside the target, and the target: what a link points to, not the link."""
    try:
        target = Path(os.path.realpath(path))
        if path.endswith(os.sep) or target.is_dir():
            raise InputError(f"cannot write {path}: it is a folder; name a file in it")
        # A rename would replace a pipe or a device, and would pass over a file's write protection.
        if Path(path).exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is not a plain file; - is standard output")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {target.parent}")
        draft = target.with_name(f".seatrial-{secrets.token_hex(6)}.part")
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            yield draft, target
        finally:
            with suppress(OSError):
                draft.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
