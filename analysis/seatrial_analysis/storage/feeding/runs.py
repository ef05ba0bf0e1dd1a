"""The figures of training trials, by target, mode and GPU count. Those of agents are untrusted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.models.results import Interval
from seatrial_analysis.stats.intervals import mean_interval
from seatrial_analysis.storage.evidence import Client, Target, Tried
from seatrial_analysis.storage.readings import CACHED, GB_S, UTILIZATION, WAITING_SHARE

BUFFERED = "buffered"
_MOST = 1e15  # of any figure
_MOST_SHARE = 1.05  # two clocks measure a share


@dataclass(frozen=True, slots=True)
class Run:
    """A trial in which every worker has a rate."""

    gpus: int
    nodes: int
    clients: Sequence[Client]
    rates: Sequence[float]  # of each of those
    images_per_s: Interval

    @property
    def cached(self) -> str | None:
        """Why, if the nodes' memory served it."""
        return next((c.outcome.details[CACHED] for c in self.clients if CACHED in c.outcome.details), None)

    @property
    def read_gb_s(self) -> float:
        return sum(_figure(client, GB_S, _MOST) or 0.0 for client in self.clients)

    @property
    def utilization(self) -> float | None:
        return self.share(UTILIZATION)

    @property
    def waiting_share(self) -> float | None:
        return self.share(WAITING_SHARE)

    def share(self, name: str) -> float | None:
        """The mean over the accelerators that report it."""
        known = [
            (min(value, 1.0), max(client.ranks, 1))
            for client in self.clients
            if (value := _figure(client, name, _MOST_SHARE)) is not None
        ]
        return sum(value * ranks for value, ranks in known) / sum(r for _, r in known) if known else None


@dataclass(frozen=True, slots=True)
class Cell:
    """All the trials of one target, mode and count."""

    attempts: int = 0
    runs: tuple[Run, ...] = ()  # that say something of the target
    cached: Run | None = None  # one that does not

    @property
    def best(self) -> Run | None:
        """A repeat that keeps up clears a count: noise slows a trial, and seldom speeds one up."""
        return max(self.runs, key=lambda run: run.images_per_s.value, default=None)


class Runs:
    """Trials are matched by their count, not by their nodes, of which some may have left since."""

    def __init__(self, tried: Iterable[Tried], reference: Target | None) -> None:
        grouped: dict[tuple[str, str, int], list[Tried]] = defaultdict(list)
        for each in tried:
            grouped[each.trial.target, each.trial.mode, sum(each.trial.ranks)].append(each)
        self._cells = {
            key: _cell(trials, is_reference=reference is not None and key[0] == reference.name)
            for key, trials in grouped.items()
        }

    def cell(self, target: Target, mode: str, gpus: int) -> Cell:
        return self._cells.get((target.name, mode_on(target, mode), gpus), Cell())

    def counts(self, target: Target, mode: str) -> list[int]:
        return sorted(key[2] for key in self._cells if key[:2] == (target.name, mode_on(target, mode)))


def mode_on(target: Target, mode: str) -> str:
    """As a worker is told it. A bucket has no mmap."""
    return BUFFERED if target.is_bucket else mode


def mode_label(target: Target, mode: str) -> str:
    return "get" if target.is_bucket else mode


def _cell(trials: Sequence[Tried], *, is_reference: bool) -> Cell:
    runs = [run for each in trials if (run := _run(each))]
    if is_reference:  # memory is as good a yardstick as any, but a stall is none
        return Cell(len(trials), tuple(run for run in runs if run.images_per_s.value > 0))
    cached = next((run for run in runs if run.cached is not None), None)
    return Cell(len(trials), tuple(run for run in runs if run.cached is None), cached)


def _run(tried: Tried) -> Run | None:
    """Nodes that took turns, or a worker with no rate, make a total that means nothing."""
    series = [_series(client) for client in tried.clients]
    if not (tried.together and series and all(len(values) for values, _ in series)):
        return None
    rates = [float(values @ seconds / seconds.sum()) for values, seconds in series]
    # Workers' iterations line up only roughly, so their sum gives the margin, and not the total.
    length = min(len(values) for values, _ in series)
    summed = mean_interval(np.sum([values[:length] for values, _ in series], axis=0))
    total = sum(rates)
    interval = Interval(total)
    if summed.high is not None:
        margin = summed.high - summed.value
        interval = Interval(total, max(total - margin, 0.0), total + margin)
    return Run(sum(tried.trial.ranks), len(tried.trial.nodes), tried.clients, rates, interval)


def _series(client: Client) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Its rates and how long each held: a stall's iteration may be far longer than the rest."""
    values, seconds = np.asarray(client.values, np.float64), np.asarray(client.seconds, np.float64)
    if len(seconds) != len(values) or not ((seconds > 0) & (seconds < _MOST)).all():
        seconds = np.ones(len(values))
    usable = (values >= 0) & (values < _MOST)
    return values[usable], seconds[usable]


def _figure(client: Client, name: str, most: float) -> float | None:
    value = client.outcome.figures.get(name)
    return value if value is not None and 0 <= value <= most else None
