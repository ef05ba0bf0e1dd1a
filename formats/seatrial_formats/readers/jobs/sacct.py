"""Jobs from sacct's text output."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from operator import itemgetter

from seatrial_analysis.errors import InputError
from seatrial_analysis.wording import count
from seatrial_formats.readers.jobs.records import Gatherer, JobFile
from seatrial_formats.readers.jobs.sacct_rows import PARSERS, Layout, rows
from seatrial_formats.readers.jobs.slurm_fields import (
    STATES,
    elapsed_s,
    gres_gpus,
    job_id,
    moment_s,
    tres_gpus,
)

_MOMENTS = ("submit", "eligible", "start", "end")
# Steps leave these empty.
_JOBS_ONLY = ("partition", "user", "reqtres", "timelimit", "qos")
_UNSTARTED = ("PENDING", "CANCELLED", "DEADLINE", "REVOKED")
_TRES_WHOLE = re.compile(r"gres/gpu=[^,]+,|node=")
# What shows that a cell has all that is read from it.
_WHOLE = {
    **dict.fromkeys(("alloctres", "reqtres"), _TRES_WHOLE),
    **dict.fromkeys(_MOMENTS, re.compile(r":\d\d:\d\d|\d{10}|Unknown|None")),
    **dict.fromkeys(("elapsed", "elapsedraw"), re.compile(r":\d\d:\d\d")),
    "allocgres": re.compile(r"gpu[^,]*,"),
}
_REMARKS = {
    "step": "{} left out: a step is part of its job",
    "cut job": "{} had the list of resources cut off (+) before the GPUs; use -P, or AllocTRES%200",
    "waiting array": "{} counted as one job each, since Slurm keeps tasks that never started in one record",
}


def read_sacct(
    lines: Iterable[str], layout: Layout, file_name: str, is_unended: Callable[[], bool]
) -> JobFile:
    """`lines` begin below the header. Once they are read, `is_unended` says if the last had no line end."""
    reader = _Reader(layout, file_name)
    line, cells = layout.line, list[str]()
    for line, cells in rows(lines, layout, file_name):
        cells.append("")  # stands for every absent field
        try:
            reader.add(cells)
        except ValueError as error:
            raise _bad_value(cells, layout, f"{file_name}, line {line}") from error
    # A file that is cut in its last cell still has every cell.
    if cells and layout.fields[-1] == "state" and _is_cut_state(cells[-2]):
        raise InputError(f"{file_name}, line {line}: the file is cut off in the last state; export it again")
    file = reader.finish()
    if cells and not len(file.jobs):
        file.remarks.append("every row is a step; if a spreadsheet added .0 to the job IDs, export it again")
    # sacct ends every line, but an editor or a shell may drop the last end, so this is no error.
    if cells and is_unended() and (whole := _WHOLE.get(layout.fields[-1])) and not whole.search(cells[-2]):
        file.remarks.append(
            f"line {line} has no line end, so the file may be cut off in {layout.names[-1]}, at "
            f"{cells[-2][-60:]!r}; if so, that value is wrong and later jobs are missing: export it again"
        )
    return file


def _is_cut_state(text: str) -> bool:
    return text not in STATES and any(state.startswith(text) for state in STATES)


def _bad_value(cells: list[str], layout: Layout, where: str) -> InputError:
    for name, cell in zip(layout.names, cells, strict=False):
        try:
            PARSERS.get(name.lower(), str)(cell)
        except ValueError:
            fix = ", with SLURM_TIME_FORMAT=%s" if name.lower() in _MOMENTS else ""
            return InputError(
                f"{where}: {cell[:60]!r} is not a value of {name}: the file is cut off there, or not as "
                f"sacct prints it; export it again with -P{fix}"
            )
    return InputError(f"{where}: the JobID is cut off (+), so a step looks like a job; use -P, or JobID%30")


class _Reader:
    def __init__(self, layout: Layout, file_name: str) -> None:
        fields = layout.fields

        def place(*names: str) -> int:
            return next((fields.index(name) for name in names if name in fields), -1)

        self._file_name, self._fields = file_name, frozenset(fields)
        self._id, self._jobs_only = place("jobid", "jobidraw"), place(*_JOBS_ONLY)
        self._name = place("jobname")
        self._values = itemgetter(
            *map(place, ("cluster", "alloctres", "reqtres", "allocgres", "state", *_MOMENTS)),
            place("elapsedraw", "elapsed"),
        )
        self._gatherer = Gatherer(file_name)
        self._counts: Counter[str] = Counter()
        self._last_id = ""
        self._has_epochs = False

    def add(self, cells: list[str]) -> None:
        name = cells[self._id]
        if "." in name or ((not name or name[-1] == "+") and self._is_step(name, cells)):
            self._counts["step"] += 1
            return
        component = 0
        self._last_id = name
        if self._id >= 0 and not name.isdigit():
            whole, _, offset = job_id(name).partition("+")
            self._counts["waiting array"] += "[" in name
            name, component = ("", 0) if name[-1] == "+" else (whole, int(offset or -1) + 1)
        cluster, allocated, requested, gres, state, submit, eligible, start, end, elapsed = self._values(
            cells
        )
        start_s, duration_s = moment_s(start), elapsed_s(elapsed)
        if math.isnan(duration_s):
            duration_s = moment_s(end) - start_s
        # Older releases give a job that was cancelled in the queue a start, at its end.
        never_started = not duration_s > 0 and (
            (math.isnan(start_s) and "start" in self._fields)
            or (not allocated and state.startswith(_UNSTARTED) and (duration_s == 0 or state == "PENDING"))
        )
        self._has_epochs |= (submit or start).isdigit()
        self._gatherer.add(
            (cluster, name) if name else None,
            component,
            self._gpus(allocated, requested, gres),
            (duration_s, moment_s(submit), moment_s(eligible), start_s),
            state,
            never_started=never_started,
        )

    def finish(self) -> JobFile:
        remarks = [_REMARKS[what].format(count(n, what)) for what, n in self._counts.items() if n]
        if self._id < 0 and self._jobs_only < 0:
            remarks.append("with no JobID, numbered steps count as jobs unless sacct ran with -X")
        return self._gatherer.finish(remarks, in_epochs=self._has_epochs)

    def _is_step(self, name: str, cells: list[str]) -> bool:
        """For a row whose ID is absent, or cut off before any dot."""
        if self._jobs_only >= 0:
            return not cells[self._jobs_only]
        if cells[self._name] in ("batch", "extern") or (name and name[:-1] == self._last_id):
            return True
        if name and "[" not in name:
            raise ValueError(name)
        return False

    def _gpus(self, allocated: str, requested: str, gres: str) -> float:
        gpus = tres_gpus(allocated)
        if math.isnan(gpus):
            gpus = tres_gpus(requested)
        # Where GPUs are not among the tracked resources, only AllocGRES has them.
        if not gpus > 0 and (gres or (not allocated and not requested and "allocgres" in self._fields)):
            gpus = gres_gpus(gres)
        if math.isnan(gpus) and "+" in allocated + requested + gres:
            self._counts["cut job"] += 1
        return gpus
