"""Tables of per-rank operations: one file for the job, or one for each rank."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.operations.table import (
    UNKNOWN,
    Ints,
    Mask,
    Operations,
    Seconds,
    labels,
    ordinals,
)
from seatrial_analysis.wording import count, listed
from seatrial_formats.readers.header import Column, find_header
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.table import MAX_ROWS, Table, left_out, parse_table, read_head
from seatrial_formats.readers.text import display_name
from seatrial_formats.readers.time_units import UNIT_WORDS, UNITS_S

_MAX_NUMBER = 1 << 40
_MAX_SECONDS = 1e12
_MAX_TYPES = 1000
_ARRAYS = ("type_of", "rank", "step", "start_s", "duration_s", "stage", "replica", "chunk")
# Case, spaces and punctuation do not matter, so "duration_ms" is also "Duration (ms)".
_UNITS = {word: UNITS_S[UNIT_WORDS[word]] for word in ("s", "sec", "seconds", "ms", "us", "μs", "ns")}
_TIMES = {
    "start_ts": ("start_ts", "start", "start_time", "begin", "timestamp", "ts"),
    "duration": ("duration", "dur", "elapsed"),
    "end_ts": ("end_ts", "end", "end_time"),
}
_NAMES = {
    "rank": ("global_rank", "world_rank", "rank_id", "rank"),
    "step": ("step", "global_step", "step_id", "iteration", "iter"),
    "optype": ("optype", "operation_type", "op", "operation", "op_name", "type", "name", "event"),
    "stage": ("stage", "pp_rank", "pp_stage", "pipeline_stage", "pipeline_rank", "stage_id"),
    "dp_rank": ("dp_rank", "data_parallel_rank", "replica"),
    "mc": ("mc", "model_chunk", "chunk", "vpp_rank", "virtual_stage"),
}
# Those with a unit come first, or "duration (ms)" would pass for "duration".
_SPELLINGS = {
    **{key: dict.fromkeys(names, 1.0) for key, names in _NAMES.items()},
    **{
        key: {f"{name}_{unit}": scale for name in names for unit, scale in _UNITS.items()}
        | dict.fromkeys(names, 1.0)
        for key, names in _TIMES.items()
    },
}


def read_operations(paths: Sequence[str], decimal: DecimalMark | None = None) -> Operations:
    """Times are seconds, unless a column's name or a row of units gives another unit."""
    types: dict[str, int] = {}
    parts: list[Operations] = []
    for path in paths:
        parts.append(_read(path, types, decimal))
        if sum(len(part.rank) for part in parts) > MAX_ROWS:
            raise InputError(f"{parts[-1].source}: more than the limit of {MAX_ROWS:,} rows in all files")
    if not parts:
        raise InputError("no table of operations was named")

    more = f" and {count(len(parts) - 1, 'more file')}" if parts[1:] else ""
    whole = Operations(
        source=parts[0].source + more,
        types=list(types),
        remarks=[f"{part.source}: {remark}" for part in parts for remark in part.remarks],
        **{field: np.concatenate([getattr(part, field) for part in parts]) for field in _ARRAYS},
    )
    sources = np.repeat(np.arange(len(parts)), [len(part.rank) for part in parts])
    _check_places(whole, [part.source for part in parts], sources)
    return _without_repeats(whole)


def _columns(head: list[str]) -> list[Column]:
    """The table reader finds the header by a needed column, so the rank's spelling is looked up first."""
    rank = "rank"
    for name in _NAMES["rank"]:
        with suppress(InputError):
            find_header(head, [Column(name)], "")
            rank = name
            break
    others = [
        Column(name, numeric=key != "optype", required=False)
        for key, names in _SPELLINGS.items()
        if key != "rank"
        for name in names
    ]
    return [Column(rank, numeric=True), *others]


