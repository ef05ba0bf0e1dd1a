"""Judges the measured units of one group: against their peers, the floor, and their own retest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from seatrial_analysis.cards.confirmation import SOAK, not_confirmed, why_no_retest
from seatrial_analysis.cards.explanations import Explanation, Limit, Shortfall, against, explain, limit_of
from seatrial_analysis.cards.handicaps import Handicap, card_handicap
from seatrial_analysis.cards.norms import Norms, norms_of, readings_of
from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Attempt, Group, NodeRecord, StageEvidence, Unit, first_finished
from seatrial_analysis.findings import FLEET, Action, Cause, Finding, Kind, Note, Remarks, State
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.models.evidence import Values
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.stats.outliers import (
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


@dataclass(slots=True)
class Slowness:
    comparison: Comparison
    medians: list[float]
    remarks: Remarks = field(default_factory=Remarks)
    unconfirmed_nodes: set[str] = field(default_factory=set)
    handicaps: list[tuple[str, Handicap]] = field(default_factory=list)  # by node


def judge_slowness(
    stage: StageEvidence,
    group: Group,
    measured: Sequence[tuple[Unit, Attempt]],
    rule: Rule,
    handicaps: Mapping[str, Handicap],
    nodes: Mapping[str, NodeRecord] | None = None,
) -> Slowness:
    """`nodes` give the models and power limits of the cards, where the unit is the node."""
    known_slow = {handicap.subject for handicap in handicaps.values()}
    # Other cards, and the links between them, keep their pace beside a slow card.
    if stage.scope is Scope.DEVICE or limit_of(stage.workload) is Limit.CARD_LINKS:
        handicaps = {}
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
    under_floor = np.flatnonzero(medians < (group.floor or 0)).tolist()
    case = _Case(stage, group, result, measured, {*outliers, *under_floor}, nodes or {}, known_slow)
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
    measured: Sequence[tuple[Unit, Attempt]]
    doubtful: set[int]
    nodes: Mapping[str, NodeRecord]
    known_slow: set[str]

    @cached_property
    def norms(self) -> Norms:
        sound = (each for index, each in enumerate(self.measured) if index not in self.doubtful)
        return norms_of(reading for each in sound for reading in readings_of(*each, self.nodes))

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
        shortfall = self._shortfall(unit, median, outlier)
        why = explain(shortfall, readings_of(unit, first, self.nodes), self.norms)
        if retest:
            median_again = float(np.median(retest.values))
            again = f"{figure(median_again)} {self.stage.unit}"
            if self._is_slow(retest.values, handicap):
                evidence.insert(0, f"confirmed by a retest: {again}")
                if not why.blames_card:
                    outlier_again = recheck(self.result.comparison, retest.values)
                    shortfall = self._shortfall(unit, median_again, outlier_again)
                    why = explain(shortfall, readings_of(unit, retest, self.nodes), self.norms)
            elif symptoms and why.cause is not Cause.OTHER_PROCESS:
                evidence.insert(0, f"a retest was normal ({again}), but telemetry backs the warning")
            else:
                self._note(unit, f"was {reason}, but a retest was normal: {again}")
                return
        elif robust:
            evidence.insert(0, self._ask_for_retest(unit, why))

        if why.cause is Cause.OTHER_PROCESS:
            reason = f"another process used it during the test, so its result ({reason}) does not count"
            finding = Finding(unit.subject, State.UNTESTED, Kind.BUSY, reason, Action.RETEST, self.stage.name)
            finding = replace(finding, evidence=(why.text,), cause=why.cause)
            self.result.remarks.findings.append(about(finding, unit.device))
            return
        if why.cause is Cause.UNEXPLAINED:
            evidence += self._readings(unit, first)
        kind, remedies = Kind.SLOW if outlier else Kind.BELOW_FLOOR, [action for _, action in symptoms]
        action = remedies[0] if remedies and not why.blames_card else why.action
        if Action.RESET in remedies:
            action = Action.RESET
        self._warn(unit, kind, f"{reason}: {why.text}", median, evidence, action, why)
        # Training keeps its data on the card, so a slow host link does not hold it back.
        if unit.device and shortfall.limit is not Limit.HOST_LINK:
            baseline, floor = self.result.comparison.baseline, self.group.floor
            handicap = card_handicap(unit.subject, shortfall.limit, median, outlier, baseline, floor)
            self.result.handicaps.append((unit.node, handicap))

    def _shortfall(self, unit: Unit, median: float, outlier: Outlier | None) -> Shortfall:
        limit, together = limit_of(self.stage.workload), unit.device is None
        if outlier and outlier.intermittent:
            return Shortfall(-outlier.gap * outlier.share, outlier.share, limit, together)
        normal = self.result.comparison.baseline if outlier else self.group.floor
        return Shortfall(1 - median / (normal or median), 1.0, limit, together)

    def _ask_for_retest(self, unit: Unit, why: Explanation) -> str:
        if needless := why_no_retest(self.stage, self.group, backed=why.blames_card):
            return needless
        if self.stage.workload == SOAK and unit.subject in self.known_slow:
            return "not run again, as an earlier stage found it slow too"
        self.result.unconfirmed_nodes.add(unit.node)
        return not_confirmed(unit)

    def _readings(self, unit: Unit, attempt: Attempt) -> list[str]:
        """What was looked at, for whoever takes the search further."""
        if unit.device is None or not attempt.conditions:
            return []
        seen, norms = attempt.conditions[0][1], self.norms
        readings = (
            against(seen.mean_sm_clock_mhz, norms.sm_clock_mhz, "MHz"),
            against(seen.mean_power_w, norms.power_w, "W"),
            against(seen.mean_temperature_c, norms.temperature_c, "°C"),
        )
        return [f"it ran at {', '.join(filter(None, readings))}"] if any(readings) else []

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
        self,
        unit: Unit,
        kind: Kind,
        reason: str,
        median: float,
        evidence: list[str],
        action: Action,
        why: Explanation | None = None,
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
            part=why.label if why else None,
            cause=why.cause if why else None,
        )
        self.result.remarks.findings.append(about(finding, unit.device))
