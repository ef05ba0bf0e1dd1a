"""Accelerators that keep up with their yardstick and yet wait for data: the yardstick is starved too."""

from dataclasses import dataclass

from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.knee.wording import BUSY_UTILIZATION
from seatrial_analysis.storage.feeding.limits import MOSTLY_READING, overloaded_cores, slow_loaders
from seatrial_analysis.storage.feeding.runs import Run
from seatrial_analysis.storage.readings import READING_SHARE
from seatrial_analysis.wording import count

EMULATE = (
    "real training on a CPU device shares its cores with its loader: "
    "to size storage there, emulate the accelerators with `emulated_step_seconds`"
)
_MOST_WAITING = 0.05  # well over the 2% of a busy accelerator


def waits(run: Run, achieved: float, tolerance: float) -> bool:
    """Whether it waited for more than its shortfall. `achieved` is its share of the yardstick's rate."""
    if run.waiting_share is None or achieved <= 0:
        return False
    return 1 - (1 - run.waiting_share) / min(achieved, 1.0) > max(_MOST_WAITING, tolerance)


@dataclass(frozen=True, slots=True)
class Waiting:
    """At the largest count that seems fed."""

    run: Run
    reference: Run | None
    reference_name: str
    tolerance: float
    on_cpus: bool  # it really trained there
    noun: str

    @property
    def text(self) -> str:
        return (
            f"{count(self.run.gpus, self.noun)} waited for data {self.run.waiting_share:.1%} of the time, "
            f"though within {self.tolerance * 100:g}% of {self.reference_name or 'linear scaling'}"
        )

    def finding(self, subject: str, stage: str) -> Finding:
        reading = self.run.share(READING_SHARE)
        state, kind, action = State.UNTESTED, Kind.CONFIGURATION, Action.FIX_CONFIGURATION
        overload = overloaded_cores(self.run)
        if overload or reading is None or reading < MOSTLY_READING:
            limit = overload or slow_loaders(self.run, 1 - (self.run.waiting_share or 0), self.tolerance)
            cause = limit.cause if limit else "the loaders did not keep up"
            remedy = EMULATE if self.on_cpus else limit.remedy if limit else "raise `loaders`"
        elif self.reference and waits(self.reference, 1.0, self.tolerance):
            cause = f"from {self.reference_name} they waited {self.reference.waiting_share:.1%} of the time"
            remedy = 'name a faster `reference`, raise `loaders`, or set reference = "" for linear scaling'
        else:
            state, kind, action = State.WARNING, Kind.STARVED, Action.CHECK_STORAGE
            cause = f"the loaders spent {reading:.0%} of their work reading"
            remedy = "each read is slow, which more storage nodes may not mend: check the latency, or "
            remedy += "raise `loaders` to hide it"
        figures = 100 * (self.run.waiting_share or 0), round(100 * (1 - BUSY_UTILIZATION), 1), "%"
        return Finding(subject, state, kind, f"{self.text}: {cause}", action, stage, *figures, (remedy,))
