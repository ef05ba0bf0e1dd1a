"""What a soak shows beside speed: decay, lasting throttling, and new errors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from seatrial_analysis.cards.accusations import accuse, retest_of
from seatrial_analysis.cards.conditions import MANY_CORRECTED_ERRORS, MAX_PCIE_REPLAYS, Conditions
from seatrial_analysis.cards.confirmation import not_confirmed, planned_seconds, why_no_retest
from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.cards.explanations import Explanation, Shortfall, clauses, explain, heat_of
from seatrial_analysis.cards.norms import Norms, Reading, norms_of, readings_of
from seatrial_analysis.evidence import Attempt, Unit
from seatrial_analysis.findings import FLEET, Action, Cause, Finding, Kind, Note, State
from seatrial_analysis.hostlists import fold
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.stats.decay import FEWEST_ITERATIONS, find_decay, late_speed
from seatrial_analysis.stats.medians import median
from seatrial_analysis.stats.outliers import MIN_PEERS, Rule
from seatrial_analysis.wording import count, duration, figure

KEPT_SHARE = "kept_share"  # a unit's figure: its late speed, as a share of its early one
# DCGM's limit for 16 lanes of generation 3. It doubles with each generation.
_REPLAYS_PER_MINUTE = 16 * 0.48
_NEWEST_GENERATION = 7


def examine_endurance(examination: Examination) -> None:
    if examination.measured:
        _Soak(examination).judge()


class _Soak:
    def __init__(self, examination: Examination) -> None:
        self._examination, self._stage = examination, examination.stage
        self._measured, self._findings = examination.measured, examination.remarks.findings
        self._decay = find_decay([attempt.values for _, attempt in self._measured])
        # Shared cores drift for minutes at a time.
        self._on_gpus = examination.group.device_kind is DeviceKind.GPU
        self._decayed = self._decay.decayed if self._on_gpus else []
        self._slow = {
            each.subject: each for each in self._findings if each.kind in (Kind.SLOW, Kind.BELOW_FLOOR)
        }
        self._replaced: set[str] = set()

    def judge(self) -> None:
        self._record()
        if not self._on_gpus:
            return
        for index in self._decayed:
            self._judge_decay(index)
        self._findings[:] = [
            each
            for each in self._findings
            if each.subject not in self._replaced or each is not self._slow[each.subject]
        ]
        known = {(each.subject, each.cause) for each in self._findings}
        symptoms = [
            (unit, finding)
            for unit, attempt in self._measured
            for reading in readings_of(unit, attempt, self._examination.nodes)
            for finding in self._symptoms(unit, reading)
        ]
        hot = [unit for unit, finding in symptoms if finding.cause is Cause.HEAT]
        nodes = {unit.node for unit in hot}
        all_hot = len(hot) >= MIN_PEERS and 2 * len(hot) > len(self._measured) and len(nodes) > 1
        if all_hot or self._decay.together:
            self._findings.append(self._on_fleet(hot))
        for unit, finding in symptoms:
            if (unit.subject, finding.cause) not in known and not (all_hot and finding.cause is Cause.HEAT):
                accuse(self._examination, unit, finding)

    @cached_property
    def _norms(self) -> Norms:
        doubtful = {*self._slow, *(self._measured[index][0].subject for index in self._decayed)}
        return norms_of(
            reading
            for unit, attempt in self._measured
            for reading in readings_of(unit, attempt, self._examination.nodes)
            if unit.subject not in doubtful
            and not reading.conditions.lasting(reading.conditions.thermal_samples)
        )

    @cached_property
    def _typical_speed(self) -> float:
        baseline = self._examination.comparison.baseline
        return baseline if baseline and self._decay.drift else median(self._decay.early)

    def _record(self) -> None:
        examination, kept = self._examination, self._decay.late / self._decay.early
        for (unit, _), share in zip(self._measured, kept.tolist(), strict=True):
            if math.isfinite(share):
                examination.figures.setdefault(unit.subject, {})[KEPT_SHARE] = share
        if not np.isfinite(kept).any():
            text = f"{self._stage.name} has under {FEWEST_ITERATIONS} iterations, too few to show decay"
            examination.remarks.notes.append(Note(FLEET, text, self._stage.name))
            return
        seconds = planned_seconds(examination.group)
        fact = (
            f"{f'After {duration(seconds)}' if seconds else 'At the end'}, the median "
            f"{'card' if self._on_gpus else 'device'} kept {median(kept):.1%} of its early speed, "
            f"and the worst {np.nanmin(kept):.1%}"
        )
        examination.facts.append(fact if self._on_gpus else f"{fact}; CPU devices are not judged for decay")

    def _judge_decay(self, index: int) -> None:
        examination, decay = self._examination, self._decay
        (unit, attempt), early, late = self._measured[index], decay.early[index], decay.late[index]
        slow = self._slow.get(unit.subject)
        if slow and early < (examination.comparison.low or slow.expected or 0):
            return  # it was slow from the start, which says more
        reason = f"its speed fell by {1 - late / early:.1%} during the soak"
        if decay.drift is not None:
            reason += f", while its peers' changed by {decay.drift - 1:+z.1%}"
        why = self._explain(unit, attempt, early, late)
        evidence = [f"{figure(early)} {self._stage.unit} in its first fifth, {figure(late)} in its last"]
        robust = examination.comparison.rule is Rule.ROBUST
        if robust and (retest := retest_of(unit)):
            speed = late_speed(retest.values)
            again = f"it ended at {figure(speed)} {self._stage.unit}"
            # It may begin a retest hot, so that is held against its first start.
            if speed < (decay.limits[index] + early * min(decay.drift or 1, 1)) / 2:
                evidence.append(f"confirmed by a retest: {again}")
            elif why.blames_card:
                evidence.append(f"a retest was normal ({again}), but telemetry backs the warning")
            else:
                text = f"{reason}, but a retest was normal: {again}"
                examination.remarks.notes.append(Note(unit.subject, text, self._stage.name))
                return
        elif robust:
            needless = why_no_retest(self._stage, examination.group, backed=why.blames_card)
            evidence.append(needless or not_confirmed(unit))
            if not needless:
                examination.unconfirmed_nodes.add(unit.node)
        if slow:
            self._replaced.add(unit.subject)
            evidence.append(f"also: {slow.reason}")
        figures = float(late), float(early), self._stage.unit, tuple(evidence)
        reason = f"{reason}: {why.text}"
        finding = Finding(unit.subject, State.WARNING, Kind.DECAY, reason, why.action, None, *figures)
        if why.cause is Cause.OTHER_PROCESS:
            finding = replace(finding, state=State.UNTESTED, kind=Kind.BUSY)
        accuse(examination, unit, replace(finding, cause=why.cause))

    def _explain(self, unit: Unit, attempt: Attempt, early: float, late: float) -> Explanation:
        loss = max(0.0, 1 - float(attempt.values.mean()) / self._typical_speed)
        shortfall = Shortfall(loss, float(np.mean(attempt.values < (early + late) / 2)))
        return explain(shortfall, readings_of(unit, attempt, self._examination.nodes), self._norms)

    def _symptoms(self, unit: Unit, reading: Reading) -> Iterator[Finding]:
        def warning(kind: Kind, cause: Cause, reason: str, action: Action, *figures: float) -> Finding:
            measured, expected = figures
            of = {Kind.ECC: "errors", Kind.PCIE: "replays"}.get(kind, "of the test")
            finding = Finding(unit.subject, State.WARNING, kind, reason, action, None, measured, expected, of)
            evidence = (f"from {count(seen.samples, 'sample')} of its telemetry under load",)
            return replace(finding, evidence=evidence, cause=cause)

        seen = reading.conditions
        if seen.lasting(seen.thermal_samples):
            share = seen.thermal_samples / seen.samples
            reason = clauses(f"thermal slowdown for {share:.0%} of the soak", heat_of(reading, self._norms))
            yield warning(Kind.THERMAL, Cause.HEAT, reason, Action.CHECK_COOLING, share, 0)
        if seen.lasting(seen.power_brake_samples):
            share = seen.power_brake_samples / seen.samples
            reason = f"power brake for {share:.0%} of the soak"
            yield warning(Kind.POWER_BRAKE, Cause.POWER_LIMIT, reason, Action.CHECK_POWER, share, 0)
        if (errors := seen.new_ecc_corrected) >= MANY_CORRECTED_ERRORS:
            reason = (
                f"{errors:,} new corrected ECC errors in the soak; expected under {MANY_CORRECTED_ERRORS}"
            )
            yield warning(Kind.ECC, Cause.MEMORY_ERRORS, reason, Action.RESET, errors, MANY_CORRECTED_ERRORS)
        if (replays := seen.new_pcie_replays) > MAX_PCIE_REPLAYS and replays > (most := self._replays(seen)):
            reason = f"{replays:,} new PCIe replays in the soak; expected at most {most:,}"
            yield warning(Kind.PCIE, Cause.PCIE, reason, Action.RESEAT, replays, most)

    def _replays(self, seen: Conditions) -> int:
        generation = min(max(seen.pcie_generation or 0, 3), _NEWEST_GENERATION)
        minutes = planned_seconds(self._examination.group) / 60
        return max(MAX_PCIE_REPLAYS, int(minutes * _REPLAYS_PER_MINUTE * 2.0 ** (generation - 3)))

    def _on_fleet(self, hot: Sequence[Unit]) -> Finding:
        cards, decay = len(self._measured), self._decay
        heat = f"thermal slowdown on {len(hot):,} of {count(cards, 'card')}"
        evidence = (f"on {fold({unit.node for unit in hot})}",) if hot else ()
        finding = Finding(
            FLEET,
            State.WARNING,
            Kind.THERMAL,
            heat,
            Action.CHECK_COOLING,
            self._stage.name,
            len(hot),
            0,
            "cards",
        )
        if not (decay.together and decay.drift):
            return replace(finding, evidence=evidence, cause=Cause.HEAT)
        by_heat = 2 * len(hot) > cards
        why = heat if by_heat else "unexplained, though what slows all together is most often the cooling"
        return replace(
            finding,
            kind=Kind.DECAY,
            reason=f"{count(cards, 'card')} slowed together, by {1 - decay.drift:.1%} during the soak: {why}",
            measured=median(decay.late),
            expected=median(decay.early),
            unit=self._stage.unit,
            evidence=(
                f"the median of their last fifth against their first, in {self._examination.group.title}",
                *evidence,
            ),
            cause=Cause.HEAT if by_heat else Cause.UNEXPLAINED,
        )
