"""The steps that a worker's accelerators took, and the rates that follow for any span of time."""

from collections import deque
from dataclasses import dataclass

from seatrial_analysis.storage import readings

# A page is now and then held for a moment. So few hits cannot move a rate past any tolerance.
_MOST_CACHED_SHARE = 0.005


@dataclass(slots=True)
class Effort:
    """A loader's, for one batch. Times are of time.monotonic(), which all processes share."""

    began_at_s: float
    images: int
    ready_at_s: float = 0.0
    reading_s: float = 0.0
    read_bytes: int = 0
    cached_images: float = 0.0  # that stayed in the node's cache, by a sample
    cached_reason: str = ""
    core_wait_share: float | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """All the time from the end of an accelerator's last step to the end of this one."""

    from_s: float
    until_s: float
    working_s: float
    waiting_s: float  # idle for want of this batch
    effort: Effort


class Pace:
    """A step counts in a span by the share of its time that lies there, so that no rate is quantised."""

    def __init__(self, ranks: int, from_s: float) -> None:
        self._steps: list[deque[Step]] = [deque() for _ in range(ranks)]
        self._from_s = self._until_s = from_s
        self._images = self._cached_images = self._read_bytes = 0.0
        self._working_s = self._waiting_s = self._reading_s = self._loading_s = 0.0
        self._cached_reason = ""
        self._core_wait_s: float | None = None

    def add(self, rank: int, step: Step) -> None:
        self._steps[rank].append(step)

    def take(self, seconds: float) -> float | None:
        """The images a second of the next span. None until every rank has ended a step past it."""
        from_s, until_s = self._until_s, self._until_s + seconds
        if not all(steps and steps[-1].until_s >= until_s for steps in self._steps):
            return None
        images = 0.0
        for steps in self._steps:
            while steps and steps[0].from_s < until_s:
                step = steps[0]
                inside_s = max(0.0, min(step.until_s, until_s) - max(step.from_s, from_s))
                images += self._count(step, inside_s / (step.until_s - step.from_s))
                if step.until_s > until_s:
                    break
                steps.popleft()
        self._until_s = until_s
        return images / seconds

    def figures(self) -> dict[str, float]:
        """Over the spans that were taken."""
        seconds = self._until_s - self._from_s
        rank_seconds = seconds * len(self._steps)
        figures = {
            readings.UTILIZATION: min(1.0, self._working_s / rank_seconds),
            readings.WAITING_SHARE: min(1.0, self._waiting_s / rank_seconds),
            readings.READING_SHARE: self._reading_s / self._loading_s,
            readings.GB_S: self._read_bytes / seconds / 1e9,
        }
        if self._core_wait_s is not None:
            figures[readings.CORE_WAIT_SHARE] = self._core_wait_s / self._loading_s
        return figures

    def details(self) -> dict[str, str]:
        cached = self._cached_images > _MOST_CACHED_SHARE * self._images
        return {readings.CACHED: self._cached_reason} if cached else {}

    def _count(self, step: Step, share: float) -> float:
        effort = step.effort
        self._working_s += share * step.working_s
        self._waiting_s += share * step.waiting_s
        self._reading_s += share * effort.reading_s
        loading_s = share * (effort.ready_at_s - effort.began_at_s)
        self._loading_s += loading_s
        if effort.core_wait_share is not None:
            self._core_wait_s = (self._core_wait_s or 0.0) + effort.core_wait_share * loading_s
        self._read_bytes += share * effort.read_bytes
        self._images += share * effort.images
        self._cached_images += share * effort.cached_images
        self._cached_reason = effort.cached_reason or self._cached_reason
        return share * effort.images
