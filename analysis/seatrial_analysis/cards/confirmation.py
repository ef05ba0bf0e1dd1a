"""When a warning is worth running its node again, and what it says while that has not happened."""

from seatrial_analysis.evidence import Group, StageEvidence, Unit
from seatrial_analysis.wording import duration

SOAK = "soak"
_LONG_SOAK_S = 900


def planned_seconds(group: Group) -> float:
    return float(group.settings.get("iterations", 0) * group.settings.get("iteration_seconds", 0))


def why_no_retest(stage: StageEvidence, group: Group, *, backed: bool = False) -> str | None:
    """A retest repeats the whole stage, which for a soak is seldom worth the time."""
    if stage.workload != SOAK:
        return None
    if backed:
        return "not run again, as telemetry backs it"
    seconds = planned_seconds(group)
    return f"not run again, as the soak took {duration(seconds)}" if seconds >= _LONG_SOAK_S else None


def not_confirmed(unit: Unit) -> str:
    why = f" ({unit.retests[-1].message})" if unit.retests and unit.retests[-1].message else ""
    return f"not confirmed: no retest has finished{why}"
