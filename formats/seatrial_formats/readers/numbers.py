"""Numbers as people write them. What "1,234" means is settled by the rest of its column."""

import math
import re
from array import array
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


@dataclass(frozen=True, slots=True)
class Cell:
    line: int
    text: str


_NO_VALUE = re.compile(
    r"|[-\u2013\u2014?]+|[-+]?(nan|inf|infinity|\u221e)|\[?(n/?a|n\.a\.|not supported)\]?|<na>|null|none"
    r"|unknown|missing|error|fail|failed|timeout|#(n/a|div/0!|value!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)
_TYPOGRAPHY = str.maketrans("\u00a0\u2009\u202f\u2019\u2212\uff0e\uff0c\uff0d", "   '-.,-")
_WHOLE = re.compile(r"[-+]?\d+")
_UNIT = re.compile(r"(.*\d) *((?:[^\W\d]|%)[^\d\s.,]{0,15})")
_FORMS = {
    DecimalMark.POINT: re.compile(
        r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?:\.\d*)?"
    ),
    DecimalMark.COMMA: re.compile(
        r"[-+]?(?:\d+,?\d*|,\d+)(?:[eE][-+]?\d+)?|[-+]?[1-9]\d{0,2}([. '])\d{3}(?:\1\d{3})*(?:,\d*)?"
    ),
}
_TO_PYTHON = {
    DecimalMark.POINT: str.maketrans("", "", ", '"),
    DecimalMark.COMMA: str.maketrans(",", ".", ". '"),
}


def is_no_value(text: str) -> bool:
    return _NO_VALUE.fullmatch(text) is not None


def readings(text: str, marks: tuple[DecimalMark, ...] = tuple(DecimalMark)) -> dict[DecimalMark, float]:
    """The number under each decimal mark that makes it one."""
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    return {mark: float(text.translate(_TO_PYTHON[mark])) for mark in marks if _FORMS[mark].fullmatch(text)}


class NumberColumn:
    """Gathers a column's cells, keeping both readings of those that have two."""

    def __init__(self, mark: DecimalMark | None, *, allow_unit: bool) -> None:
        self.marks_shown: set[DecimalMark] = set()  # by cells that have one reading only
        self.first_ambiguous: Cell | None = None
        self.units: dict[str, Cell] = {}  # the first cell with each; "" is a bare number
        self._marks = (mark,) if mark else tuple(DecimalMark)
        self._allow_unit = allow_unit
        self._as_point, self._as_comma = array("d"), array("d")

    def add(self, text: str, line: int) -> bool:
        """False when the cell is neither a number nor a way of saying that there is none."""
        unit = ""
        if _WHOLE.fullmatch(text):
            as_point = as_comma = float(text)
        else:
            found = readings(text, self._marks)
            if not found and is_no_value(text):
                self._as_point.append(math.nan)
                self._as_comma.append(math.nan)
                return True
            if not found and self._allow_unit and (match := _UNIT.fullmatch(text.translate(_TYPOGRAPHY))):
                found, unit = readings(match[1], self._marks), match[2]
            if not found:
                return False
            if len(found) == 1:
                self.marks_shown.update(found)
                (as_point,) = (as_comma,) = found.values()
            else:
                as_point, as_comma = found.values()
                if as_point != as_comma and self.first_ambiguous is None:
                    self.first_ambiguous = Cell(line, text)
        if unit not in self.units:
            self.units[unit] = Cell(line, text)
        self._as_point.append(as_point)
        self._as_comma.append(as_comma)
        return True

    def readings_differ_in_scale_only(self) -> bool:
        """True for 1,234 beside 1,250, but not beside 998."""
        as_point, as_comma = self.values(DecimalMark.POINT), self.values(DecimalMark.COMMA)
        as_point, as_comma = as_point[np.abs(as_point) > 0], as_comma[np.abs(as_point) > 0]
        return bool((abs(as_point) > abs(as_comma)).all() or (abs(as_point) < abs(as_comma)).all())

    def values(self, mark: DecimalMark) -> NDArray[np.float64]:
        values = np.array(self._as_point if mark is DecimalMark.POINT else self._as_comma, dtype=np.float64)
        values[np.isinf(values)] = np.nan
        return values
