"""A card's own acceptance result, and how its idle checks have gone since."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from seatrial_analysis.failures import MEANINGS
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.health.records import IDLE_CHECK
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.wording import figure

MAX_SLOWDOWN = 0.1


def _new_order() -> int:
    return secrets.randbits(63)


@dataclass(slots=True)
class Baseline:
    run: int
    value: float
    unit: str
    settings: dict[str, Any]
    checked_at: float
    order: int = field(default_factory=_new_order)  # of the next check, so that no result counts twice
    suspicion: Finding | None = None  # until the next check, which is due at once, confirms it
    finding: Finding | None = None

    def take(self, ending: Ending, message: str, value: float | None, now_at: float) -> None:
        self.order, self.checked_at = _new_order(), now_at
        seen, suspicion = self._judge(ending, message, value), self.suspicion
        self.suspicion = None
        if seen is None:
            self.finding = None
        elif seen.state is State.UNTESTED:
            if self.finding is None or self.finding.state is State.UNTESTED:
                self.finding = seen
        elif any(each and each.state is seen.state for each in (suspicion, self.finding)):
            self.finding = seen
        else:
            self.suspicion = seen

    def _judge(self, ending: Ending, message: str, value: float | None) -> Finding | None:
        if ending in HARDWARE_ENDINGS:
            kind, action = MEANINGS[ending]
            return Finding(
                "", State.FAULTY, kind, f"failed two idle checks in a row: {message}", action, part=IDLE_CHECK
            )
        if ending is not Ending.FINISHED or not value:
            reason = f"its idle check could not run: {message or 'it gave no result'}"
            return Finding(
                "", State.UNTESTED, Kind.UNCHECKED, reason, Action.FIX_CONFIGURATION, part=IDLE_CHECK
            )
        if value >= (1 - MAX_SLOWDOWN) * self.value:
            return None
        return Finding(
            "",
            State.WARNING,
            Kind.SLOW,
            f"{1 - value / self.value:.1%} below its own result in run {self.run}, in two idle checks",
            Action.RETEST,
            measured=value,
            expected=self.value,
            unit=self.unit,
            evidence=(f"{figure(value)} {self.unit} now, and {figure(self.value)} then",),
            part=IDLE_CHECK,
        )
