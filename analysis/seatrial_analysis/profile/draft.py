"""Gathers a section. A figure that is unknown is left out, never shown as zero."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from seatrial_analysis.profile.amounts import amount
from seatrial_analysis.profile.report import Basis, Better, Cell, Chart, Column, Figure, Section, Table
from seatrial_analysis.profile.steps import JobSteps

TRACE, RUN, TELEMETRY, JOBS, OPTIONS = "trace", "run", "telemetry", "jobs", "options"
RECORD = "record a few steps of every rank with seatrial_recorder or the PyTorch profiler"

# Steps of one trace are closer to each other than two launches of a job are.
_GPU_NOISE, _CPU_NOISE, _ONE_STEP_NOISE = 0.012, 0.025, 0.05


@dataclass(slots=True)
class Draft:
    key: str
    title: str
    summary: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    to_collect: list[str] = field(default_factory=list)

    def measured(
        self,
        key: str,
        label: str,
        value: float | None,
        unit: str,
        source: str,
        *assumptions: str,
        better: Better | None = None,
        noise: float | None = None,
    ) -> None:
        self._add(Basis.MEASURED, key, label, value, unit, source, assumptions, better, noise)

    def modelled(
        self,
        key: str,
        label: str,
        value: float | None,
        unit: str,
        source: str,
        *assumptions: str,
        better: Better | None = None,
        noise: float | None = None,
    ) -> None:
        self._add(Basis.MODELLED, key, label, value, unit, source, assumptions, better, noise)

    def table(
        self,
        key: str,
        title: str,
        columns: Sequence[Column],
        rows: Iterable[Sequence[Cell]],
        basis: Basis,
        *assumptions: str,
        chart: Chart | None = None,
    ) -> None:
        if cells := tuple(tuple(map(_cell, row)) for row in rows):
            self.tables.append(Table(key, title, tuple(columns), cells, basis, _once(assumptions), chart))

    def section(self) -> Section:
        figures, tables = tuple(self.figures), tuple(self.tables)
        return Section(self.key, self.title, _once(self.summary), figures, tables, _once(self.to_collect))

    def _add(
        self,
        basis: Basis,
        key: str,
        label: str,
        value: float | None,
        unit: str,
        source: str,
        assumptions: Iterable[str],
        better: Better | None,
        noise: float | None,
    ) -> None:
        if value is not None and math.isfinite(value):
            self.figures.append(
                Figure(key, label, float(value), unit, basis, source, _once(assumptions), better, noise)
            )


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def share(part: float | None, whole: float | None) -> float | None:
    """For what only rounding can take outside 0 to 1."""
    value = ratio(part, whole)
    return None if value is None else min(max(value, 0.0), 1.0)


def mean(values: Iterable[float | None]) -> float | None:
    """Of those that are known."""
    known = [value for value in values if value is not None]
    return ratio(sum(known), len(known))


def step_noise(steps: JobSteps) -> float:
    """The standard error of what follows from the step's length, as a share of it."""
    if steps.step_noise is None:
        return _ONE_STEP_NOISE
    return max(_GPU_NOISE if steps.on_gpu else _CPU_NOISE, steps.step_noise)


def seconds_text(seconds: float) -> str:
    return amount(seconds, "s")


def _once(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, sentences)))


def _cell(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return float(cell) if math.isfinite(cell) else None
    return cell
