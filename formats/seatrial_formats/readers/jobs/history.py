"""A scheduler's history, from sacct's output or from tables."""

import re
from collections.abc import Sequence
from itertools import chain, dropwhile, islice

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.history import JobHistory
from seatrial_analysis.wording import count
from seatrial_formats.readers.header import MAX_HEADER_LINE
from seatrial_formats.readers.jobs.clocks import local_offsets_s, may_cross_clock_change
from seatrial_formats.readers.jobs.records import JobFile
from seatrial_formats.readers.jobs.sacct import read_sacct
from seatrial_formats.readers.jobs.sacct_json import read_sacct_json
from seatrial_formats.readers.jobs.sacct_rows import find_layout
from seatrial_formats.readers.jobs.table import JobColumns, read_job_table
from seatrial_formats.readers.text import display_name, read_lines

__all__ = ["JobColumns", "read_jobs"]

MAX_HISTORY_BYTES = 32 << 30

Jobs = NDArray[np.void]

_JSON = re.compile(r'\s*(\[\s*)?\{\s*("|$)')
# sacct's own warnings, and what comes with text that was pasted.
_ABOVE_JSON = re.compile(r"sacct: |\$ |#|//|```|\s*$")
_UNFINISHED = ("RUNNING", "SUSPENDED", "PENDING")


def read_jobs(paths: Sequence[str], columns: JobColumns | None = None) -> JobHistory:
    """The files as one history. "-" is standard input."""
    if not paths:
        raise InputError("no job history was named")
    files = [_read_file(str(path), columns or JobColumns()) for path in paths]
    remarks = [f"{file.name}: {remark}" for file in files for remark in file.remarks]
    has_calendar = _has_calendar(files)
    states = list(dict.fromkeys(state for file in files for state in file.states))
    for file in files:
        places = np.array([states.index(state) for state in file.states], np.int16)
        file.jobs["state"] = places[file.jobs["state"]]
    jobs = np.concatenate([file.jobs for file in files])
    jobs["duration_s"][jobs["never_started"]] = 0
    jobs["start_s"][jobs["never_started"]] = np.nan
    # A clock that went back between start and end.
    jobs["duration_s"][jobs["duration_s"] < 0] = np.nan
    unfinished = np.isin(jobs["state"], [states.index(state) for state in _UNFINISHED if state in states])
    jobs = _joined(_without_repeats(jobs, files, unfinished, remarks), remarks)
    keys = jobs["key"][jobs["key"] != 0]
    if again := len(keys) - len(np.unique(keys)):
        remarks.append(
            f"{count(again, 'record')} with an earlier job's ID, as after a requeue, counted as jobs"
        )
    if "RUNNING" in states and (running := int((jobs["state"] == states.index("RUNNING")).sum())):
        remarks.append(f"{count(running, 'job')} still running, counted with the time so far")
    utc_offset_s = _local_time(files, jobs, remarks)
    return JobHistory(
        source=", ".join(file.name for file in files),
        gpus=jobs["gpus"].copy(),
        duration_s=jobs["duration_s"].copy(),
        submit_s=jobs["submit_s"].copy(),
        start_s=jobs["start_s"].copy(),
        outcomes=jobs["state"].copy(),
        outcome_names=tuple(states),
        has_calendar=has_calendar,
        remarks=tuple(remarks),
        never_started=jobs["never_started"].copy(),
        eligible_s=jobs["eligible_s"].copy() if np.isfinite(jobs["eligible_s"]).any() else None,
        utc_offset_s=utc_offset_s,
    )


def _local_time(files: list[JobFile], jobs: Jobs, remarks: list[str]) -> NDArray[np.float64] | None:
    remarks += [
        f"{file.name}: its local times may cross the night when clocks go back, which makes jobs seem to "
        "overlap and overstates the GPUs needed; export it with SLURM_TIME_FORMAT=%s"
        for file in files
        if file.from_slurm
        and not file.in_epochs
        and may_cross_clock_change(file.jobs["start_s"], file.jobs["duration_s"])
    ]
    timed = [file for file in files if np.isfinite(file.jobs["submit_s"]).any()]
    in_epochs = [file.name for file in timed if file.in_epochs]
    if not in_epochs or len(in_epochs) < len(timed):
        remarks += [
            f"{name}: times are seconds since 1970, so hours and weekdays are in UTC" for name in in_epochs
        ]
        return None
    offsets_s, zones = local_offsets_s(jobs["submit_s"])
    remarks.append(f"hours and weekdays are in this machine's time, {zones}; set TZ if the site's differs")
    return offsets_s


