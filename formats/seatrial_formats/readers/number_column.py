"""A column of numbers. What "1,234" means is settled by the rest of it."""

import math
import re
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seatrial_formats.readers.numbers import DecimalMark, is_no_value, readings, split_unit

_WHOLE = re.compile(r"[-+]?\d+")


@dataclass(frozen=True, slots=True)
class Cell:
    line: int
    text: str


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
            if not found and self._allow_unit and (parts := split_unit(text)):
                found, unit = readings(parts[0], self._marks), parts[1]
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
