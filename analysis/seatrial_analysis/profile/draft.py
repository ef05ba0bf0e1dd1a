"""Gathers a section. A figure that is unknown is left out, never shown as zero."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seatrial_analysis.profile.report import Basis, Better, Cell, Chart, Column, Figure, Section, Table

RECORD = "record a few steps of every rank with seatrial_recorder or the PyTorch profiler"


@dataclass(frozen=True, slots=True)
class _FigureAdder:
    basis: Basis
    figures: list[Figure]

    def __call__(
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
        if value is not None and math.isfinite(value):
            plain = value if isinstance(value, int) else float(value)  # and not numpy's
            self.figures.append(
                Figure(key, label, plain, unit, self.basis, source, _once(assumptions), better, noise)
            )


class Draft:
    def __init__(self, key: str, title: str) -> None:
        self.key, self.title = key, title
        self.summary: list[str] = []
        self.figures: list[Figure] = []
        self.tables: list[Table] = []
        self.to_collect: list[str] = []
        self.measured = _FigureAdder(Basis.MEASURED, self.figures)
        self.modelled = _FigureAdder(Basis.MODELLED, self.figures)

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


def _once(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, sentences)))


def _cell(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return float(cell) if math.isfinite(cell) else None
    return cell