def _read_file(path: str, columns: JobColumns) -> JobFile:
    name = display_name(path)
    unended: list[bool] = []
    lines = read_lines(path, limit_bytes=MAX_HISTORY_BYTES, if_unended=lambda: unended.append(True))
    head = list(islice(lines, MAX_HEADER_LINE))
    if _JSON.match("".join(islice(dropwhile(_ABOVE_JSON.match, head), 5))):
        return read_sacct_json(chain(head, lines), name)
    layout = find_layout(head)
    # Another column of GPUs makes it a table, whatever else it has.
    if layout and not (columns.gpus and not columns.gpus.lower().endswith(("tres", "gres"))):
        return read_sacct(chain(head[layout.line :], lines), layout, name, lambda: bool(unended))
    return read_job_table(head, lines, name, columns)


def _has_calendar(files: list[JobFile]) -> bool:
    timed = {
        file.has_calendar: file.name
        for file in files
        if np.isfinite(file.jobs["submit_s"]).any() or np.isfinite(file.jobs["start_s"]).any()
    }
    if len(timed) > 1:
        raise InputError(
            f"{timed[True]} has dates, but the times of {timed[False]} count from an unknown moment; "
            "read them apart"
        )
    return True in timed


def _as_before(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each value but the first."""
    return np.asarray((values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1])))


def _without_repeats(
    jobs: Jobs, files: list[JobFile], unfinished: NDArray[np.bool_], remarks: list[str]
) -> Jobs:
    """Exports overlap, and one may have caught a job waiting or running. The furthest record stays."""
    origins = np.repeat(np.arange(len(files)), [len(file.jobs) for file in files])
    from_slurm = np.array([file.from_slurm for file in files])[origins]
    keys = (jobs[name] for name in ("start_s", "submit_s", "component", "key"))
    order = np.lexsort((unfinished, -jobs["duration_s"], *keys))
    jobs, origins, from_slurm = jobs[order], origins[order], from_slurm[order]
    later = jobs[1:]
    is_same_run = (
        (later["key"] == jobs["key"][:-1])
        & (later["key"] != 0)
        & (later["component"] == jobs["component"][:-1])
        & _as_before(jobs["submit_s"])
        & (_as_before(jobs["start_s"]) | later["never_started"])
    )
    # Within one file, only Slurm's ID and time prove it: another table may have a row for each task.
    is_proven = (
        (origins[1:] != origins[:-1])
        | (from_slurm[1:] & (np.isfinite(later["submit_s"]) | np.isfinite(later["start_s"])))
        | (_as_before(jobs["duration_s"]) & _as_before(jobs["gpus"]))
    )
    is_repeat = np.zeros(len(jobs), bool)
    is_repeat[1:] = is_same_run & is_proven
    if repeats := int(is_repeat.sum()):
        remarks.append(f"{count(repeats, 'repeated record')} left out")
    return jobs[np.flatnonzero(~is_repeat)[np.argsort(order[~is_repeat])]]


def _joined(jobs: Jobs, remarks: list[str]) -> Jobs:
    """The components of a heterogeneous job start together, so it is one job with all their GPUs."""
    leaders: dict[int, int] = {}
    keep = np.ones(len(jobs), bool)
    for row in np.flatnonzero(jobs["component"]).tolist():
        part = jobs[row]
        # The components of one run follow each other, though their times may differ by a second.
        run = int(part["key"])
        leader = leaders.get(run)
        if leader is None or part["component"] <= jobs["component"][leader]:
            leaders[run] = row
            continue
        keep[row] = False
        jobs["component"][leader] = part["component"]
        jobs["gpus"][leader] += part["gpus"]
        jobs["duration_s"][leader] = max(jobs["duration_s"][leader], part["duration_s"])
    if keep.all():
        return jobs
    remarks.append(f"{count(int((~keep).sum()), 'component')} joined to their heterogeneous jobs")
    return jobs[keep]
