"""From the files and folders that a user names to a job's steps."""

import io
import os
import sys
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET, Note
from seatrial_analysis.profile.operations.table import Operations
from seatrial_analysis.profile.operations.typical_step import steps_from_operations
from seatrial_analysis.profile.steps import JobSteps
from seatrial_analysis.profile.timeline.typical_step import steps_from_traces
from seatrial_formats.readers.kineto.trace import holds_trace_events, is_profiler_trace, read_profiler_trace
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.operations import read_operations
from seatrial_formats.readers.text import STDIN, display_name

_TRACES, _TABLES = (".json",), (".csv", ".tsv")
_PROFILERS_OWN = ".trace.json"
_MOST_OPENED, _MOST_NAMED = 64, 5
_HEAD_BYTES = 4096
_GZIP_BITS = 31


def read_steps(paths: Sequence[str], decimal: DecimalMark | None = None) -> JobSteps:
    """Profiler traces or tables of operations, not both."""
    unread: list[str] = []
    named = [file for path in paths for file in _files(path, unread)]
    files = list({file if file == STDIN else Path(file).resolve(): file for file in named}.values())
    traces = [file for file in files if _is_trace(file)]
    tables = sorted(set(files) - set(traces), key=files.index)
    if traces and tables:
        raise InputError(
            f"{display_name(traces[0])} is a profiler trace, and {display_name(tables[0])} is not; "
            "give either profiler traces or tables of operations"
        )
    if tables:
        steps = steps_from_operations(_read_tables(tables, decimal))
    else:
        steps = steps_from_traces([read_profiler_trace(file) for file in traces])
    if not unread:
        return steps
    more = f" and {len(unread) - _MOST_NAMED:,} more" if len(unread) > _MOST_NAMED else ""
    names = ", ".join(map(display_name, unread[:_MOST_NAMED]))
    return replace(
        steps, notes=[*steps.notes, Note(FLEET, f"left out as unreadable or no trace: {names}{more}")]
    )


def _read_tables(tables: Sequence[str], decimal: DecimalMark | None) -> Operations:
    try:
        return read_operations(tables, decimal)
    except InputError as error:
        if "no column 'rank'" not in str(error):
            raise
        raise InputError(f"{error}, or if this is a job history, give it to `profile --jobs`") from None


def _files(path: str, unread: list[str]) -> list[str]:
    """Of a folder: every trace in it or below it, or else its tables, or else those of the folders in it."""
    if path == STDIN:
        return [path]
    try:
        if not Path(path).is_dir():
            Path(path).stat()
            return [path]
        next(Path(path).iterdir(), None)  # walking hides a refusal
        folders = _files_by_folder(path, unread)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file or folder") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from error
    top = Path(path)
    traces = {folder: _traces_among(files, folder == top) for folder, files in folders.items()}
    found = [file for files in traces.values() for file in files]

    def ending_in(endings: tuple[str, ...], among: Iterable[Path]) -> list[str]:
        return [file for folder in among for file in folders[folder] if _has_ending(file, endings)]

    # Beside traces, a table is a log. Above them, it may be what was meant, and the mix is refused.
    found += [] if traces[top] else ending_in(_TABLES, [top])
    found = found or ending_in(_TABLES, (folder for folder in folders if folder.parent == top))
    if found:
        unread += sorted(set(ending_in(_TRACES, (each for each in folders if traces[each]))) - set(found))
    elif not (found := ending_in(_TRACES, folders)[:1]):  # reading it says why it is no trace
        raise InputError(f"{path}: this folder holds no .json, .csv or .tsv file, gzipped or not")
    return found


def _files_by_folder(path: str, unread: list[str]) -> dict[Path, list[str]]:
    folders: dict[Path, list[str]] = {}
    seen = {Path(path).resolve()}
    for name, inner, files in os.walk(
        path, onerror=lambda error: unread.append(error.filename), followlinks=True
    ):
        folder = Path(name)
        shown = {(folder / each).resolve(): each for each in sorted(inner) if not each.startswith(".")}
        inner[:] = [each for real, each in shown.items() if real not in seen]
        seen.update(shown)
        folders[folder] = [str(folder / each) for each in sorted(files) if not each.startswith(".")]
    return folders


def _traces_among(files: Sequence[str], is_top: bool) -> list[str]:
    """A large folder further down may be a data set: unless its JSON has a trace, the rest stays shut."""

    def holds_one(file: str) -> bool:
        return Path(file).is_file() and (_has_ending(file, _PROFILERS_OWN) or holds_trace_events(file))

    found = [file for file in files if _has_ending(file, _TRACES) and holds_one(file)]
    if found or is_top or len(files) <= _MOST_OPENED:
        found += [file for file in files if not _has_ending(file, _TRACES + _TABLES) and holds_one(file)]
    return sorted(found)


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
