"""The GPUs that a target wait takes, by replaying the job history on clusters of several sizes."""

import math
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.conclusions.queue_replay import BACKFILL_DEPTH, replay
from seatrial_analysis.profile.draft import Draft
from seatrial_analysis.profile.history import Floats, JobHistory
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions
from seatrial_analysis.profile.report import JOBS, SHARE, Basis, Better, Chart, Column, Section
from seatrial_analysis.wording import count, duration, figure

# Every replay is of the whole history, so a long history gets fewer.
_REPLAYED_JOBS, _FEWEST_REPLAYS, _MOST_REPLAYS = 5_000_000, 6, 60
_LADDER = (0.5, 0.75, 0.9, 1.1, 1.25, 1.5)  # sizes to show, as shares of the answer
_SHORTEST_S = 1e-3
_PARTS = 1000  # of a GPU, where jobs share one
_CLOSE_S, _CLOSE_RATIO = 300, 2
_POLICY = (
    f"First come, first served, with backfill from the next {BACKFILL_DEPTH} jobs, never delaying the first.",
    "One pool of like GPUs, with no partitions, quotas, priorities, node boundaries or downtime.",
    "Run times are known in advance, and jobs arrive as they did, whatever the wait.",
)


@dataclass(frozen=True, slots=True)
class _Outcome:
    median_s: float
    wait_s: float  # at the percentile asked for
    mean_s: float
    utilisation: float


