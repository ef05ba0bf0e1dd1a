"""What a cluster's jobs are like: their sizes, durations, arrivals, waits and outcomes."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State
from seatrial_analysis.profile.history import SACCT_COMMAND, Floats, JobHistory
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.report import (
    JOBS,
    SHARE,
    Basis,
    Better,
    Cell,
    Chart,
    Column,
    Figure,
    Section,
    Table,
)
from seatrial_analysis.wording import count, duration, figure

Mask = NDArray[np.bool_]
Groups = NDArray[np.int64]

_KEY, _TITLE = "jobs", "Job mix"
_HOUR_S, _DAY_S = 3600, 86_400
_DURATION_EDGES_S = (60, 600, _HOUR_S, 6 * _HOUR_S, _DAY_S, 7 * _DAY_S)
_DURATIONS = (
    "under 1 min",
    "1 to 10 min",
    "10 to 60 min",
    "1 to 6 h",
    "6 to 24 h",
    "1 to 7 days",
    "7 days or more",
)
_SIZES = ("1", "2", *(f"{2 ** (power - 1) + 1:,} to {2**power:,}" for power in range(2, 31)))
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday
_MOST_DAYS, _MOST_OUTCOMES, _FEW_JOBS = 24, 20, 10
_HEAD_SHARE = 0.9
_FAILURES = ("FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL")
_SHARES = (
    Column("jobs", "Jobs"),
    Column("job_share", "Of jobs", SHARE, charted=True),
    Column("gpu_hours", "GPU-hours"),
    Column("gpu_hour_share", "Of GPU-hours", SHARE, charted=True),
)


def job_mix(inputs: Inputs) -> Section:
    history = inputs.history
    if history is None:
        return Section(_KEY, _TITLE, to_collect=(f"The scheduler's history, from {SACCT_COMMAND}",))
    if not len(history.gpus):
        none = (
            Figure("jobs", "Jobs", 0, "", Basis.MEASURED, JOBS),
            Figure("gpu_hours", "GPU-hours", 0, "", Basis.MEASURED, JOBS),
        )
        return Section(
            _KEY, _TITLE, ("The history has no jobs.",), none, to_collect=(f"Jobs, from {SACCT_COMMAND}",)
        )
    hours = _gpu_hours(history)
    # Where no job is known to have GPUs, durations and waits still say something of them all.
    on_gpus = history.started & (history.gpus > 0)
    ran = on_gpus if on_gpus.any() else history.started
    waits_s = np.where(ran, np.maximum(history.start_s - history.queued_s, 0), np.nan)
    tables = (
        *_distributions(history, hours, on_gpus, ran),
        *_arrivals(history, hours),
        *_queueing(history, waits_s, on_gpus),
        *_outcomes(history, hours),
    )
    figures = tuple(_figures(history, hours, on_gpus, ran, waits_s))
    summary = tuple(_summary(history, hours, on_gpus, {f.key: f.value for f in figures}))
    return Section(_KEY, _TITLE, summary, figures, tables, tuple(_to_collect(history)))


def history_findings(history: JobHistory) -> list[Finding]:
    """One, if the GPU-hours are not all known."""
    unknown = int(np.isnan(_gpu_hours(history)).sum())
    if unknown:
        reason = f"no GPU count or no duration for {unknown:,} of {count(len(history.gpus), 'job')}"
    elif not len(history.gpus):
        reason = "the history has no jobs; unless told otherwise, sacct lists only your own, and today's"
    elif not (history.gpus > 0).any():
        reason = "no job has a GPU; Slurm records them only if AccountingStorageTRES has gres/gpu"
    else:
        return []
    evidence = (f"expected jobs with their GPUs and durations, as from {SACCT_COMMAND}",)
    return [Finding(FLEET, State.UNTESTED, Kind.NO_DATA, reason, Action.RETEST, evidence=evidence)]


def _gpu_hours(history: JobHistory) -> Floats:
    is_none = ~history.started | (history.gpus == 0) | (history.duration_s == 0)
    return np.where(is_none, 0, history.gpus * history.duration_s / _HOUR_S)


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    totals = np.nan_to_num(weights[order]).cumsum()
    return float(values[order][np.searchsorted(totals, totals[-1] / 2)])


def _p95(values: Floats) -> float:
    return float(np.percentile(values, 95, method="inverted_cdf"))


def _figures(
    history: JobHistory, hours: Floats, on_gpus: Mask, ran: Mask, waits_s: Floats
) -> Iterator[Figure]:
    def measured(key: str, label: str, value: float, unit: str = "", better: Better | None = None) -> Figure:
        return Figure(key, label, value, unit, Basis.MEASURED, JOBS, better=better)

    yield measured("jobs", "Jobs", len(hours))
    for key, label, chosen in (
        ("cpu_only_jobs", "Of which ran with no GPU", history.started & (history.gpus == 0)),
        ("never_started_jobs", "Of which never started", ~history.started),
    ):
        if chosen.any():
            yield measured(key, label, int(chosen.sum()))
    total = float(np.nansum(hours))
    if total or not np.isnan(hours).any():
        yield measured("gpu_hours", "GPU-hours", total)
    if len(durations_s := history.duration_s[ran & np.isfinite(history.duration_s)]):
        yield measured("median_duration_s", "Median duration", float(np.median(durations_s)), "s")
        yield measured("p95_duration_s", "p95 duration", _p95(durations_s), "s")
    if on_gpus.any():
        yield measured("median_gpus", "Median size", float(np.median(history.gpus[on_gpus])), "GPUs")
        yield measured("largest_gpus", "Largest job", float(history.gpus[on_gpus].max()), "GPUs")
    if total:
        median_s = _weighted_median(history.duration_s[on_gpus], hours[on_gpus])
        yield measured("weighted_median_duration_s", "Median duration, by GPU-hours", median_s, "s")
        median = _weighted_median(history.gpus[on_gpus], hours[on_gpus])
        yield measured("weighted_median_gpus", "Median size, by GPU-hours", median, "GPUs")
        failures = [index for index, name in enumerate(history.outcome_names) if name in _FAILURES]
        if failures or "COMPLETED" in history.outcome_names:
            share = float(np.nansum(hours[np.isin(history.outcomes, failures)])) / total
            yield measured(
                "failed_gpu_hour_share", "GPU-hours in jobs that failed", share, SHARE, Better.LOWER
            )
    if len(known_s := waits_s[np.isfinite(waits_s)]):
        yield measured("median_wait_s", "Median wait", float(np.median(known_s)), "s", Better.LOWER)
        yield measured("p95_wait_s", "p95 wait", _p95(known_s), "s", Better.LOWER)


def _summary(history: JobHistory, hours: Floats, on_gpus: Mask, values: dict[str, float]) -> Iterator[str]:
    jobs = count(len(hours), "job")
    if "gpu_hours" not in values:
        yield f"{jobs}, whose GPU-hours are unknown."
        return
    total = values["gpu_hours"]
    yield f"{jobs} used {'at least ' if np.isnan(hours).any() else ''}{total:,.1f} GPU-hours."
    if not total:
        return
    yield (
        f"The median GPU job runs for {duration(values['median_duration_s'])}, and the median size is "
        f"{figure(values['median_gpus'])}; half of the GPU-hours go to jobs of "
        f"{duration(values['weighted_median_duration_s'])} or more, and half to sizes of "
        f"{figure(values['weighted_median_gpus'])} or more."
    )
    heaviest = np.sort(hours[on_gpus & np.isfinite(hours)])[::-1].cumsum()
    head = int(np.searchsorted(heaviest, _HEAD_SHARE * total)) + 1
    if len(heaviest) >= _FEW_JOBS and head < len(heaviest) / 2:
        tail = len(heaviest) - head
        yield (
            f"The long tail: {tail:,} small or short jobs, {tail / len(heaviest):.0%} of those on GPUs, use "
            f"{1 - heaviest[head - 1] / total:.0%} of the GPU-hours. The rest goes to {count(head, 'job')}."
        )


def _to_collect(history: JobHistory) -> Iterator[str]:
    if np.isnan(_gpu_hours(history)).any():
        yield f"For all the GPU-hours: each job's GPUs and duration, as from {SACCT_COMMAND}"
    if np.isnan(history.submit_s).all():
        yield "For arrivals and queueing: each job's submit time (sacct's Submit)."
    elif not history.has_calendar:
        yield "For arrivals by hour and weekday: submit times as dates, or as seconds since 1970."
    if np.isnan(history.start_s).all():
        yield "For queueing: each job's start time (sacct's Start)."
    if set(history.outcome_names) <= {"UNKNOWN"}:
        yield "For outcomes: each job's state (sacct's State)."


def _share_rows(names: Sequence[str], groups: Groups, hours: Floats) -> list[tuple[Cell, ...]]:
    jobs = np.bincount(groups, minlength=len(names)).tolist()
    known = np.bincount(groups[np.isfinite(hours)], minlength=len(names))
    sums = np.bincount(groups, np.nan_to_num(hours), len(names))
    used = [None if n and not k else float(s) for n, k, s in zip(jobs, known, sums, strict=True)]
    total = float(sums.sum())
    return [
        (name, n, n / len(groups), own, own / total if total and own is not None else None)
        for name, n, own in zip(names, jobs, used, strict=True)
    ]


def _shares(
    key: str, title: str, first: Column, rows: Sequence[tuple[Cell, ...]], *assumptions: str
) -> Table:
    return Table(key, title, (first, *_SHARES), tuple(rows), Basis.MEASURED, assumptions, Chart.BARS)


def _size_groups(gpus: Floats) -> Groups:
    return np.ceil(np.log2(np.maximum(gpus, 1))).astype(np.int64)


def _distributions(history: JobHistory, hours: Floats, on_gpus: Mask, ran: Mask) -> Iterator[Table]:
    if on_gpus.any():
        rows = _share_rows(_SIZES, _size_groups(history.gpus[on_gpus]), hours[on_gpus])
        yield _shares("sizes", "GPU jobs by size", Column("gpus", "GPUs"), [row for row in rows if row[1]])
    if (timed := ran & np.isfinite(history.duration_s)).any():
        groups = np.searchsorted(_DURATION_EDGES_S, history.duration_s[timed], side="right")
        title = f"{'GPU jobs' if on_gpus.any() else 'Jobs'} by duration"
        yield _shares(
            "durations", title, Column("duration", "Duration"), _share_rows(_DURATIONS, groups, hours[timed])
        )


def _arrivals(history: JobHistory, hours: Floats) -> Iterator[Table]:
    known = np.isfinite(history.submit_s)
    if not known.any():
        return
    submit_s, hours = history.submit_s[known], hours[known]
    if not history.has_calendar:
        # Neither the hour nor the weekday can be known, but the ups and downs can.
        days = (submit_s - submit_s.min()) // _DAY_S
        step = int(days.max()) // _MOST_DAYS + 1
        groups = (days // step).astype(np.int64)
        names = [f"{group * step + 1:,}" for group in range(groups.max() + 1)]
        title = f"Arrivals by {'day' if step == 1 else count(step, 'day')}, from the first"
        yield _shares("arrivals_by_day", title, Column("day", "Day"), _share_rows(names, groups, hours))
        return
    if history.utc_offset_s is not None:
        submit_s = submit_s + history.utc_offset_s[known]
    names = [f"{hour:02}:00" for hour in range(24)]
    rows = _share_rows(names, (submit_s // _HOUR_S % 24).astype(np.int64), hours)
    yield _shares("arrivals_by_hour", "Arrivals by hour", Column("hour", "Hour"), rows)
    rows = _share_rows(_WEEKDAYS, ((submit_s // _DAY_S + _FIRST_WEEKDAY) % 7).astype(np.int64), hours)
    caveats = ["The history spans under a week."] if np.ptp(submit_s) < 6 * _DAY_S else []
    yield _shares("arrivals_by_weekday", "Arrivals by weekday", Column("weekday", "Weekday"), rows, *caveats)


def _queueing(history: JobHistory, waits_s: Floats, on_gpus: Mask) -> Iterator[Table]:
    known = on_gpus & np.isfinite(waits_s)
    if not known.any():
        return
    groups, waits_s = _size_groups(history.gpus[known]), waits_s[known]
    by_size = [(_SIZES[group], waits_s[groups == group]) for group in np.unique(groups)]
    since = (
        "submission, holds and dependencies included" if history.eligible_s is None else "becoming eligible"
    )
    yield Table(
        "queueing",
        "Queueing by size",
        (
            Column("gpus", "GPUs"),
            Column("jobs", "Jobs"),
            Column("median_wait_s", "Median wait", "s", charted=True),
            Column("p95_wait_s", "p95 wait", "s", charted=True),
            Column("longest_wait_s", "Longest", "s"),
        ),
        tuple((name, len(own), float(np.median(own)), _p95(own), float(own.max())) for name, own in by_size),
        Basis.MEASURED,
        (f"Of jobs that started, since {since}.",),
        Chart.BARS,
    )


def _outcomes(history: JobHistory, hours: Floats) -> Iterator[Table]:
    if set(history.outcome_names) <= {"UNKNOWN"}:
        return
    jobs = np.bincount(history.outcomes, minlength=len(history.outcome_names))
    common = [int(index) for index in np.argsort(-jobs, kind="stable")[:_MOST_OUTCOMES]]
    places = np.full(len(jobs), len(common))
    places[common] = range(len(common))
    names = [*(history.outcome_names[index] for index in common), "others"]
    rows = [row for row in _share_rows(names, places[history.outcomes], hours) if row[1]]
    yield _shares("outcomes", "Outcomes", Column("outcome", "Outcome"), rows)
