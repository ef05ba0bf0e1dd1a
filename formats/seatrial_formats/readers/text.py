"""Text as people save it: any byte-order mark, UTF-16, Windows-1252, any line ends, gzip, `-`."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from seatrial_analysis.errors import InputError
from seatrial_analysis.xid.kernel_lines import without_colour

STDIN = "-"
MAX_LINE_CHARACTERS = 1 << 20

_CHUNK_CHARACTERS = 1 << 16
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
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


# Excel saves CSV in Windows-1252, and without its "µ" a column of microseconds would pass for seconds.
codecs.register_error(_WINDOWS_FALLBACK, _as_windows_text)


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def read_text(path: str, *, limit_bytes: int) -> str:
    """The whole file, with "\\n" line ends."""
    return "".join(decoded_chunks(path, limit_bytes))


def read_lines(
    path: str, *, limit_bytes: int, is_log: bool = False, if_unended: Callable[[], None] | None = None
) -> Iterator[str]:
    """The file's lines, in constant memory, without a terminal's colour codes.

    Each ends in "\\n". `if_unended` hears if the last did not.
    """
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
            yield without_colour(line) + "\n"
    if rest:
        if if_unended:
            if_unended()
        yield without_colour(rest) + "\n"


def decoded_chunks(path: str, limit_bytes: int, is_log: bool = False) -> Iterator[str]:
    """The limit is on the unpacked text, at a byte a character."""
    name, characters = display_name(path), 0
    try:
        with _opened(path) as file:
            while text := file.read(_CHUNK_CHARACTERS):
                characters += len(text)
                if characters > limit_bytes:
                    raise InputError(f"{name}: larger than the limit of {limit_bytes:,} bytes")
                if is_log:
                    text = _HOLE.sub("\n", text)
                if "\0" in text:
                    raise InputError(
                        f"{name}: this is not a text file (it holds NUL bytes); save it as UTF-8"
                    )
                # Files that were joined have marks in the middle too. Ctrl-Z is DOS's end of file.
                yield text.replace("\ufeff", "").replace("\x1a", "")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{name}: broken {error.encoding.upper()} ({error.reason}); save it as UTF-8"
        ) from error
    except FileNotFoundError as error:
        raise InputError(f"{name}: no such file") from error
    except IsADirectoryError as error:
        raise InputError(f"{name}: this is a folder; name a file in it") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut short; copy the file again") from error
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror or error}") from error


@contextmanager
def _opened(path: str) -> Iterator[io.TextIOWrapper]:
    if path == STDIN and sys.stdin is None:
        raise InputError("standard input is closed; name a file instead")
    with ExitStack() as stack:
        source: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(Path(path).open("rb"))
        # A buffer over a buffer fills before it peeks, however a pipe's bytes trickle in.
        stream = io.BufferedReader(source)
        stack.callback(stream.detach)  # else it would close standard input
        if stream.peek().startswith(_GZIP_MAGIC):
            stream = stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=stream)))
        head = stream.peek()
        for magic, what in _NOT_TEXT.items():
            if head.startswith(magic):
                raise InputError(f"{display_name(path)}: this is {what}")
        encoding = _encoding(head)
        text = io.TextIOWrapper(stream, encoding, _WINDOWS_FALLBACK if "utf-8" in encoding else "strict")
        stack.callback(text.detach)
        yield text


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero halves of its ASCII characters. In a log's hole, both are.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"
