"""Finds a table's header, and with it the separator, among title and comment rows."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seatrial_analysis.errors import InputError

MAX_HEADER_LINE = 200
SPACES = " "
SEPARATORS = (",", ";", "\t", "|")
_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")
_JSON = re.compile(r'\s*(\[\s*)?[{\[]\s*("\w+"\s*:|$)')
_SHOWN_NAMES = 20


@dataclass(frozen=True, slots=True)
class Column:
    """A column that a command wants."""

    name: str
    numeric: bool = False
    required: bool = True
    option: str | None = None  # the flag that renames it, for messages
    # Only its ratios matter, so a unit in every cell, or a doubt about the scale of all, does no harm.
    relative: bool = False


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    positions: dict[Column, int]


def find_header(head: Sequence[str], columns: Sequence[Column], file_name: str) -> Header:
    """The first line that names every required column."""
    if head and _JSON.match(head[0]):
        raise InputError(f"{file_name}, line 1: this looks like JSON; convert it to CSV")
    nearest: tuple[tuple[int, bool, bool], int, list[str], list[Column]] | None = None
    for line, separator, cells, commented in _candidates(head):
        places = {column: _places(column.name, cells) for column in columns}
        absent = [column for column in columns if column.required and not places[column]]
        if not absent:
            return Header(line, separator, cells, _positions(places, cells, f"{file_name}, line {line}"))
        following = head[line] if line < len(head) else ""
        is_tabular = separator != SPACES and 1 < len(cells) == len(split(following, separator))
        rank = (-len(absent) if separator != SPACES else -len(columns) - 1, not commented, is_tabular)
        if nearest is None or rank > nearest[0]:
            nearest = (rank, line, cells, absent)
    if nearest is None:
        raise InputError(f"{file_name}: no table here: it is empty, or blank up to line {MAX_HEADER_LINE}")
    _, line, cells, absent = nearest
    names = [cell[:40] for cell in cells if cell]
    found = ", ".join(names[:_SHOWN_NAMES]) + (", ..." if len(names) > _SHOWN_NAMES else "")
    options = " and ".join(column.option for column in absent if column.option)
    raise InputError(
        f"{file_name}, line {line}: no column {' or '.join(repr(column.name) for column in absent)} "
        f"among {found}; " + (f"say which to use with {options}" if options else "add it to the header row")
    )


def bracketed(cell: str) -> str:
    """The unit in a column's name, such as "value (TFLOPS)"."""
    return found[0][1:-1].strip() if (found := _BRACKETS.search(_plain(cell))) else ""


def split(text: str, separator: str) -> list[str]:
    try:
        row = next(csv.reader([prepare(text, separator)], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def prepare(text: str, separator: str) -> str:
    """Aligned columns become single spaces, which the csv module can split."""
    return " ".join(text.split()) + "\n" if separator == SPACES else text


def _candidates(head: Sequence[str]) -> Iterator[tuple[int, str, list[str], bool]]:
    # A comment or a title can mention the columns, so those ways of reading a header come last.
    for separators in (SEPARATORS, (SPACES,)):
        for commented in (False, True):
            for line, text in enumerate(head, start=1):
                if text.strip() and text.lstrip().startswith("#") == commented:
                    # "#,unit,value" keeps its first column: the one of row numbers.
                    bare = text.lstrip().lstrip("#") if commented else text
                    splits = [(separator, split(bare, separator)) for separator in separators]
                    for separator, cells in sorted(splits, key=lambda pair: -len(pair[1])):
                        yield line, separator, cells, commented


def _places(name: str, cells: Sequence[str]) -> list[int]:
    """An exact name wins over one in another case or spacing, and that over "name (unit)"."""
    for spell in (str.strip, _loose, lambda text: _loose(_BRACKETS.sub("", _plain(text)))):
        wanted = spell(name)
        if wanted and (places := [index for index, cell in enumerate(cells) if spell(cell) == wanted]):
            return places
    return []


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _loose(text: str) -> str:
    return re.sub(r"[\W_]", "", _plain(text).casefold())


def _positions(places: dict[Column, list[int]], cells: Sequence[str], where: str) -> dict[Column, int]:
    positions: dict[Column, int] = {}
    for column in sorted(places, key=lambda column: not column.required):
        found = places[column]
        if len(found) > 1:
            first, second = (f"{index + 1} ({cells[index]!r})" for index in found[:2])
            raise InputError(f"{where}: columns {first} and {second} both match {column.name!r}; rename one")
        if found and found[0] not in positions.values():
            positions[column] = found[0]
        elif found and column.required:
            raise InputError(f"{where}: column {cells[found[0]]!r} is named for two roles; choose another")
    return positions
