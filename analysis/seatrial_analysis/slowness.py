"""Judges the measured units of one group: against their peers, the floor, and their own retest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, Group, StageEvidence, Unit
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, Note, Remarks, State
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.job_evidence import Values
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.outliers import (
    CPU_TOLERANCE,
    GPU_TOLERANCE,
    MIN_PEERS,
    Comparison,
    Outlier,
    Rule,
    compare,
    describe,
    recheck,
)
from seatrial_analysis.wording import figure

# No card outruns its model by much. When this many do, the median is probably not a healthy card's.
_MANY_FAST_UNITS = 3
_MANY_FAST_SHARE = 0.1
_LEAST_SPEED = 0.01


@dataclass(frozen=True, slots=True)
class Handicap:
    """A slow card, found before, and the shares of the normal speed that it can hold its node to."""

    subject: str
    steady: float = 1.0  # of its peers' speed
    worst: float = 1.0  # the same, in its dips
    of_floor: float = 1.0  # a fleet that is slow together excuses no node from keeping up with the rest

    def joined(self, other: "Handicap") -> "Handicap":
        slower = min(self, other, key=lambda each: (each.worst, each.of_floor))
        return replace(
            slower, steady=min(self.steady, other.steady), of_floor=min(self.of_floor, other.of_floor)
        )


@dataclass(slots=True)
class Slowness:
    comparison: Comparison
    medians: list[float]
    remarks: Remarks = field(default_factory=Remarks)
    unconfirmed_nodes: set[str] = field(default_factory=set)
    handicaps: list[tuple[str, Handicap]] = field(default_factory=list)  # by node


def first_finished(attempts: Sequence[Attempt]) -> Attempt | None:
    for attempt in attempts:
        if attempt.ending is Ending.FINISHED and len(attempt.values):
            return attempt
    return None


def judge_slowness(
    stage: StageEvidence,
    group: Group,
    measured: Sequence[tuple[Unit, Attempt]],
    rule: Rule,
    handicaps: Mapping[str, Handicap],
) -> Slowness:
    # A known slow card, or someone's job, would drag the baseline down. Sigma, as published, counts all.
    apart = {
        index
        for index, (unit, attempt) in enumerate(measured)
        if _shared(attempt) or (unit.node in handicaps and handicaps[unit.node].worst < 1)
    }
    if rule is Rule.SIGMA or len(measured) - len(apart) < MIN_PEERS:
        apart = set()
    peers = [index for index in range(len(measured)) if index not in apart]
    tolerance = CPU_TOLERANCE if group.device_kind is DeviceKind.CPU else GPU_TOLERANCE
    comparison = compare(_matrix([measured[index][1].values for index in peers]), rule, tolerance=tolerance)

    medians = np.empty(len(measured))
    medians[peers] = comparison.medians
    outliers: dict[int, Outlier | None] = {peers[outlier.index]: outlier for outlier in comparison.outliers}
    for index in apart:
        values = measured[index][1].values
        medians[index], outliers[index] = np.median(values), recheck(comparison, values)

    result = Slowness(comparison, medians.tolist())
    case = _Case(stage, group, result)
    under_floor = np.flatnonzero(medians < (group.floor or 0)).tolist()
    for index in sorted({*outliers, *under_floor}):
        unit, attempt = measured[index]
        case.weigh(unit, attempt, result.medians[index], outliers.get(index), handicaps.get(unit.node))
    fast = sum(not outlier.slow for outlier in comparison.outliers)
    if fast >= max(_MANY_FAST_UNITS, _MANY_FAST_SHARE * len(peers)):
        text = (
            f"{fast:,} of {len(peers):,} units are far faster than the median in {stage.name}, "
            "so the rest may be slow together: set the stage's minimum to find out"
        )
        result.remarks.notes.append(Note(FLEET, text, stage.name))
    return result


def _shared(attempt: Attempt) -> bool:
    return any(conditions.shared for _, conditions in attempt.conditions)


def _matrix(rows: Sequence[Values]) -> Values:
    lengths = {len(row) for row in rows}
    if len(lengths) == 1:
        return np.concatenate(rows).reshape(len(rows), -1)
    matrix = np.full((len(rows), max(lengths, default=1)), np.nan, np.float32)
    for index, row in enumerate(rows):
        matrix[index, : len(row)] = row
    return matrix


@dataclass(frozen=True)
class _Case:
    stage: StageEvidence
    group: Group
    result: Slowness

    def weigh(
        self, unit: Unit, first: Attempt, median: float, outlier: Outlier | None, handicap: Handicap | None
    ) -> None:
        robust = self.result.comparison.rule is Rule.ROBUST
        under_floor = median < (self.group.floor or 0)
        if under_floor and outlier and not outlier.slow:
            outlier = None
        if not (outlier or under_floor):
            return
        reason = self._reason(median, outlier, under_floor)
        if outlier and not outlier.slow:
            if robust:
                self._note(unit, f"is fast: {reason}")
            else:
                self._warn(unit, Kind.FAST, reason, median, [], Action.RETEST)
            return
        if handicap and not self._is_slow(first.values, handicap):
            self._note(unit, f"{reason}, which its slow card {handicap.subject} explains")
            return

        retest = first_finished(unit.retests) if robust else None
        symptoms = [s for attempt in (first, retest) if attempt for s in self._symptoms(unit, attempt)]
        evidence = list(dict.fromkeys(text for text, _ in symptoms))
        if retest:
            again = f"{figure(float(np.median(retest.values)))} {self.stage.unit}"
            if self._is_slow(retest.values, handicap):
                evidence.insert(0, f"confirmed by a retest: {again}")
            elif symptoms:
                evidence.insert(0, f"a retest was normal ({again}), but telemetry backs the warning")
            else:
                self._note(unit, f"was {reason}, but a retest was normal: {again}")
                return
        elif robust:
            self.result.unconfirmed_nodes.add(unit.node)
            why = f" ({unit.retests[-1].message})" if unit.retests and unit.retests[-1].message else ""
            evidence.insert(0, f"not confirmed: no retest has finished{why}")

        if not symptoms and _shared(retest or first):
            reason = f"another process used it during the test, so its result ({reason}) does not count"
            finding = Finding(unit.subject, State.UNTESTED, Kind.BUSY, reason, Action.RETEST, self.stage.name)
            self.result.remarks.findings.append(about(finding, unit.device))
            return
        action = symptoms[0][1] if symptoms else Action.RETEST
        self._warn(unit, Kind.SLOW if outlier else Kind.BELOW_FLOOR, reason, median, evidence, action)
        if unit.device:
            self.result.handicaps.append((unit.node, self._handicap(unit, median, outlier)))

    def _handicap(self, unit: Unit, median: float, outlier: Outlier | None) -> Handicap:
        def share(value: float) -> float:
            return min(max(value, _LEAST_SPEED), 1.0)

        baseline = self.result.comparison.baseline
        steady = share(median / baseline) if outlier and baseline else 1.0
        worst = min(steady, share(1 + outlier.gap)) if outlier else 1.0
        of_floor = min(steady, share(median / (self.group.floor or median)))
        return Handicap(unit.subject, steady, worst, of_floor)

    def _is_slow(self, values: Values, handicap: Handicap | None) -> bool:
        """Beyond what the handicap explains."""
        handicap = handicap or Handicap("")
        comparison, median = self.result.comparison, float(np.median(values))
        if median / handicap.of_floor < (self.group.floor or 0):
            return True
        # A card that only dips now and then does not explain a node that is always slow.
        if handicap.worst < handicap.steady and median / handicap.steady < (comparison.low or 0):
            return True
        return recheck(comparison, values / np.float32(handicap.worst)) is not None

    def _reason(self, median: float, outlier: Outlier | None, under_floor: bool) -> str:
        parts = [describe(outlier, self.result.comparison)] if outlier else []
        if under_floor and self.group.floor:
            floor = f"{self.group.floor_source} of {figure(self.group.floor)} {self.stage.unit}"
            parts.append(f"{1 - median / self.group.floor:.1%} below {floor}")
        return ", and ".join(parts)

    def _symptoms(self, unit: Unit, attempt: Attempt) -> list[tuple[str, Action]]:
        return [
            (text if unit.device else f"{label}: {text}", action)
            for label, conditions in attempt.conditions
            for text, action in conditions.symptoms()
        ]

    def _note(self, unit: Unit, text: str) -> None:
        self.result.remarks.notes.append(Note(unit.subject, text, self.stage.name))

    def _warn(
        self, unit: Unit, kind: Kind, reason: str, median: float, evidence: list[str], action: Action
    ) -> None:
        expected = self.group.floor if kind is Kind.BELOW_FLOOR else self.result.comparison.baseline
        assert expected is not None
        figures = f"{self.group.title}: {figure(median)} {self.stage.unit} against {figure(expected)}"
        finding = Finding(
            unit.subject,
            State.WARNING,
            kind,
            reason,
            action,
            self.stage.name,
            measured=median,
            expected=expected,
            unit=self.stage.unit,
            evidence=(figures, *evidence),
        )
        self.result.remarks.findings.append(about(finding, unit.device))
