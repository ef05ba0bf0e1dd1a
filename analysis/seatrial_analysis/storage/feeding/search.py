"""The search for one target's knee: what its trials show so far, and which come next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.knee.drop import share
from seatrial_analysis.knee.finder import Answer, Sample, find_knee
from seatrial_analysis.knee.wording import first_starved, peak_past, without_sizing
from seatrial_analysis.storage.evidence import StorageSetup, Target, Tried
from seatrial_analysis.storage.feeding.limits import HostLimit, host_limits
from seatrial_analysis.storage.feeding.ratios import ratio_point
from seatrial_analysis.storage.feeding.runs import BUFFERED, Run, Runs, mode_label, mode_on
from seatrial_analysis.storage.feeding.waits import Waiting, waits
from seatrial_analysis.storage.results import Knee, KneePoint, RatioPoint, StorageTrial
from seatrial_analysis.storage.wording import EMULATED

_RESOLUTION = 0.02  # of the count, where that is more than one GPU
_MAX_ATTEMPTS = 2


class Search:
    def __init__(self, setup: StorageSetup, target: Target, tried: Sequence[Tried]) -> None:
        self.setup, self.target = setup, target
        self.reference = setup.reference if setup.reference and setup.reference.name != target.name else None
        self.emulated_step_s: float | None = setup.settings.get("emulated_step_seconds")
        self.on_cpus = setup.device_kind is DeviceKind.CPU and self.emulated_step_s is None
        self.noun = "CPU device" if self.on_cpus else "GPU" if self.emulated_step_s is None else EMULATED
        modes = setup.settings.get("modes") or [BUFFERED]
        self.modes = list(dict.fromkeys(mode_on(target, mode) for mode in modes))
        self.runs = Runs(tried, self.reference)
        self._ranks = {node: ranks for node, ranks in setup.ranks_by_node.items() if ranks > 0}
        self.available_gpus = sum(self._ranks.values())
        fitting = sorted({gpus for gpus in setup.gpus if 0 < gpus <= self.available_gpus})
        self._ladder = fitting or _doubling(self.available_gpus)
        self._ratio_counts = self._whole_nodes() if self.reference else []

        self.measured = self._measured()
        self.answer = self._knee_of(list(self.measured))
        self.points = {point.gpus: point for point in self.answer.knee.points} if self.answer else {}
        self.limits: dict[int, HostLimit] = host_limits(
            list(self.points.values()),
            self.measured,
            setup.tolerance,
            emulated=self.emulated_step_s is not None,
        )
        if self.limits:
            self.answer = self._knee_of([gpus for gpus in self.measured if gpus not in self.limits])
        self.starved: KneePoint | None = first_starved(self.answer.knee) if self.answer else None
        if self.answer and self.starved:
            most = self.answer.knee.at_least_gpus
            if any(most < gpus < self.starved.gpus for gpus in self.limits):
                # The hosts gave out first, so where the storage does is unknown.
                self.answer = self._knee_of([g for g in self.measured if g <= most and g not in self.limits])
        self.waiting = self._waiting()
        self.knee = self._qualified(self.answer.knee) if self.answer else None
        cells = [self.runs.cell(target, self.modes[0], g) for g in self.runs.counts(target, self.modes[0])]
        self._only_cached = any(each.cached for each in cells) and not any(each.runs for each in cells)

    def keeps_busy(self, gpus: int) -> bool:
        """Whether so many GPUs, or more, were fed and did not wait."""
        fed = (
            [p for p in self.knee.points if p.fed and p.gpus <= self.knee.at_least_gpus] if self.knee else []
        )
        return any(point.gpus >= gpus and not self._waits(point) for point in fed)

    def ratios(self) -> list[RatioPoint]:
        return [
            self._doubted(point)
            for mode in self.modes
            for gpus in self._ratio_counts
            if (point := self._ratio(mode, gpus)) is not None
        ]

    def knee_trials(self) -> list[StorageTrial]:
        mode = self.modes[0]
        counts = sorted({*self._ladder, *self._ratio_counts, *self.runs.counts(self.target, mode)})
        trials = [trial for gpus in counts for trial in self._trials_at(mode, gpus)]
        if not trials and (middle := self._middle()):
            return list(self._trials_at(mode, middle))
        return trials

    def ratio_trials(self) -> list[StorageTrial]:
        """Those of the other modes. A bucket's, as the reference, are the same in every mode."""
        return [
            trial
            for mode in self.modes[1:]
            for gpus in self._ratio_counts
            for trial in self._trials_at(mode, gpus)
        ]

    def _waits(self, point: KneePoint) -> bool:
        return waits(self.measured[point.gpus], share(point), self.setup.tolerance)

    def _waiting(self) -> Waiting | None:
        knee = self.answer.knee if self.answer else None
        point = next((p for p in knee.points if p.gpus == knee.at_least_gpus), None) if knee else None
        if knee is None or point is None or not self._waits(point):
            return None
        other = self.runs.cell(self.reference, self.modes[0], point.gpus).best if self.reference else None
        return Waiting(
            self.measured[point.gpus], other, knee.against, knee.tolerance, self.on_cpus, self.noun
        )

    def _qualified(self, knee: Knee) -> Knee:
        """Storage is sized only from GPUs that asked for all that they can use, and from its own ceiling."""
        if self.waiting:
            summary = f"How many {self.noun}s it feeds is not known: {self.waiting.text}."
            return replace(without_sizing(knee, self.noun), summary=summary)
        if knee.max_gpus is None and any(gpus > knee.at_least_gpus for gpus in self.limits):
            return without_sizing(knee, self.noun)
        if peak_past(knee):
            knee = without_sizing(knee, self.noun)
            why = f"More {self.noun}s got far more, so it cannot be sized from that."
            return replace(knee, summary=f"{knee.summary} {why}")
        return knee

    def _doubted(self, point: RatioPoint) -> RatioPoint:
        run = self.runs.cell(self.target, point.mode, point.gpus).best
        if point.cache_needed and point.gpus in self.limits:
            return replace(point, certain=False, doubt="the hosts fall short")
        if not point.cache_needed and run and waits(run, point.ratio.value, self.setup.tolerance):
            return replace(point, certain=False, doubt="both wait for data")
        return point

    def _whole_nodes(self) -> list[int]:
        if not self._ladder:
            return []
        totals = [total for total in accumulate(self._ranks.values()) if total <= self._ladder[-1]]
        return [totals[nodes - 1] for nodes in _doubling(len(totals))] or self._ladder[-1:]

    def _measured(self) -> dict[int, Run]:
        """In the knee's mode. A count waits for its reference."""
        mode = self.modes[0]
        return {
            gpus: run
            for gpus in self.runs.counts(self.target, mode)
            if (run := self.runs.cell(self.target, mode, gpus).best)
            and (self.reference is None or self.runs.cell(self.reference, mode, gpus).attempts)
        }

    def _knee_of(self, counts: Sequence[int]) -> Answer | None:
        mode, samples = self.modes[0], []
        for gpus in counts:
            run, repeated = self.measured[gpus], len(self.runs.cell(self.target, mode, gpus).runs) > 1
            samples.append(Sample(gpus, run.images_per_s.value, None, run.utilization, repeated))
        if self.reference:
            for gpus in self.runs.counts(self.reference, mode):
                if yardstick := self.runs.cell(self.reference, mode, gpus).best:
                    samples.append(Sample(gpus, None, yardstick.images_per_s.value))
        return find_knee(
            samples,
            reference_name=self.reference.name if self.reference else "",
            tolerance=self.setup.tolerance,
            storage_nodes=self.target.storage_nodes,
            needed_gpus=self.setup.needed_gpus or max(self.measured, default=None),
            noun=self.noun,
        )

    def _ratio(self, mode: str, gpus: int) -> RatioPoint | None:
        if self.reference is None or gpus not in self._ratio_counts:
            return None
        run, yardstick = (self.runs.cell(each, mode, gpus).best for each in (self.target, self.reference))
        return ratio_point(mode_label(self.target, mode), run, yardstick) if run and yardstick else None

    def _middle(self) -> int | None:
        """The count that halves the gap below the first starved one, until it is narrow enough."""
        if self.starved is None:
            return None
        high = self.starved.gpus
        low = max((g for g in self.runs.counts(self.target, self.modes[0]) if g < high), default=0)
        if low < (needed := self.setup.needed_gpus or 0) < high and needed <= self.available_gpus:
            return needed
        if high - low <= max(1, _RESOLUTION * low) or low >= self.available_gpus:
            return None
        return min((low + high) // 2, self.available_gpus)

    def _trials_at(self, mode: str, gpus: int) -> Iterator[StorageTrial]:
        if gpus > self.available_gpus or self._only_cached:
            return
        own = self.runs.cell(self.target, mode, gpus)
        if not own.attempts:
            yield self._trial(self.target, mode, gpus)
        elif own.attempts < _MAX_ATTEMPTS and not own.runs and not own.cached:
            yield self._trial(self.target, mode, gpus, confirms=True)
        elif not own.runs:
            return  # there is nothing to compare
        if self.reference:
            other = self.runs.cell(self.reference, mode, gpus)
            if other.attempts < _MAX_ATTEMPTS and not other.runs:
                yield self._trial(self.reference, mode, gpus, confirms=other.attempts > 0)
        if own.runs and own.attempts < _MAX_ATTEMPTS and self._falls_short(mode, gpus):
            yield self._trial(self.target, mode, gpus, confirms=True)

    def _falls_short(self, mode: str, gpus: int) -> bool:
        point = self.points.get(gpus) if mode == self.modes[0] else None
        ratio = self._ratio(mode, gpus)
        return bool((point and not point.fed) or (ratio and ratio.cache_needed))

    def _trial(self, target: Target, mode: str, gpus: int, *, confirms: bool = False) -> StorageTrial:
        taken: dict[str, int] = {}
        for node, ranks in self._ranks.items():
            if gpus <= 0:
                break
            taken[node] = min(ranks, gpus)
            gpus -= ranks
        return StorageTrial(
            target.name, tuple(taken), tuple(taken.values()), mode_on(target, mode), confirms=confirms
        )


def _doubling(most: int) -> list[int]:
    return sorted({min(1 << power, most) for power in range(most.bit_length() + 1)}) if most else []
