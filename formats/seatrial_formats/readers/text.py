"""Text as people save it: any byte-order mark, UTF-16, Windows-1252, any line ends, gzip, `-`."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from seatrial_analysis.errors import InputError

STDIN = "-"
MAX_LINE_CHARACTERS = 1 << 20

_CHUNK_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
# UTF-32's marks come first, since one starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive; save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook; save it as CSV",
    b"PAR1\x15": "a Parquet file; convert it to CSV",
    b"\xfd7zXZ\x00": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
}
# What a crash leaves in a log, where the last lines had not reached the disk.
_HOLE = re.compile("\0+")
_WINDOWS_FALLBACK = "seatrial-cp1252"


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    raw = error.object[error.start : error.end]
    # Five bytes have no meaning in Windows-1252. They keep their number, so that names stay distinct.
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in raw), error.end


# A stream cannot be read twice, so the fallback is for each byte that is not UTF-8.
codecs.register_error(_WINDOWS_FALLBACK, _as_windows_text)


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def read_text(path: str, *, limit_bytes: int) -> str:
    """The whole file, with "\\n" line ends. The limit is on the unpacked size."""
    return "".join(decoded_chunks(path, limit_bytes))


def read_lines(
    path: str, *, limit_bytes: int, is_log: bool = False, if_unended: Callable[[], None] | None = None
) -> Iterator[str]:
    """The file's lines, each ending in "\\n", in constant memory. `if_unended` hears if the last did not."""
    rest, count = "", 0
    for text in decoded_chunks(path, limit_bytes, is_log):
        *lines, rest = (rest + text).split("\n")
        if len(lines[0] if lines else rest) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{display_name(path)}, line {count + 1}: longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters; is this the right file?"
            )
        count += len(lines)
        for line in lines:
            yield line + "\n"
    if rest:
        if if_unended:
            if_unended()
        yield rest + "\n"


def decoded_chunks(path: str, limit_bytes: int, is_log: bool = False) -> Iterator[str]:
    name, decoder, encoding = display_name(path), None, ""
    try:
        for chunk in _chunks(path, limit_bytes):
            if decoder is None:
                encoding = _encoding(chunk, name)
                errors = _WINDOWS_FALLBACK if encoding == "utf-8" else "strict"
                decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
            text = decoder.decode(chunk, final=not chunk)
            if is_log:
                text = _HOLE.sub("\n", text)
            if "\0" in text:
                raise InputError(f"{name}: this is not a text file (it holds NUL bytes); save it as UTF-8")
            # Files that were joined have marks in the middle too. Ctrl-Z is DOS's end of file.
            yield text.replace("\ufeff", "").replace("\x1a", "")
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: broken {encoding.upper()} ({error.reason}); save it as UTF-8") from error


def _encoding(head: bytes, name: str) -> str:
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{name}: this is {what}")
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero halves of its ASCII characters.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


class _Rejoined:
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int) -> bytes:
        head, self._head = self._head[:size], self._head[size:]
        return head + self._rest.read(size - len(head))


def _chunks(path: str, limit_bytes: int) -> Iterator[bytes]:
    """The unpacked bytes. The last chunk is empty."""
    name, total_bytes = display_name(path), 0
    try:
        with ExitStack() as stack:
            if path == STDIN and sys.stdin is None:
                raise InputError("standard input is closed; name a file instead")
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(Path(path).open("rb"))
            head = file.read(len(_GZIP_MAGIC))
            stream: Any = _Rejoined(head, file)
            if head == _GZIP_MAGIC:
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb"))
            while chunk := stream.read(_CHUNK_BYTES):
                total_bytes += len(chunk)
                if total_bytes > limit_bytes:
                    raise InputError(f"{name}: larger than the limit of {limit_bytes:,} bytes")
                yield chunk
            yield b""
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file") from error
    except IsADirectoryError as error:
        raise InputError(f"{name}: this is a folder; name a file in it") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut short; copy the file again") from error
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror or error}") from error
