"""Packs the pages into a zip or a gzipped tar, written whole or not at all."""

import io
import tarfile
import zipfile
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import IO

from seatrial_analysis.errors import InputError
from seatrial_formats.saving import saving

_TAR_ENDINGS = (".tar.gz", ".tgz")
_EARLIEST_ZIP_S = 315_619_200  # 1980
_MODE = 0o644


def check_ending(path: str) -> None:
    if not path.lower().endswith((".zip", *_TAR_ENDINGS)):
        raise InputError(f"the ending of {path!r} names no archive: use .zip or .tar.gz")


def save_archive(path: str, pages: Iterable[tuple[str, str]], modified_at: float) -> None:
    """`pages` are names and texts."""
    pack = _pack_tar if path.lower().endswith(_TAR_ENDINGS) else _pack_zip
    with saving(path) as file:
        pack(file, ((name, text.encode(errors="backslashreplace")) for name, text in pages), modified_at)


def _pack_zip(file: IO[bytes], pages: Iterable[tuple[str, bytes]], modified_at: float) -> None:
    moment = datetime.fromtimestamp(max(modified_at, _EARLIEST_ZIP_S), UTC).timetuple()[:6]
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in pages:
            member = zipfile.ZipInfo(name, moment)
            member.external_attr = (0o100000 | _MODE) << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)


def _pack_tar(file: IO[bytes], pages: Iterable[tuple[str, bytes]], modified_at: float) -> None:
    with tarfile.open("", "w:gz", file) as archive:
        for name, data in pages:
            member = tarfile.TarInfo(name)
            member.size, member.mtime, member.mode = len(data), int(modified_at), _MODE
            archive.addfile(member, io.BytesIO(data))