def _read(path: str, types: dict[str, int], decimal: DecimalMark | None) -> Operations:
    head, rest = read_head(path)
    table = parse_table(head, rest, display_name(path), _columns(head), decimal)
    found = {
        key: name
        for key, names in _SPELLINGS.items()
        for name in reversed(names)
        if name in table.numbers or name in table.texts
    }
    length = "end_ts" if "end_ts" in found and "duration" not in found else "duration"
    needed = ("rank", "step", "optype", "start_ts", length)
    if absent := [repr(key) for key in needed if key not in found]:
        raise InputError(
            f"{table.file_name}: no column {listed(absent)}; a table of operations needs rank, step, optype, "
            "start_ts and duration"
        )
    names = table.texts[found["optype"]]
    empty = {key: np.isnan(table.numbers[found[key]]) for key in needed if key != "optype"}
    empty["optype"] = np.array([not name for name in names])
    usable, remarks = _usable_rows(table, {found[key]: rows for key, rows in empty.items()})
    start_s = _seconds(table, found["start_ts"], "start_ts", remarks)
    duration_s = _seconds(table, found[length], length, remarks) - (start_s if length == "end_ts" else 0)
    if (negative := np.flatnonzero(duration_s < 0)).size:
        raise table.error(negative[0], "the operation ends before it starts; correct it, or remove the row")
    for name in dict.fromkeys(name for name, is_usable in zip(names, usable, strict=True) if is_usable):
        types.setdefault(name.casefold(), len(types))
    if len(types) > _MAX_TYPES:
        raise InputError(
            f"{table.file_name}: column {found['optype']!r} has more than the limit of {_MAX_TYPES:,} types; "
            "give like operations one name"
        )
    rank, step, stage, replica, chunk = (
        _whole_numbers(table, found.get(key), key) for key in ("rank", "step", "stage", "dp_rank", "mc")
    )
    type_of = np.array([types.get(name.casefold(), UNKNOWN) for name in names], dtype=np.int64)
    return Operations(
        table.file_name, (), type_of, rank, step, start_s, duration_s, stage, replica, chunk, remarks
    ).take(usable)


def _usable_rows(table: Table, empty: dict[str, Mask]) -> tuple[Mask, list[str]]:
    usable, remarks = np.ones(len(table.lines), dtype=bool), list(table.remarks)
    for name, rows in empty.items():
        if rows.all():
            raise table.error(0, f"column {name!r} has no values; fill it in")
        if rows[-1]:
            raise table.error(-1, f"the last row has no {name!r}, so the file looks cut short; copy it again")
        if lines := table.lines[rows & usable].tolist():
            remarks.append(left_out(lines, f"it has no {name!r}"))
        usable &= ~rows
    return usable, remarks


def _seconds(table: Table, name: str, key: str, remarks: list[str]) -> Seconds:
    unit_s = _SPELLINGS[key][name]
    if name in _TIMES[key] and (written := table.units.get(name)):
        if (unit := UNIT_WORDS.get(written.lower())) is None:
            remarks.append(f"column {name!r} was read as seconds: {written[:40]!r} is no known unit of time")
        unit_s = UNITS_S[unit or "s"]
    seconds = table.numbers[name] * unit_s
    if (wrong := np.flatnonzero(np.abs(seconds) > _MAX_SECONDS)).size:
        raise table.error(
            wrong[0],
            f"{table.numbers[name][wrong[0]]:.15g} in column {name!r} is no time in seconds; "
            f"name its unit, as in {key}_us",
        )
    return seconds


def _whole_numbers(table: Table, name: str | None, key: str) -> Ints:
    if name is None:
        return np.full(len(table.lines), UNKNOWN, dtype=np.int64)
    values = np.where(np.isnan(table.numbers[name]), UNKNOWN, table.numbers[name])
    is_whole = (values == np.floor(values)) & (values >= UNKNOWN) & (values <= _MAX_NUMBER)
    if (wrong := np.flatnonzero(~is_whole | ((key == "rank") & (table.numbers[name] < 0)))).size:
        raise table.error(wrong[0], f"{values[wrong[0]]:.15g} in column {name!r} is no whole number from 0")
    return values.astype(np.int64)


def _check_places(whole: Operations, files: list[str], file_of: Ints) -> None:
    """A rank has one place. Rows that leave it out take it from the rank's other rows."""
    rank = labels(whole.rank)
    for column, values in (("stage", whole.stage), ("dp_rank", whole.replica)):
        place = np.full(rank.max() + 1, UNKNOWN, dtype=np.int64)
        np.maximum.at(place, rank, values)
        if (wrong := np.flatnonzero((values != UNKNOWN) & (values != place[rank]))).size:
            row = wrong[0]
            raise InputError(
                f"{files[file_of[row]]}: rank {whole.rank[row]} has {column} {values[row]} and also "
                f"{place[rank[row]]}; give one job, with global ranks, and virtual stages in column mc"
            )
        values[:] = place[rank]
        if (values != UNKNOWN).any() and (unplaced := np.flatnonzero(values == UNKNOWN)).size:
            raise InputError(
                f"{files[file_of[unplaced[0]]]}: rank {whole.rank[unplaced[0]]} has no {column}, which other "
                "ranks have; give it for every rank or for none"
            )


def _without_repeats(whole: Operations) -> Operations:
    times = (whole.start_s.view(np.int64), whole.duration_s.view(np.int64))
    repeated = ordinals(labels(whole.rank, whole.step, whole.type_of, whole.chunk, *times)) > 0
    if not repeated.any():
        return whole
    remark = f"{count(int(repeated.sum()), 'row')} left out, for repeating another"
    return replace(whole.take(~repeated), remarks=[*whole.remarks, remark])
