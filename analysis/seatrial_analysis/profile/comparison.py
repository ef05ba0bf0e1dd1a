"""Judges a profile against an earlier one. Only a measured figure can be a regression."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from seatrial_analysis.comparison.judge import IMPROVEMENT, REGRESSION, not_compared
from seatrial_analysis.findings import (
    FLEET,
    Action,
    Finding,
    Kind,
    Note,
    State,
    Verdict,
    verdict_of,
    worst_first,
)
from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.report import SHARE, Basis, Better, Figure, Profile
from seatrial_analysis.wording import count, listed

SAME, CHANGED = "same", "changed"
_LEAST_CHANGE = 0.05
_LEAST_SHARE_POINTS = 0.02
_DEVIATIONS = 3
_MOST_EVIDENCE = 8
_STEP = "step_s"


@dataclass(frozen=True, slots=True)
class Change:
    section: str
    key: str
    label: str
    before: float
    after: float
    unit: str
    basis: Basis
    change: float | None  # as a share of `before`; None where that is zero
    noise: float  # the largest change that would not count
    direction: str  # regression, improvement, changed (neither is better) or same


@dataclass(frozen=True, slots=True)
class ProfileComparison:
    verdict: Verdict
    summary: str
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]
    figures: tuple[Change, ...]


def compare_profiles(before: Profile, after: Profile) -> ProfileComparison:
    old, new = _figures(before), _figures(after)
    like = [key for key in new if key in old and _is_like(old[key], new[key])]
    if before.simulated != after.simulated:
        like = []
    steps = [old[key].value for key in like if key[1] == _STEP]
    changes = [_change(key[0], old[key], new[key], min(steps, default=0.0)) for key in like]
    known = {(each.subject, each.kind) for each in before.findings}
    findings = [each for each in after.findings if (each.subject, each.kind) not in known]
    worse = [each for each in changes if each.direction == REGRESSION]
    if worse:
        findings.append(_regression(worse))
    judged = {key[0] for key, each in old.items() if each.better and each.basis is Basis.MEASURED}
    if not like:
        why = "one is simulated" if before.simulated != after.simulated else "they have no figure in common"
        findings.append(not_compared(why))
    elif lost := sorted(judged - {key[0] for key in like}):
        findings.append(not_compared(f"the later profile has no like figures of {listed(lost)}"))
    better = sum(each.direction == IMPROVEMENT for each in changes)
    summary = f"{len(worse):,} of {count(len(changes), 'figure')} got worse and {better:,} better."
    notes = tuple(_notes(before, after))
    return ProfileComparison(verdict_of(findings), summary, worst_first(findings), notes, tuple(changes))


def _figures(profile: Profile) -> dict[tuple[str, str], Figure]:
    return {(section.key, each.key): each for section in profile.sections for each in section.figures}


def _is_like(one: Figure, other: Figure) -> bool:
    return (one.unit, one.source, one.basis) == (other.unit, other.source, other.basis)


def _change(section: str, old: Figure, new: Figure, step_s: float) -> Change:
    noise = max(_LEAST_CHANGE, _DEVIATIONS * math.hypot(old.noise or 0, new.noise or 0))
    # A tiny share, or a tiny part of a step, may double and mean nothing.
    least = _LEAST_SHARE_POINTS * (1 if new.unit == SHARE else step_s if new.unit == "s" else 0)
    moved = new.value - old.value
    if abs(moved) <= max(noise * abs(old.value), least):
        direction = SAME
    elif new.better is None or new.basis is not Basis.MEASURED:
        direction = CHANGED
    else:
        direction = IMPROVEMENT if (moved > 0) == (new.better is Better.HIGHER) else REGRESSION
    change = moved / abs(old.value) if old.value and math.isfinite(moved / abs(old.value)) else None
    # A modelled figure's label gives the scale or the target that it is for, which may differ.
    is_for_another = new.basis is Basis.MODELLED and new.label != old.label
    label = f"{new.label} (A: {old.label})" if is_for_another else new.label
    return Change(
        section, new.key, label, old.value, new.value, new.unit, new.basis, change, noise, direction
    )


def _regression(worse: list[Change]) -> Finding:
    """One finding, since the figures of a step all move together."""

    def text(each: Change) -> str:
        return f"{each.label} went from {amount(each.before, each.unit)} to {amount(each.after, each.unit)}"

    first, *others = sorted(worse, key=lambda each: (each.key != _STEP, -abs(each.change or 1)))
    evidence = [f"changes of up to {first.noise:.1%} count as noise"]
    evidence += dict.fromkeys(f"also: {text(each)}" for each in others[:_MOST_EVIDENCE])
    return Finding(
        FLEET,
        State.WARNING,
        Kind.REGRESSION,
        text(first),
        Action.RETEST,
        measured=first.after,
        expected=first.before,
        unit=first.unit,
        evidence=tuple(evidence),
    )


def _notes(before: Profile, after: Profile) -> Iterator[Note]:
    was, now = _first_bottleneck(before), _first_bottleneck(after)
    if was and now and was != now:
        yield Note(FLEET, f"the first bottleneck was {was}, and is {now}")
    found = {(each.subject, each.kind) for each in after.findings}
    for each in before.findings:
        whose = "both profiles" if (each.subject, each.kind) in found else "the earlier profile only"
        yield Note(each.subject, f"has a finding in {whose}: {each.reason}")


def _first_bottleneck(profile: Profile) -> str | None:
    tables = (table for section in profile.sections for table in section.tables)
    return next((str(t.rows[0][0]) for t in tables if t.key == "bottlenecks" and t.rows and t.rows[0]), None)
