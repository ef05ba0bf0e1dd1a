"""Tables of `unit`, `value` and perhaps `iteration`, as the array that the outlier rules take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET, Note
from seatrial_formats.readers.header import Column
from seatrial_formats.readers.numbers import DecimalMark
from seatrial_formats.readers.table import Table, all_have, read_tables

MAX_CELLS = 50_000_000  # units times iterations

_MAX_VALUE = 1e100  # beyond this lie placeholders such as DBL_MAX, whose arithmetic overflows
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0+)?")


@dataclass(frozen=True, slots=True, eq=False)
class Measurements:
    units: list[str]
    values: NDArray[np.float64]  # [unit, iteration]; with no iteration column, one column of medians
    notes: list[Note]


def read_measurements(
    paths: Sequence[str],
    *,
    unit: str = "unit",
    value: str = "value",
    iteration: str | None = None,
    lower_is_better: bool = False,
    decimal: DecimalMark | None = None,
) -> Measurements:
    """The files make one fleet. `iteration` names a column that must be there; None, one that may be."""
    iteration_name = iteration or "iteration"
    columns = [
        Column(unit, option="--unit"),
        Column(value, numeric=True, option="--value", relative=True),
        Column(iteration_name, required=iteration is not None, option="--iteration"),
    ]
    tables = read_tables(paths, columns, decimal)
    notes = [note for table in tables for note in table.notes()]
    units, unit_indexes = _index_units(tables, unit, notes)

    values = np.concatenate([table.numbers[value] for table in tables])
    # No throughput is a very slow card, but no time at all is a run that failed.
    values[values <= 0 if lower_is_better else values < 0] = np.nan
    values[values > _MAX_VALUE] = np.nan
    _note_unusable(units, unit_indexes, values, notes)

    if iteration_name == unit or not all_have(tables, iteration_name):
        return Measurements(units, _medians(len(units), unit_indexes, values), notes)
    return Measurements(units, _by_iteration(tables, iteration_name, units, unit_indexes, values), notes)


def _index_units(tables: list[Table], column: str, notes: list[Note]) -> tuple[list[str], NDArray[np.intp]]:
    units: list[str] = []
    by_folded_name: dict[str, int] = {}
    indexes: list[int] = []
    for table in tables:
        by_name: dict[str, int] = {}
        earlier_units = len(units)
        for name in dict.fromkeys(table.texts[column]):
            if not name:
                row = table.texts[column].index("")
                raise table.error(row, f"column {column!r} is empty; name the unit, or remove the row")
            by_name[name] = index = by_folded_name.setdefault(name.casefold(), len(units))
            if index == len(units):
                units.append(name)
            elif units[index] != name:
                notes.append(
                    Note(units[index], f"also spelled {name!r} in {table.file_name}: taken as one unit")
                )
        # Every node's file may call its cards gpu0 to gpu7, and merging those would hide a slow one.
        if shared := [name for name, index in by_name.items() if index < earlier_units]:
            text = (
                f"{table.file_name}: {len(shared):,} of its names, such as {shared[0]!r}, are in an earlier "
                "file too, and were taken as the same units; different cards need different names"
            )
            notes.append(Note(FLEET, text))
        indexes += map(by_name.__getitem__, table.texts[column])
    return units, np.array(indexes, dtype=np.intp)


def _note_unusable(
    units: list[str], unit_indexes: NDArray[np.intp], values: NDArray[np.float64], notes: list[Note]
) -> None:
    rows = np.bincount(unit_indexes)
    unusable = np.bincount(unit_indexes[np.isnan(values)], minlength=len(units))
    for index in np.flatnonzero((unusable > 0) & (unusable < rows)):
        notes.append(
            Note(units[index], f"no usable value in {unusable[index]:,} of its {rows[index]:,} rows")
        )


def _medians(
    unit_count: int, unit_indexes: NDArray[np.intp], values: NDArray[np.float64]
) -> NDArray[np.float64]:
    ordered = values[np.lexsort((values, unit_indexes))]  # within a unit, NaN comes last
    rows = np.bincount(unit_indexes)
    starts = np.cumsum(rows) - rows
    usable = np.bincount(unit_indexes[~np.isnan(values)], minlength=unit_count)
    lower, upper = ordered[starts + np.maximum(usable - 1, 0) // 2], ordered[starts + usable // 2]
    return np.reshape(lower / 2 + upper / 2, (unit_count, 1))


def _by_iteration(
    tables: list[Table],
    column: str,
    units: list[str],
    unit_indexes: NDArray[np.intp],
    values: NDArray[np.float64],
) -> NDArray[np.float64]:
    labels = [label for table in tables for label in table.texts[column]]
    by_key: dict[str, int] = {}
    by_label = {
        label: by_key.setdefault(
            m[1] if (m := _WHOLE_NUMBER.fullmatch(label)) else label.casefold(), len(by_key)
        )
        for label in dict.fromkeys(labels)
        if label
    }
    if len(units) * len(by_key) > MAX_CELLS:
        raise InputError(
            f"{tables[0].file_name}: {len(units):,} units times {len(by_key):,} values of {column!r} is "
            f"over the limit of {MAX_CELLS:,}; number every unit's iterations alike, or use fewer"
        )
    rows = np.flatnonzero(~np.isnan(values))
    iterations = np.array([by_label.get(label, -1) for label in labels], dtype=np.intp)[rows]
    if (iterations < 0).any():
        table, row = _locate(tables, int(rows[iterations.argmin()]))
        raise table.error(row, f"column {column!r} is empty; number the iteration, or remove the row")

    matrix = np.full((len(units), len(by_key)), np.nan)
    matrix[unit_indexes[rows], iterations] = values[rows]
    overwritten = np.flatnonzero(matrix[unit_indexes[rows], iterations] != values[rows])
    if overwritten.size:
        first = rows[overwritten[0]]
        same_cell = (unit_indexes[rows] == unit_indexes[first]) & (iterations == iterations[overwritten[0]])
        second = rows[same_cell & (values[rows] != values[first])][0]
        (table, row), (other, other_row) = _locate(tables, int(second)), _locate(tables, int(first))
        raise table.error(
            row,
            f"{units[unit_indexes[first]]!r} has another value for iteration {labels[first]!r} in "
            f"{other.file_name}, line {other.lines[other_row]}; give each card its own name, and each "
            "iteration its own number",
        )
    return matrix


def _locate(tables: list[Table], row: int) -> tuple[Table, int]:
    for table in tables:
        if row < len(table.lines):
            return table, row
        row -= len(table.lines)
    raise IndexError(row)
