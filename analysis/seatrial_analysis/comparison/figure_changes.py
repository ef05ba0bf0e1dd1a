"""The figures of one stage in two runs, and those that moved beyond the noise. Higher is better in all."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from seatrial_analysis.comparison.records import GroupSetup, StageSetup
from seatrial_analysis.findings import FLEET, STORAGE, State
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.links.results import LinkMatrix
from seatrial_analysis.models.results import Interval, ScalePoint
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import GroupResult, StageResult, UnitResult
from seatrial_analysis.stats.outliers import CPU_TOLERANCE, GPU_TOLERANCE, MIN_PEERS, Tolerance
from seatrial_analysis.stats.shifts import as_change, deviations_for, error_of_median, find_shifts
from seatrial_analysis.storage.results import StorageResult
from seatrial_analysis.wording import count

# Routes and neighbours' traffic differ from one run to the next. A small message takes microseconds.
_LINK_TOLERANCE = Tolerance(floor=0.10, cap=0.20)
_SMALL_MESSAGE_FLOOR, _SMALL_MESSAGE_BYTES = 0.30, 16 << 20
_JOB_FLOOR = 0.05
_STORAGE_FLOOR = 0.20  # it has other users
_DEVIATIONS_PER_INTERVAL = 2 * 1.96


@dataclass(frozen=True, slots=True)
class FigureChange:
    subject: str  # as the later run names it
    stage: str
    title: str
    before: float
    after: float
    unit: str
    change: float  # as a share of `before`
    noise: float  # the largest loss that would not count
    direction: str  # "regression", "improvement" or "same"
    uuid: str | None = None
    serial: str | None = None


@dataclass(frozen=True, slots=True)
class Side:
    setup: StageSetup
    result: StageResult
    accused: Collection[str] = ()  # the run's nodes with a finding, of their own or of a card


@dataclass(slots=True)
class StageChanges:
    fleet: list[FigureChange] = field(default_factory=list)  # moved or not
    units: list[FigureChange] = field(default_factory=list)  # those that moved
    compared_units: int = 0
    unlike: list[str] = field(default_factory=list)  # the earlier run's results that have no like, and why
    held_back: set[str] = field(default_factory=set)  # nodes whose figures were not their own


def compare_stage(before: Side, after: Side) -> StageChanges:
    if before.result.storage:
        return _compare_storage(before, after)
    changes = StageChanges()
    later_groups = _groups(after)
    for setup, group in _groups(before):
        like = [each for own, each in later_groups if _is_like(own, setup)]
        if like:
            # Nodes with and without all their cards are groups of their own: take the one with these units.
            keys = {_key(unit) for unit in group.units}
            later = max(like, key=lambda each: sum(_key(unit) in keys for unit in each.units))
            _compare_group(changes, before, after, group, later, setup.device_kind)
        else:
            changes.unlike.append(
                _why_unlike(f"{group.title} on {group.hardware}", setup, [s for s, _ in later_groups])
            )
    later_points = _points(after)
    for title, setup, point in _points(before):
        same_count = [(own, each) for _, own, each in later_points if each.gpus == point.gpus]
        if found := next((each for own, each in same_count if _is_like(own, setup)), None):
            error = math.hypot(_error(point.throughput), _error(found.throughput))
            limit = max(as_change(_floor(setup.device_kind, _JOB_FLOOR)), deviations_for(1) * error)
            changes.fleet += _change(after, title, point.throughput.value, found.throughput.value, limit)
        else:
            changes.unlike.append(
                _why_unlike(title, setup, [s for s, _ in same_count if s.title == setup.title])
            )
    return changes


def _compare_storage(before: Side, after: Side) -> StageChanges:
    changes = StageChanges()
    if not any(_is_like(one, other) for one in before.setup.groups for other in after.setup.groups):
        changes.unlike += (_why_unlike(each.title, each, after.setup.groups) for each in before.setup.groups)
        return changes
    later = {each.target: _storage_figures(each) for each in after.result.storage}
    for result in before.result.storage:
        was, now = _storage_figures(result), later.get(result.target, {})
        for title in (each for each in was if each in now):
            moved = _change(
                after, f"{result.target}: {title}", was[title], now[title], as_change(_STORAGE_FLOOR)
            )
            changes.fleet += (replace(each, subject=STORAGE + result.target) for each in moved)
        if was and was.keys().isdisjoint(now):
            changes.unlike.append(f"{result.target} has no like result in the later run")
    return changes


def _storage_figures(result: StorageResult) -> dict[str, float]:
    figures = {}
    for read in (each for each in result.totals if not each.cached):
        figures[f"{read.mode} reads on {count(read.nodes, 'node')}"] = read.total_gb_s
    for each in result.checkpoints:
        figures[f"checkpoints of {count(each.ranks, 'rank')}"] = each.write_gb_s
    for fed in (each for each in result.feeding if each.target == result.target and not each.cached):
        figures[f"{fed.mode} reads for {count(fed.gpus, 'accelerator')}"] = fed.images_per_s.value
    return figures


def differences(
    before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[tuple[str, str | None, str | None]]:
    for name in sorted({*before, *after}):
        if before.get(name) != after.get(name):
            yield name, before.get(name), after.get(name)


def _is_like(one: GroupSetup, other: GroupSetup) -> bool:
    return (one.hardware, one.settings) == (other.hardware, other.settings)


def _why_unlike(title: str, setup: GroupSetup, others: Sequence[GroupSetup]) -> str:
    if not others:
        return f"{title} has no result in the later run"
    other = next((each for each in others if each.hardware == setup.hardware), None)
    if other is None:
        return f"{title} is not compared with {others[0].hardware}"
    return f"{title} ran under other settings: " + ", ".join(
        f"{name} was {(was or 'unset')[:60]}, and is {(now or 'unset')[:60]}"
        for name, was, now in differences(setup.settings, other.settings)
    )


def _groups(side: Side) -> list[tuple[GroupSetup, GroupResult]]:
    setups = {(each.title, each.hardware): each for each in side.setup.groups}
    return [
        (setups[group.title, group.hardware], group)
        for group in side.result.groups
        if (group.title, group.hardware) in setups and any(map(_has_figure, group.units))
    ]


def _points(side: Side) -> list[tuple[str, GroupSetup, ScalePoint]]:
    setups = {task: each for each in side.setup.groups for task in each.tasks}
    return [
        (f"{setups[point.task].title} on {count(point.gpus, 'device')}", setups[point.task], point)
        for model in side.result.models
        for point in model.points
        if point.task in setups
    ]


def _has_figure(unit: UnitResult) -> bool:
    return (unit.median or 0) > 0 and unit.state in (None, State.WARNING)


def _key(unit: UnitResult) -> str:
    return unit.uuid or unit.subject


def _floor(kind: DeviceKind, least: float) -> float:
    return max(least, CPU_TOLERANCE.floor) if kind is DeviceKind.CPU else least


def _error(interval: Interval) -> float:
    if interval.low is None or interval.high is None or interval.value <= 0:
        return 0.0
    return (interval.high - interval.low) / interval.value / _DEVIATIONS_PER_INTERVAL


def _change(side: Side, title: str, was: float | None, now: float | None, limit: float) -> list[FigureChange]:
    """None where either figure is unknown."""
    if not (was and now and was > 0 and now > 0 and math.isfinite(now / was)):
        return []
    step = math.log(now) - math.log(was)
    direction = "same" if abs(step) <= limit else "regression" if step < 0 else "improvement"
    figures = was, now, side.result.unit, now / was - 1, -math.expm1(-limit)
    return [FigureChange(FLEET, side.result.name, title, *figures, direction)]


def _compare_group(
    changes: StageChanges, before: Side, after: Side, group: GroupResult, later: GroupResult, kind: DeviceKind
) -> None:
    tolerance = _LINK_TOLERANCE if after.result.scope is Scope.CLUSTER else GPU_TOLERANCE
    tolerance = CPU_TOLERANCE if kind is DeviceKind.CPU else tolerance
    old = {_key(unit): unit for unit in group.units if _has_figure(unit)}
    new = {_key(unit): unit for unit in later.units if _has_figure(unit)}
    title = f"{later.title} on {later.hardware}"
    held_back = _held_back(before, group) | _held_back(after, later)
    if old.keys() - held_back and new.keys() - held_back:
        changes.held_back |= held_back & old.keys() & new.keys()
        old, new = ({key: unit for key, unit in each.items() if key not in held_back} for each in (old, new))

    def figures(side: Side, units: Sequence[UnitResult]) -> tuple[list[float], list[float]]:
        return [math.log(u.median or 1) for u in units], [side.setup.noise.get(u.subject, 0.0) for u in units]

    if matched := [key for key in new if key in old]:
        was, was_noise = figures(before, [old[key] for key in matched])
        now, now_noise = figures(after, [new[key] for key in matched])
        steps = [b - a for a, b in zip(was, now, strict=True)]
        shifts = find_shifts(steps, list(map(math.hypot, was_noise, now_noise)), tolerance)
        changes.compared_units += len(matched)
        for index, limit in shifts.moved.items():
            unit = new[matched[index]]
            for each in _change(after, later.title, old[matched[index]].median, unit.median, limit):
                changes.units.append(replace(each, subject=unit.subject, uuid=unit.uuid, serial=unit.serial))
    if matched and (len(matched) >= MIN_PEERS or len(matched) == len(new)):
        # Of the same units on both sides, so that a new mix of cards is no change of speed.
        middle = math.exp(statistics.median(was))
        for each in _change(after, title, middle, middle * math.exp(shifts.common), shifts.common_limit):
            changes.fleet.append(each if shifts.together else replace(each, direction="same"))
    else:
        sides = figures(before, list(old.values())), figures(after, list(new.values()))
        # Sound cards differ from each other, which a few of them do not show.
        unseen = as_change(tolerance.cap) / math.sqrt(min(len(old), len(new)))
        error = math.hypot(*(error_of_median(*side) for side in sides))
        limit = max(as_change(tolerance.floor), unseen, deviations_for(1) * error)
        first, second = (math.exp(statistics.median(values)) for values, _ in sides)
        changes.fleet += _change(after, f"{title} (other units)", first, second, limit)
    changes.fleet += _link_changes(after, group, later, kind)


def _held_back(side: Side, group: GroupResult) -> set[str]:
    """A pair runs at its worse end's pace: the nodes with no finding, all of whose partners had one."""
    if side.result.scope is not Scope.CLUSTER:
        return set()
    partners: dict[str, set[str]] = defaultdict(set)
    for link in (link for matrix in group.links for link in matrix.links if link.gb_s):
        partners[link.source].add(link.target)
        partners[link.target].add(link.source)
    return {
        node
        for node, others in partners.items()
        if node not in side.accused and all(each in side.accused for each in others)
    }


