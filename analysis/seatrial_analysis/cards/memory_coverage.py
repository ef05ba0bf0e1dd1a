"""How much of each card's memory the patterns reached. What they did not reach has not passed."""

import math
from statistics import median

from seatrial_analysis.cards.accusations import accuse, outcome_of
from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.evidence import Attempt, Unit
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.readings import FREE_BYTES, PATTERN_PASSES, TESTED_BYTES
from seatrial_analysis.wording import figure, size_text

COVERAGE = "coverage"  # a unit's figure: the share of its free memory that was tested
_LEAST_COVERAGE = 0.9
_OF_THE_PLANNED = 0.95  # memory comes in whole blocks
_LEAST_FREE = 0.75  # of a card's size, as DCGM asks


def examine_memory(examination: Examination) -> None:
    share = examination.group.settings.get("share", 1.0)
    least = min(_LEAST_COVERAGE, share * _OF_THE_PLANNED)
    covered = []
    for unit, attempt in examination.measured:
        tries = (attempt, *(each for each in unit.retests if each.ending is Ending.FINISHED))
        figures = max(map(_figures, tries), key=lambda each: each.get(TESTED_BYTES, -1))
        if figures:
            examination.figures.setdefault(unit.subject, {}).update(figures)
            covered.append(figures)
        if finding := _gap(unit, figures, least):
            accuse(examination, unit, finding)
    if covered:
        examination.facts.append(_coverage_fact(covered, examination.group.device_kind))
    model = find_gpu(examination.group.hardware)
    if model and examination.measured:
        gb_s, rated = median(examination.comparison.medians.tolist()), model.memory_bandwidth_gb_s
        examination.facts.append(
            f"The median bandwidth, {figure(gb_s)} GB/s, is {gb_s / rated:.0%} of the rated {rated:,} GB/s"
        )


def _figures(attempt: Attempt) -> dict[str, float]:
    reported = outcome.figures if (outcome := outcome_of(attempt)) else {}
    free, tested = reported.get(FREE_BYTES, 0), reported.get(TESTED_BYTES, -1)
    if free < 1 or tested < 0:
        return {}
    figures = {
        name: reported[name] for name in (FREE_BYTES, TESTED_BYTES, PATTERN_PASSES) if name in reported
    }
    return figures | {COVERAGE: min(tested / free, 1.0)}


def _gap(unit: Unit, figures: dict[str, float], least: float) -> Finding | None:
    def untested(kind: Kind, reason: str, measured: float | None, expected: float, of: str) -> Finding:
        return Finding(
            unit.subject, State.UNTESTED, kind, reason, Action.RETEST, None, measured, expected, of
        )

    if not figures:
        reason = "it did not report how much of its memory was tested"
        return untested(Kind.NO_DATA, reason, None, least, "of free memory")
    free, coverage = figures[FREE_BYTES], figures[COVERAGE]
    size = unit.device.memory_bytes if unit.device and unit.device.kind is DeviceKind.GPU else None
    if size and free < _LEAST_FREE * size:
        reason = (
            f"only {size_text(free)} of its {size_text(size)} was free, so the rest was not tested; "
            "something else holds it"
        )
        return untested(Kind.BUSY, reason, free / size, _LEAST_FREE, "of its memory")
    if coverage < least:
        reason = (
            f"patterns covered only {_percent(coverage)} of its free memory "
            f"({size_text(figures[TESTED_BYTES])} of {size_text(free)}); expected {_percent(least)}"
        )
        return untested(Kind.NO_DATA, reason, coverage, least, "of free memory")
    return None


def _coverage_fact(covered: list[dict[str, float]], kind: DeviceKind) -> str:
    least, most = (_percent(pick(each[COVERAGE] for each in covered)) for pick in (min, max))
    span = least if least == most else f"{least} to {most}"
    whole = "each card's free memory" if kind is DeviceKind.GPU else "each device's budget of host RAM"
    return (
        f"Patterns covered {span} of {whole}, {size_text(sum(each[TESTED_BYTES] for each in covered))} in all"
    )


def _percent(share: float) -> str:
    """Rounded down, so that a miss never reads as enough."""
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"