class _Replays:
    """The jobs that can be replayed, and what came of each size so far."""

    def __init__(self, history: JobHistory, percentile: float) -> None:
        queued_s = history.queued_s
        ran = history.started & ~history.pending & (history.gpus != 0)
        rows = np.flatnonzero(ran & np.isfinite(history.gpus + history.duration_s + queued_s))
        rows = rows[np.argsort(queued_s[rows], kind="stable")]
        self.jobs, self.left_out = len(rows), int(ran.sum()) - len(rows)
        self.outcomes: dict[int, _Outcome] = {}
        self._percentile, self.label = percentile, f"p{percentile:g} wait"
        if not self.jobs:
            return
        self._parts = _PARTS if (history.gpus[rows] % 1).any() else 1
        self._sizes = np.maximum(np.rint(history.gpus[rows] * self._parts), 1).astype(np.int64)
        ends_s = np.fmax(history.start_s[rows], queued_s[rows]) + history.duration_s[rows]
        opening_s = _opening_s(queued_s[rows], float(ends_s.min()))
        self._arrivals_s = queued_s[rows] - opening_s
        self._durations_s = np.maximum(history.duration_s[rows], _SHORTEST_S)
        self._real_starts_s = history.start_s[rows] - opening_s
        self._lists = (self._arrivals_s.tolist(), self._durations_s.tolist(), self._sizes.tolist())
        self.largest = math.ceil(self._sizes.max() / self._parts)
        self.no_wait = self._peak(self._arrivals_s)
        self.mean_busy = self._mean_busy(self._arrivals_s)
        self.outcomes[self.no_wait] = self._outcome(self._arrivals_s, self.no_wait)
        self.left = min(max(_REPLAYED_JOBS // self.jobs, _FEWEST_REPLAYS), _MOST_REPLAYS)

    def at(self, gpus: int) -> _Outcome:
        if gpus not in self.outcomes:
            starts_s = self._arrivals_s
            if gpus < self.no_wait:
                starts_s = np.array(replay(*self._lists, gpus * self._parts))
                self.left -= 1
            self.outcomes[gpus] = self._outcome(starts_s, gpus)
        return self.outcomes[gpus]

    def peak_seen(self) -> int | None:
        """None unless most jobs have a start."""
        return self._peak(self._real_starts_s) if np.isfinite(self._real_starts_s).mean() > 0.5 else None

    def real(self, gpus: int) -> _Outcome:
        return self._outcome(self._real_starts_s, gpus)

    def _outcome(self, starts_s: Floats, gpus: int) -> _Outcome:
        waits_s = np.maximum(starts_s - self._arrivals_s, 0)[np.isfinite(starts_s)]
        wait_s = float(np.percentile(waits_s, self._percentile, method="inverted_cdf"))
        return _Outcome(
            float(np.median(waits_s)), wait_s, float(waits_s.mean()), self._mean_busy(starts_s) / gpus
        )

    def _mean_busy(self, starts_s: Floats) -> float:
        """From the opening until the last job starts: after that the cluster only drains."""
        ends_s = starts_s + self._durations_s
        span_s = max(float(np.nanmax(starts_s)), 0) or float(np.nanmax(np.abs(ends_s))) or 1
        busy_s = np.clip(ends_s, 0, span_s) - np.clip(starts_s, 0, span_s)
        return float(np.nansum(busy_s * self._sizes)) / self._parts / span_s

    def _peak(self, starts_s: Floats) -> int:
        known = np.isfinite(starts_s)
        moments_s = np.concatenate([(starts_s + self._durations_s)[known], starts_s[known]])
        changes = np.concatenate([-self._sizes[known], self._sizes[known]])
        # Ends come first, so a job may start on the GPUs that another leaves.
        most = int(changes[np.argsort(moments_s, kind="stable")].cumsum().max())
        return max(math.ceil(most / self._parts), self.largest)


def _opening_s(arrivals_s: Floats, first_end_s: float) -> float:
    """Where the history begins. sacct adds older jobs that were alive then, but none that had ended."""
    early = int(np.searchsorted(arrivals_s, first_end_s))
    return float(arrivals_s[early - 1 if 0 < early <= len(arrivals_s) / 2 else 0])


def _backlog(history: JobHistory) -> str:
    gpus = history.gpus[history.pending]
    if not len(gpus):
        return ""
    return (
        f"the replay leaves out {count(len(gpus), 'pending job')} with no run time yet, asking for "
        f"{count(math.ceil(gpus.sum()), 'GPU')} in all and up to {math.ceil(gpus.max()):,} each"
    )


def queue_sizing(inputs: Inputs) -> Section:
    asked, history, draft = inputs.questions, inputs.history, Draft("sizing", "Sizing")
    percentile, target_s = asked.wait_percentile, asked.target_wait_s
    if history is None or not (replays := _Replays(history, percentile)).jobs:
        draft.to_collect.append(
            "To size for a queue wait: a job history with each job's GPUs, duration and submit time."
        )
        return draft.section()
    if asked.cluster_gpus is not None and asked.cluster_gpus < replays.largest:
        raise InputError(
            f"--cluster-gpus is {asked.cluster_gpus:,}, but a job in the history ran on {replays.largest:,}"
        )
    why, bound, label = list(_POLICY), "", replays.label
    if replays.left_out:
        why.append(f"{count(replays.left_out, 'job')} with no GPU count, duration or submit time left out.")
    if backlog := _backlog(history):
        why.append(f"Sizes and waits are lower bounds: {backlog}.")
        bound = f" That is a lower bound: {backlog}."
    if target_s is None:
        draft.to_collect.append("To size for a queue wait: give --target-wait, such as 30m.")
        sizes = np.geomspace(max(replays.largest, replays.mean_busy), replays.no_wait, len(_LADDER))
        _fill(replays, sizes.tolist())
    else:
        missed, needed = _search(replays, target_s)
        _fill(replays, [needed * share for share in _LADDER])
        missed, needed = _search(replays, target_s)
        outcome = replays.at(needed)
        draft.summary.append(
            f"{count(needed, 'GPU')} would start {percentile:g}% of jobs within {duration(target_s)}, "
            f"at {outcome.utilisation:.0%} utilisation.{bound} " + _why_no_fewer(replays, missed, needed)
        )
        name = f"GPUs for a {label} of {duration(target_s)}"
        draft.modelled("queue_gpus", name, needed, "GPUs", JOBS, *why)
        draft.modelled("queue_wait_s", f"{label} on those", outcome.wait_s, "s", JOBS, *why)
        draft.modelled("queue_utilisation", "Utilisation of those", outcome.utilisation, SHARE, JOBS, *why)
    draft.summary.append(
        f"No job {'that ran ' if bound else ''}would wait on {count(replays.no_wait, 'GPU')}; "
        f"{figure(replays.mean_busy)} would be busy on average.{'' if draft.summary else bound}"
    )
    draft.modelled("queue_no_wait_gpus", "GPUs on which no job waits", replays.no_wait, "GPUs", JOBS, *why)
    cluster = _on_own_cluster(draft, replays, asked, why)
    rows = [(gpus, *_cells(outcome)) for gpus, outcome in _shown(replays, target_s, cluster)]
    columns, title = (Column("gpus", "GPUs"), *_columns(label)), "Wait and utilisation by cluster size"
    draft.table("queue_sizes", title, columns, rows, Basis.MODELLED, *why, chart=Chart.LINE)
    draft.tables.reverse()  # the check comes second, though its replay has to be among these
    return draft.section()


def _on_own_cluster(draft: Draft, replays: _Replays, asked: Questions, why: list[str]) -> int | None:
    """Holds the replay against the real waits. Returns the GPUs that the history ran on, if known."""
    peak, label = replays.peak_seen(), replays.label
    if not peak:
        draft.to_collect.append("To check the replay against real waits: each job's start time.")
    if not (gpus := asked.cluster_gpus or peak):
        return None
    replayed, name = replays.at(gpus), f"Replayed {label} on {count(gpus, 'GPU')}"
    draft.modelled("queue_cluster_wait_s", name, replayed.wait_s, "s", JOBS, *why, better=Better.LOWER)
    if not peak:
        return gpus
    real = replays.real(gpus)
    draft.summary.append(_check(replayed, real, gpus, label))
    if asked.target_wait_s is not None and not _fits(replayed, real):  # in the line that verdicts quote
        how, size = ("longer", "low") if real.wait_s > replayed.wait_s else ("shorter", "high")
        draft.summary[0] += f" That size is likely too {size}: real waits were {how} than the replay's."
    if peak > gpus:
        draft.summary.append(
            f"The history has {peak:,} GPUs busy at once, which is more than --cluster-gpus."
        )
    draft.table(
        "queue_check",
        f"The replay beside the real waits, on {count(gpus, 'GPU')}",
        (Column("basis", "Waits"), *_columns(label)),
        (("measured", *_cells(real)), ("replayed", *_cells(replayed))),
        Basis.MODELLED,
        "The cluster had the GPUs of --cluster-gpus throughout."
        if asked.cluster_gpus
        else "The cluster is taken to be the most GPUs seen busy at once; --cluster-gpus says otherwise.",
    )
    return gpus


def _search(replays: _Replays, target_s: float) -> tuple[int, int]:
    """The fewest GPUs known to meet the target, after the most below that which do not. Bisects by ratio."""
    while True:
        needed = min(gpus for gpus, outcome in replays.outcomes.items() if outcome.wait_s <= target_s)
        missed = max([replays.largest - 1, *(gpus for gpus in replays.outcomes if gpus < needed)])
        if needed - missed == 1 or replays.left <= 0:
            return missed, needed
        # The answer is rarely under the mean load, so that is the first cut.
        is_first = missed < round(replays.mean_busy) < needed
        middle = replays.mean_busy if is_first else math.sqrt(max(missed, 1) * needed)
        replays.at(min(max(round(middle), missed + 1), needed - 1))


def _fill(replays: _Replays, sizes: list[float]) -> None:
    for size in sizes:
        if replays.left > 0:
            replays.at(min(max(round(size), replays.largest), replays.no_wait))


def _shown(replays: _Replays, target_s: float | None, cluster: int | None) -> list[tuple[int, _Outcome]]:
    """Without the search's steps that crowd round the answer."""
    kept = {replays.no_wait, *filter(None, [cluster])}
    if target_s is not None:
        missed, needed = _search(replays, target_s)
        kept |= {missed, needed} & replays.outcomes.keys()
    for gpus in sorted(replays.outcomes):
        if all(abs(gpus / other - 1) > 0.05 for other in kept):
            kept.add(gpus)
    return [(gpus, replays.outcomes[gpus]) for gpus in sorted(kept)]


def _why_no_fewer(replays: _Replays, missed: int, needed: int) -> str:
    if needed == replays.largest:
        return "The largest job needs as many."
    if missed not in replays.outcomes:
        return "Fewer may do too: the history is too long to try more sizes."
    between = "; the history is too long to try the sizes between" if needed - missed > 1 else ""
    return f"On {missed:,} that wait is {duration(replays.outcomes[missed].wait_s)}{between}."


def _fits(replayed: _Outcome, real: _Outcome) -> bool:
    shorter_s, longer_s = sorted((replayed.wait_s, real.wait_s))
    return longer_s <= max(shorter_s * _CLOSE_RATIO, shorter_s + _CLOSE_S)


def _check(replayed: _Outcome, real: _Outcome, gpus: int, label: str) -> str:
    if _fits(replayed, real):
        reading = "the model fits"
    elif real.wait_s > replayed.wait_s:
        reading = "something that the model lacks, such as quotas, held jobs back, so its sizes are low"
    else:
        reading = (
            "the real scheduler did better, as with priorities or preemption, so the model's sizes are high"
        )
    return (
        f"On {count(gpus, 'GPU')} the replay's {label} is {duration(replayed.wait_s)}, "
        f"and the real one was {duration(real.wait_s)}: {reading}."
    )


def _columns(label: str) -> tuple[Column, ...]:
    return (
        Column("wait_s", label, "s", charted=True),
        Column("median_wait_s", "Median wait", "s"),
        Column("mean_wait_s", "Mean wait", "s"),
        Column("utilisation", "Utilisation", SHARE),
    )


def _cells(outcome: _Outcome) -> tuple[float, ...]:
    return outcome.wait_s, outcome.median_s, outcome.mean_s, outcome.utilisation
