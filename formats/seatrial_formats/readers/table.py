"""The one table reader behind every `analyze` command. It streams, and keeps only the wanted columns."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import FLEET, Note
from seatrial_formats.readers.header import (
    MAX_HEADER_LINE,
    SPACES,
    Column,
    Header,
    bracketed,
    find_header,
    prepare,
)
from seatrial_formats.readers.number_column import NumberColumn
from seatrial_formats.readers.numbers import DecimalMark, is_no_value, readings
from seatrial_formats.readers.text import display_name, read_lines
from seatrial_formats.readers.units import known_unit

MAX_TABLE_BYTES = 4 << 30
MAX_ROWS = 20_000_000

# "#3" is a name and "#N/A" a value. Code fences come with a table that was copied from a chat.
_COMMENT = re.compile(r"\s*(#(?!\d+[,;|\t]|N/A|[A-Z/0]+[!?])|```)")
# Empty rows, the rules of Markdown and SQL shells, and psql's row count.
_DECORATION = re.compile(r"[-=+:|,;\"\s]*|\(\d+ rows?\)\s*")
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average|avg|median|min|max):?", re.IGNORECASE)
_UNIT_LABEL = re.compile(r"[(\[].*[)\]]|-?")
_CACHED_TEXTS = 100_000
_SHOWN_CHARACTERS = 60
_ASK_FOR_MARK = "say which is the decimal mark with --decimal point or --decimal comma"


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """Columns are keyed by the names that were asked for. An absent optional one has no key."""

    file_name: str
    lines: NDArray[np.int64]  # where each row starts, for messages
    texts: dict[str, list[str]]
    numbers: dict[str, NDArray[np.float64]]  # NaN where a cell has no value
    units: dict[str, str]  # of the numbers, where their cells, a row of units or the header has one
    scale_in_doubt: frozenset[str]  # the columns whose decimal mark was a guess
    remarks: tuple[str, ...]  # what was left out or assumed, which the user should be told
    cut_short: bool  # the last row has fewer cells than any other

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.file_name}, line {self.lines[row]}: {message}")

    def notes(self) -> list[Note]:
        return [Note(FLEET, f"{self.file_name}: {remark}") for remark in self.remarks]


def read_table(path: str, columns: Sequence[Column], *, decimal: DecimalMark | None = None) -> Table:
    """Read `columns` from a file, or from standard input for "-". It has at least one row."""
    return parse_table(*read_head(path), display_name(path), columns, decimal)


def read_tables(paths: Sequence[str], columns: Sequence[Column], decimal: DecimalMark | None) -> list[Table]:
    """Files that are to be taken as one. A file in another unit would pass for slow or fast hardware."""
    tables = [read_table(path, columns, decimal=decimal) for path in paths]
    for name in (column.name for column in columns if column.numeric):
        tables = _with_units_compared(tables, name)
        doubtful = [table for table in tables if name in table.scale_in_doubt]
        if 0 < len(doubtful) < len(tables):
            raise InputError(
                f"{doubtful[0].file_name}: column {name!r} could have a decimal mark or a thousands mark; "
                f"{_ASK_FOR_MARK}"
            )
    return tables


def _with_units_compared(tables: list[Table], name: str) -> list[Table]:
    """Known units that differ are an error. Other labels that differ get a remark."""

    def contrast(first: Table, second: Table) -> str:
        return (
            f"column {name!r} is in {_shown(second.units[name])}, but in "
            f"{_shown(first.units[name])} in {first.file_name}"
        )

    labelled = [table for table in tables if name in table.units]
    by_unit = {unit: table for table in labelled if (unit := known_unit(table.units[name]))}
    if len(by_unit) > 1:
        first, second = islice(by_unit.values(), 2)
        raise InputError(f"{second.file_name}: {contrast(first, second)}; give all files in one unit")
    by_label = {known_unit(t.units[name]) or "".join(t.units[name].casefold().split()): t for t in labelled}
    if len(by_label) <= 1:
        return tables
    first, second = islice(by_label.values(), 2)
    remark = f"{contrast(first, second)}; they were taken as one unit"
    return [replace(t, remarks=(*t.remarks, remark)) if t is second else t for t in tables]


def read_head(path: str) -> tuple[list[str], Iterator[str]]:
    """The lines that may hold the header, and the rest. A pipe cannot be read a second time."""
    lines = read_lines(path, limit_bytes=MAX_TABLE_BYTES)
    return list(islice(lines, MAX_HEADER_LINE)), lines


def parse_table(
    head: list[str],
    rest: Iterator[str],
    file_name: str,
    columns: Sequence[Column],
    decimal: DecimalMark | None,
) -> Table:
    header = find_header(head, columns, file_name)
    builder = _Builder(file_name, header, decimal)
    body = _Records(chain(head[header.line :], rest), header, file_name)
    for line, cells in body:
        builder.add(line, cells)
    return builder.finish(body.commented_rows)


def left_out(lines: Sequence[int], why: str) -> str:
    more = f", and {len(lines) - 1:,} more like it" if len(lines) > 1 else ""
    return f"line {lines[0]} was left out{more}: {why}"


def all_have(tables: Sequence[Table], column: str) -> bool:
    """For an optional column of text, which must be in every file or in none."""
    having = [table for table in tables if column in table.texts]
    if having and (lacking := [table for table in tables if table not in having]):
        raise InputError(
            f"{lacking[0].file_name}: no column {column!r}, which {having[0].file_name} has; "
            "give it in every file or in none"
        )
    return bool(having)


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


class _Records:
    """The rows below the header. Comments are dropped only between rows, never inside a quoted cell."""

    def __init__(self, lines: Iterable[str], header: Header, file_name: str) -> None:
        self.commented_rows: list[int] = []
        self._lines, self._header, self._file_name = lines, header, file_name
        self._start_line = 0
        self._record: list[str] = []

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        separator = self._header.separator
        try:
            for cells in csv.reader(self._feed(), delimiter=separator, skipinitialspace=True):
                # A stray quote would swallow the rows below it without a word.
                if len(self._record) > 1 or cells[-1].endswith("\n"):
                    ending = self._record.pop().rstrip(" \n")
                    next(
                        csv.reader(
                            [*self._record, ending], delimiter=separator, skipinitialspace=True, strict=True
                        )
                    )
                self._record.clear()
                yield self._start_line, cells
        except csv.Error as error:
            raise InputError(
                f"{self._file_name}, line {self._start_line}: a quote is not closed, or a cell is over "
                f"{csv.field_size_limit():,} characters ({error}); close the quote or remove it"
            ) from error

    def _feed(self) -> Iterator[str]:
        separator, width = self._header.separator, len(self._header.cells)
        for line, text in enumerate(self._lines, start=self._header.line + 1):
            if not self._record:
                if _COMMENT.match(text):
                    if text.count(separator) == width - 1:
                        self.commented_rows.append(line)
                    continue
                if _DECORATION.fullmatch(text):
                    continue
                self._start_line = line
            self._record.append(prepare(text, separator))
            yield self._record[-1]


class _Builder:
    def __init__(self, file_name: str, header: Header, decimal: DecimalMark | None) -> None:
        self._file_name, self._header = file_name, header
        self._lines = array("q")
        self._texts: dict[Column, list[str]] = {c: [] for c in header.positions if not c.numeric}
        self._numbers = {
            c: NumberColumn(decimal, allow_unit=c.relative) for c in header.positions if c.numeric
        }
        self._text_cells = [(header.positions[c], texts) for c, texts in self._texts.items()]
        self._number_cells = [(header.positions[c], numbers) for c, numbers in self._numbers.items()]
        self._name_positions = [header.positions[c] for c in self._texts if c.required]
        self._first_position = min(header.positions.values())
        # A separator at the end of the header makes no column.
        self._width = max(index for index, cell in enumerate(header.cells) if cell) + 1
        self._cleaned: dict[str, str] = {}
        self._marks_nearby: set[DecimalMark] = set()
        self._summary_lines: list[int] = []
        self._remarks: list[str] = []
        self._fewest_cells = len(header.cells)
        self._cut_short = False
        self._units = {column: bracketed(header.cells[header.positions[column]]) for column in self._numbers}
        self._scale_in_doubt: set[str] = set()

    def add(self, line: int, cells: list[str]) -> None:
        written = len(cells)
        if written != self._width:
            self._fit(line, cells)
        if self._is_not_data(line, cells):
            return
        if len(self._lines) >= MAX_ROWS:
            raise self._error(line, f"more than the limit of {MAX_ROWS:,} rows; split the file")
        if len(self._lines) < MAX_HEADER_LINE:
            self._learn_marks(cells)
        self._cut_short = written < self._fewest_cells and bool(self._lines)
        self._fewest_cells = min(written, self._fewest_cells)
        self._lines.append(line)
        for position, texts in self._text_cells:
            texts.append(self._cleaned.get(cells[position]) or self._clean(cells[position]))
        for position, numbers in self._number_cells:
            if not numbers.add(cells[position].strip(), line):
                raise self._error(
                    line,
                    f"{_shown(cells[position])} in column {self._header.cells[position]!r} is not a number; "
                    "correct it, or leave the cell empty",
                )

    def finish(self, commented_lines: list[int]) -> Table:
        if not self._lines:
            raise self._error(self._header.line, "the header has no rows below it")
        for lines, why in (
            (commented_lines, "it starts with #"),
            (self._summary_lines, "it is a summary row"),
        ):
            if lines:
                self._remarks.append(left_out(lines, why))
        numbers = {column.name: self._resolve(column) for column in self._numbers}
        texts = {column.name: texts for column, texts in self._texts.items()}
        units = {
            column.name: unit
            for column, cells in self._numbers.items()
            if (unit := next(iter(cells.units), "") or self._units[column])
        }
        return Table(
            self._file_name,
            np.array(self._lines),
            texts,
            numbers,
            units,
            frozenset(self._scale_in_doubt),
            tuple(self._remarks),
            self._cut_short,
        )

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self._file_name}, line {line}: {message}")

    def _fit(self, line: int, cells: list[str]) -> None:
        separator = self._header.separator
        if any(cell.strip() for cell in cells[self._width :]):
            fix = "put quotes round a cell that holds the separator (a decimal comma too), or name the column"
        elif len(cells) < self._width and separator == SPACES:
            fix = "between spaces, write an empty cell as -"
        else:
            cells += [""] * (self._width - len(cells))
            return
        raise self._error(
            line,
            f"{_shown(separator.join(cells))} has {len(cells)} cells but the header has {self._width}; {fix}",
        )

    def _is_not_data(self, line: int, cells: list[str]) -> bool:
        header = self._header
        # Files that were joined repeat their header.
        if cells[self._first_position].strip() == header.cells[self._first_position] and all(
            cells[position].strip() == header.cells[position] for position in header.positions.values()
        ):
            return True
        if not self._lines and self._is_row_of_units(cells):
            self._remarks.append(left_out([line], "it is a row of units"))
            for column in self._numbers:
                self._units[column] = cells[header.positions[column]].strip(" ()[]-") or self._units[column]
            return True
        label = cells[0].strip() or next((cell.strip() for cell in cells if cell.strip()), "")
        if _SUMMARY.fullmatch(label) and all(cells[p].strip() in ("", label) for p in self._name_positions):
            self._summary_lines.append(line)
            return True
        return False

    def _is_row_of_units(self, cells: list[str]) -> bool:
        texts = [cells[position].strip() for position, _ in self._number_cells]
        return (
            all(_UNIT_LABEL.fullmatch(cells[position].strip()) for position in self._name_positions)
            and not any(re.search(r"\d", text) for text in texts)
            and not all(is_no_value(text) for text in texts)
        )

    def _clean(self, raw: str) -> str:
        text = raw if raw.isascii() else unicodedata.normalize("NFC", raw).replace("\u200b", "")
        text = " ".join(text.split())
        # Repeats share one string. A column of unique names would only fill the cache.
        if len(self._cleaned) < _CACHED_TEXTS:
            self._cleaned[raw] = text
        return text

    def _learn_marks(self, cells: list[str]) -> None:
        for cell in cells:
            if len(found := readings(cell.strip())) == 1:
                self._marks_nearby.update(found)

    def _resolve(self, column: Column) -> NDArray[np.float64]:
        numbers, name = self._numbers[column], self._header.cells[self._header.positions[column]]
        if len(numbers.units) > 1:
            first, second = islice(numbers.units.values(), 2)
            raise self._error(
                second.line,
                f"{_shown(second.text)} in column {name!r} is not in the same unit as {_shown(first.text)} "
                f"on line {first.line}; give the whole column in one unit",
            )
        if (cell := numbers.first_ambiguous) is None:
            return numbers.values(DecimalMark.POINT)
        if len(numbers.marks_shown) == 1:
            return numbers.values(*numbers.marks_shown)
        as_decimal = DecimalMark.COMMA if "," in cell.text else DecimalMark.POINT
        if not numbers.marks_shown:
            uniform, separator = numbers.readings_differ_in_scale_only(), self._header.separator
            # Programs write points. Spreadsheets use semicolons because their decimal mark is a comma.
            usual = DecimalMark.COMMA if separator == ";" else DecimalMark.POINT
            if self._marks_nearby == {usual} or (uniform and self._marks_nearby == {as_decimal}):
                return numbers.values(*self._marks_nearby)
            if not self._marks_nearby and as_decimal is usual and (uniform or usual is DecimalMark.POINT):
                return numbers.values(usual)
            if uniform and column.relative:
                mark = DecimalMark.POINT if separator == "," else as_decimal
                self._remarks.append(
                    f"{_shown(cell.text)} on line {cell.line} was read with a decimal {mark}, as was its "
                    "whole column; the other reading (see --decimal) changes only the scale"
                )
                self._scale_in_doubt.add(column.name)
                return numbers.values(mark)
        raise self._error(
            cell.line,
            f"{_shown(cell.text)} in column {name!r} could have a decimal mark or a thousands mark; "
            f"{_ASK_FOR_MARK}",
        )
