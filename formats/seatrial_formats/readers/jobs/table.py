"""Jobs from a table with named columns."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.history import SACCT_COMMAND, Floats
from seatrial_formats.readers.header import SEPARATORS, SPACES, Column, Header, find_header, split
from seatrial_formats.readers.jobs import times as job_times
from seatrial_formats.readers.jobs.records import JOB, MAX_DURATION_S, MAX_GPUS, JobFile, States
from seatrial_formats.readers.numbers import DecimalMark, is_no_value, readings
from seatrial_formats.readers.table import Table, parse_table
from seatrial_formats.readers.time_units import UNIT_NAMES, UNIT_WORDS, UNITS_S

# The likeliest first. A unit may follow, as in duration_s or "Duration (min)".
_USUAL = {
    "gpus": "gpus numgpus numgpu gpunum ngpus gpucount numchips totalgpus allocgpus accelerators gpu",
    "duration": "duration elapsed elapsedtime runtime runningtime walltime",
    "submit": "submit submittime submitted submittedtime submittedat submissiontime arrival arrivaltime",
    "start": "start starttime started startedat",
    "end": "end endtime ended endedat finish finishtime finished finishedat",
    "state": "state status finalstatus jobstate jobstatus outcome",
    "id": "jobid",
}
_MOMENTS = ("submit", "start", "end")
_WORD = re.compile(r"[^\W_]+")
_SHORT_CLOCK = re.compile(r"\d+:\d\d")
_HAS_CLOCK = re.compile(r"\d[-/:]\d+[-/:]|\d:\d|\d\.\d+\.\d{4}$|\d ?[dhms]")


@dataclass(frozen=True, slots=True)
class JobColumns:
    """What the user says of a table. None leaves it to the usual names, and to the values."""

    gpus: str | None = None
    duration: str | None = None
    submit: str | None = None
    start: str | None = None
    end: str | None = None
    state: str | None = None
    time_unit: str | None = None  # of submit, start and end: ns, us, ms, s, min, h or d
    duration_unit: str | None = None
    decimal: DecimalMark | None = None


def read_job_table(head: list[str], rest: Iterator[str], file_name: str, given: JobColumns) -> JobFile:
    names = _column_names(head, given, file_name)
    as_text = find_header(head, [Column(name, option=f"--{role}") for role, name in names.items()], file_name)
    names = {
        role: as_text.cells[as_text.positions[Column(n, option=f"--{role}")]] for role, n in names.items()
    }
    columns = [_column(role, name, head, as_text) for role, name in names.items()]
    table = parse_table(head, rest, file_name, columns, given.decimal)
    if table.cut_short:
        raise table.error(
            -1, "the last row has fewer cells than the others: the file is cut off; copy it again"
        )
    remarks = list(table.remarks)
    jobs = np.zeros(len(table.lines), JOB)
    times = _Times(table, names, given, remarks).in_seconds()
    unknown = np.full(len(jobs), np.nan)
    submit_s, start_s, end_s, duration_s = (
        times.seconds.get(role, unknown) for role in (*_MOMENTS, "duration")
    )
    if "start" in names:
        jobs["never_started"] = np.isnan(start_s) & ~(duration_s > 0)
    else:
        start_s = end_s - duration_s
    duration_s = np.where(np.isnan(duration_s), end_s - start_s, duration_s)
    jobs["gpus"] = _within(table, table.numbers[names["gpus"]], MAX_GPUS, "GPU count", "--gpus")
    jobs["duration_s"] = _within(table, duration_s, MAX_DURATION_S, "duration in seconds", "--duration-unit")
    jobs["submit_s"], jobs["start_s"], jobs["eligible_s"] = submit_s, start_s, np.nan
    states = States(file_name)
    jobs["state"] = [states.index(text) for text in table.texts.get(names.get("state", ""), [""])]
    if "id" in names:
        jobs["key"] = [hash(("", name)) if name else 0 for name in table.texts[names["id"]]]
    return JobFile(file_name, jobs, list(states.indices), times.has_calendar, False, remarks)


def _name_and_unit(cell: str) -> tuple[str, str | None]:
    words = _WORD.findall(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", cell)).lower())
    unit = UNIT_WORDS.get(words[-1]) if len(words) > 1 else None
    return "".join(words[:-1] if unit else words), unit


def _column_names(head: Sequence[str], given: JobColumns, file_name: str) -> dict[str, str]:
    """For each role that has a column."""
    asked = {role: name for role in _USUAL if (name := getattr(given, role, None))}
    best: dict[str, str] = {}
    for text, separator in product(head, (*SEPARATORS, SPACES)):
        cells = {_name_and_unit(cell)[0]: cell for cell in reversed(split(text.lstrip("# "), separator))}
        found = {role: name for role, name in asked.items() if _name_and_unit(name)[0] in cells}
        taken = {_name_and_unit(name)[0] for name in asked.values()}
        for role, usual in _USUAL.items():
            if role not in asked and (
                name := next((n for n in usual.split() if n in cells.keys() - taken), "")
            ):
                found[role] = cells[name]
        best = max(best, found, key=len)
    if not best and not asked:
        first = next((text.strip() for text in head if text.strip()), "")
        what = f"no header names a job's GPUs or times (it starts {first[:60]!r})" if first else "it is empty"
        raise InputError(
            f"{file_name}: not a job history: {what}. Name a table's columns with --gpus and --duration, "
            f"or give the output of {SACCT_COMMAND}"
        )
    names = {"gpus": "gpus"} | best | asked
    return names if {"start", "end"} <= names.keys() else {"duration": "duration"} | names


def _column(role: str, name: str, head: Sequence[str], header: Header) -> Column:
    """Times are numbers unless the first rows have dates or clocks, or nothing."""
    if role in ("gpus", "state", "id"):
        return Column(name, numeric=role == "gpus")
    at = header.cells.index(name)
    rows = (split(text, header.separator) for text in head[header.line :])
    cells = [row[at] for row in rows if at < len(row) and not is_no_value(row[at])]
    is_text = not cells or any(_HAS_CLOCK.search(cell) and not readings(cell) for cell in cells)
    return Column(name, numeric=not is_text, required=False)


def _within(table: Table, values: Floats, most: float, what: str, option: str) -> Floats:
    if len(wrong := np.flatnonzero((values < 0) | (values > most))):
        raise table.error(
            int(wrong[0]),
            f"the {what} is {values[wrong[0]]:g}, not from 0 to {most:,}; correct the row, or see {option}",
        )
    return values


class _Times:
    """Dates, clocks, names and options settle units first. Then moments and durations settle each other."""

    def __init__(self, table: Table, names: dict[str, str], given: JobColumns, remarks: list[str]) -> None:
        self.seconds: dict[str, Floats] = {}
        self.has_calendar = True
        self._table, self._names, self._given, self._remarks = table, names, given, remarks
        roles = [role for role in (*_MOMENTS, "duration") if role in names]
        self._numbers = {role: table.numbers[names[role]] for role in roles if names[role] in table.numbers}
        self._texts = {role: table.texts[names[role]] for role in roles if role not in self._numbers}

    def in_seconds(self) -> "_Times":
        self._read_texts()
        unit = self._given.duration_unit or self._unit_named("duration")
        if unit and "duration" in self._numbers:
            self.seconds["duration"] = self._numbers.pop("duration") * UNITS_S[unit]
        durations = self._numbers.pop("duration", None)
        if self._numbers:
            self._read_moments()
        if durations is not None:
            unit = None
            if {"start", "end"} <= self.seconds.keys():
                unit = job_times.unit_of_ratio(self.seconds["end"] - self.seconds["start"], durations)
            if unit != "s":
                why = "as start and end agree" if unit else "for want of a unit"
                self._remark(["duration"], f"{UNIT_NAMES[unit or 's']}, {why}", "--duration-unit")
            self.seconds["duration"] = durations * UNITS_S[unit or "s"]
        return self

    def _unit_named(self, role: str) -> str | None:
        name = self._names.get(role, "")
        return _name_and_unit(name)[1] or UNIT_WORDS.get(self._table.units.get(name, "").lower())

    def _remark(self, roles: list[str], how: str, option: str) -> None:
        names = ", ".join(self._names[role] for role in roles)
        self._remarks.append(f"{names} read as {how}; {option} says otherwise")

    def _read_texts(self) -> None:
        dates = job_times.Dates([texts for role, texts in self._texts.items() if role != "duration"])
        for role, texts in self._texts.items():
            first = next((text for text in texts if not is_no_value(text)), "")
            try:
                if first.replace(".", "", 1).isdigit() and all(":" not in text for text in texts):
                    # Numbers, below first rows that were empty.
                    self._numbers[role] = np.array([next(iter(readings(t).values()), np.nan) for t in texts])
                else:
                    self.seconds[role] = (
                        job_times.spans_s(texts) if role == "duration" else dates.seconds(texts)
                    )
                    if role == "duration" and (short := next(filter(_SHORT_CLOCK.fullmatch, texts), None)):
                        self._remarks.append(
                            f"{short} in {self._names[role]} read as minutes and seconds; "
                            f"for hours and minutes, write {short}:00"
                        )
            except job_times.BadTimeError as error:
                message = f"{texts[error.row][:60]!r} in column {self._names[role]!r} {error}"
                raise self._table.error(error.row, message) from None

    def _read_moments(self) -> None:
        numbers = self._numbers
        named = {role: self._unit_named(role) for role in numbers}
        unit, why = self._given.time_unit, "as given"
        if not unit and (unit := next(filter(None, named.values()), None)):
            why = "by name"
            numbers = {
                role: values * UNITS_S[named[role] or unit] / UNITS_S[unit]
                for role, values in numbers.items()
            }
        if not unit and {"start", "end"} <= numbers.keys() and "duration" in self.seconds:
            unit = job_times.unit_of_ratio(self.seconds["duration"], numbers["end"] - numbers["start"])
            why = "as the durations agree"
        clock = job_times.clock_of(np.concatenate(list(numbers.values())), unit, why if unit else "")
        self.has_calendar = clock.origin is not None
        if not self.has_calendar and any(np.isfinite(self.seconds.get(r, np.nan)).any() for r in _MOMENTS):
            raise InputError(
                f"{self._table.file_name}: column {self._names[next(iter(numbers))]!r} has numbers, but "
                "other times are dates; write them all one way"
            )
        for role, values in numbers.items():
            # Schedulers write 0 or -1 for a moment that has not come.
            is_unset = values <= 0 if self.has_calendar else values == -1
            self.seconds[role] = (
                np.where(is_unset, np.nan, values - (clock.origin or 0)) * UNITS_S[clock.unit]
            )
        origin = {None: "from an unknown moment", 0: "since 1970, in UTC"}.get(clock.origin, "since 1900")
        how = f"{UNIT_NAMES[clock.unit]} {origin}" + (f" ({clock.why})" if clock.why else "")
        self._remark(list(numbers), how, "--time-unit")
