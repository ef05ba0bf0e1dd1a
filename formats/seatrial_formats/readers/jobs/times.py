"""A table's times: dates, clock durations, and numbers whose unit has to be worked out."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from seatrial_analysis.profile.history import Floats
from seatrial_formats.readers.jobs.slurm_fields import elapsed_s
from seatrial_formats.readers.numbers import is_no_value
from seatrial_formats.readers.time_units import UNIT_WORDS, UNITS_S

_CLOCK_UNITS = ("s", "ms", "us", "ns")
_EPOCHS_S = (946_684_800, 4_102_444_800)  # the years 2000 to 2100
_SHEET_DAYS, _SHEET_1970 = (40_000, 55_000), 25_569  # as spreadsheets count days: 2009 to 2050
_LONGEST_HISTORY_S = 3 * 365 * 86_400
_ENOUGH_VALUES = 5
_EPOCH = datetime(1970, 1, 1)
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *([^\W\d]+) *")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_MONTH = re.compile(r"(?P<day>\d\d?)[- ](?P<month>[A-Za-z]{3})[a-z]*[- ](?P<year>\d{4})")
_MONTH_DAY = re.compile(r"(?P<month>[A-Za-z]{3})[a-z]* (?P<day>\d\d?),? (?P<year>\d{4})")
_DATE = re.compile(
    r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:[ T,]+(\d\d?):(\d\d)(?::(\d\d))?(?:\.\d+)? ?([AP]M)?)?",
    re.IGNORECASE,
)


class BadTimeError(ValueError):
    def __init__(self, row: int, why: str) -> None:
        super().__init__(why)
        self.row = row


@dataclass(frozen=True, slots=True)
class Clock:
    unit: str
    origin: int | None  # the value that stands for 1970; None if they count from an unknown moment
    why: str


def span_s(text: str) -> float:
    """As in 90, 1-02:03:04 or 1h 30m. Raises ValueError for anything else."""
    amounts = _AMOUNT.findall(text.lower())
    if amounts and not _AMOUNT.sub("", text) and all(word in UNIT_WORDS for _, word in amounts):
        return sum(float(number) * UNITS_S[UNIT_WORDS[word]] for number, word in amounts)
    return elapsed_s(text)


def spans_s(texts: list[str]) -> Floats:
    values = np.empty(len(texts))
    for row, text in enumerate(texts):
        try:
            values[row] = elapsed_s(text) if ":" in text else math.nan if is_no_value(text) else span_s(text)
        except ValueError:
            raise BadTimeError(row, "is not a duration; write seconds, or 1-02:03:04") from None
    return values


class Dates:
    """Reads a table's columns of dates alike."""

    def __init__(self, columns: list[list[str]]) -> None:
        self._columns = columns
        self._day_first: bool | None = None
        self._offset: timedelta | None = None

    def seconds(self, texts: list[str]) -> Floats:
        values = np.empty(len(texts))
        for row, text in enumerate(texts):
            try:
                found = datetime.fromisoformat(text.removesuffix(" UTC"))
            except ValueError:
                if is_no_value(text) or text == "NaT":
                    values[row] = math.nan
                    continue
                found = self._local(text, row)
            if (offset := found.utcoffset()) is not None:
                # The first offset serves for all, so that summer time lengthens no job.
                self._offset = offset if self._offset is None else self._offset
                values[row] = found.timestamp() + self._offset.total_seconds()
            else:
                values[row] = (found - _EPOCH).total_seconds()
        return values

    def _local(self, text: str, row: int) -> datetime:
        unreadable = BadTimeError(row, "is not a time; write it as 2025-01-31T14:05:00")
        if named := _DAY_MONTH.match(text) or _MONTH_DAY.match(text):
            month = _MONTHS.index(name) + 1 if (name := named["month"].lower()) in _MONTHS else 0
            text = f"{named['year']}-{month}-{named['day']}{text[named.end() :]}"
        if not (match := _DATE.fullmatch(text)):
            raise unreadable
        first, second, third, hour, minute, seconds = (int(match[i] or 0) for i in (1, 3, 4, 5, 6, 7))
        if len(match[1]) == 4:
            year, month, day = first, second, third
        else:
            year = third + (2000 if third < 100 else 0)
            day, month = (first, second) if match[2] == "." or self._is_day_first(row) else (second, first)
        if match[8]:
            hour = hour % 12 + (12 if match[8].upper() == "PM" else 0)
        try:
            return datetime(year, month, day, hour, minute, seconds)
        except ValueError:
            raise unreadable from None

    def _is_day_first(self, row: int) -> bool:
        if self._day_first is None:
            dates = (match for texts in self._columns for text in texts if (match := _DATE.match(text)))
            telling = next((m for m in dates if len(m[1]) < 4 and max(int(m[1]), int(m[3])) > 12), None)
            if telling is None:
                raise BadTimeError(row, "could have the day or the month first; write it as 2025-01-31T14:05")
            self._day_first = int(telling[1]) > 12
        return self._day_first


def unit_of_ratio(seconds: Floats, numbers: Floats) -> str | None:
    """The unit that makes `numbers` agree with the same spans in seconds."""
    usable = (seconds > 0) & (numbers > 0)
    if not usable.any():
        return None
    ratio = float(np.median(seconds[usable] / numbers[usable]))
    return next((unit for unit, size_s in UNITS_S.items() if 0.5 < ratio / size_s < 2), None)


def clock_of(values: Floats, unit: str | None, why: str) -> Clock:
    """How to read moments that are numbers, given their unit if anything else told it."""
    known = values[values > 0]
    if not len(known):
        return Clock(unit or "s", None, why)
    low, high = float(known.min()), float(known.max())
    for name in (unit,) if unit else _CLOCK_UNITS:
        if _EPOCHS_S[0] <= low * UNITS_S[name] and high * UNITS_S[name] < _EPOCHS_S[1]:
            return Clock(name, 0, why or "by their size")
    if _SHEET_DAYS[0] < low and high < _SHEET_DAYS[1] and (unit == "d" or (not unit and (known % 1).any())):
        return Clock("d", _SHEET_1970, why or "like a spreadsheet's dates")
    if unit:
        return Clock(unit, None, why)
    possible = [name for name in _CLOCK_UNITS if (high - low) * UNITS_S[name] <= _LONGEST_HISTORY_S] or ["ns"]
    if len(np.unique(known)) >= _ENOUGH_VALUES:
        # Round numbers are also what people make up, so thousands alone prove nothing.
        for name in ("ns", "us"):
            if name in possible and not (known % round(1 / UNITS_S[name])).any():
                return Clock(name, None, "since all are then whole seconds")
    return Clock(possible[0], None, "a guess: the largest of s, ms, us and ns that spans under three years")