def _link_changes(
    side: Side, group: GroupResult, later: GroupResult, kind: DeviceKind
) -> Iterator[FigureChange]:
    sweep = {(each.collective, each.size_bytes): each.busbw_gb_s for each in group.sweep}
    for point in later.sweep:
        least = _SMALL_MESSAGE_FLOOR if point.size_bytes < _SMALL_MESSAGE_BYTES else _LINK_TOLERANCE.floor
        title = f"{point.collective} of {point.size_bytes:,} bytes on {later.hardware}"
        was = sweep.get((point.collective, point.size_bytes))
        yield from _change(side, title, was, point.busbw_gb_s, as_change(_floor(kind, least)))
    rates = {each.title: _median_rate(each) for each in group.links if each.node is None}
    for matrix in (each for each in later.links if each.node is None):
        limit = as_change(_floor(kind, _LINK_TOLERANCE.floor))
        yield from _change(
            side, f"{matrix.title}: the median link", rates.get(matrix.title), _median_rate(matrix), limit
        )


def _median_rate(matrix: LinkMatrix) -> float | None:
    """Of those that were found sound: a slow link has its own finding, and is tested more often."""
    rates = [link.gb_s for link in matrix.links if link.gb_s and link.state is None]
    return statistics.median(rates) if rates else None
