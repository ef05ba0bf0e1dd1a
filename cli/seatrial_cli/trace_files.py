"""From the files and folders that a user names to a job's steps."""

import io
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.pipeline import steps_from_operations
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.timeline import steps_from_traces
from seatrial_formats.readers.operations import read_operations
from seatrial_formats.readers.profiler_trace import is_profiler_trace, read_profiler_trace
from seatrial_formats.readers.text import STDIN, display_name

_TRACES, _TABLES = (".json",), (".csv", ".tsv")
_PROFILERS_OWN = ".trace.json"
_HEAD_BYTES = 4096
_GZIP_BITS = 31


def read_steps(paths: Sequence[str]) -> JobSteps:
    """Profiler traces or tables of operations, not both."""
    named = [file for path in paths for file in _files(path)]
    files = list({file if file == STDIN else Path(file).resolve(): file for file in named}.values())
    traces = [file for file in files if _is_trace(file)]
    tables = sorted(set(files) - set(traces), key=files.index)
    if traces and tables:
        raise InputError(
            f"{display_name(traces[0])} is a profiler trace, and {display_name(tables[0])} is not; "
            "give either profiler traces or tables of operations"
        )
    if tables:
        return steps_from_operations(read_operations(tables))
    return steps_from_traces([read_profiler_trace(file) for file in traces])


def _files(path: str) -> list[str]:
    """Of a folder: its traces, or else its tables, or else those of the folders in it."""
    if path == STDIN:
        return [path]
    try:
        if not Path(path).is_dir():
            Path(path).stat()
            return [path]
        next(Path(path).iterdir(), None)  # glob hides a refusal
        for pattern in ("[!.]*", "[!.]*/[!.]*"):
            inside = sorted(str(file) for file in Path(path).glob(pattern) if file.is_file())
            # Where the profiler named the traces, other JSON files are settings or results.
            for endings in (_PROFILERS_OWN, _TRACES, _TABLES):
                if found := [file for file in inside if _has_ending(file, endings)]:
                    return found
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file or folder") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from error
    raise InputError(f"{path}: this folder holds no .json, .csv or .tsv file, gzipped or not")


def _has_ending(file: str, endings: str | tuple[str, ...]) -> bool:
    return file.lower().removesuffix(".gz").endswith(endings)


def _is_trace(file: str) -> bool:
    if _has_ending(file, _TRACES + _TABLES):
        return _has_ending(file, _TRACES)
    if file != STDIN:
        # A pipe can be read only once.
        return not Path(file).is_file() or is_profiler_trace(file)
    stream = sys.stdin and sys.stdin.buffer
    if not isinstance(stream, io.BufferedReader):
        return True
    head = stream.peek(_HEAD_BYTES)
    with suppress(zlib.error):  # it is not gzipped
        head = zlib.decompressobj(_GZIP_BITS).decompress(head, _HEAD_BYTES)
    return head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] in (b"{", b"[")
