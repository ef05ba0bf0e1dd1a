"""A profile, as every view draws it and as a baseline keeps it. Keys are a contract; labels are not."""

from dataclasses import dataclass
from enum import StrEnum

from seatrial_analysis.findings import Finding, Note, Verdict

Cell = str | int | float | None  # None is unknown
SHARE = "share"  # as a unit: 0.25, shown as 25%. Views also scale "s", "B", "B/s", "FLOP/s" and "J"
TRACE, RUN, TELEMETRY, JOBS, OPTIONS = "trace", "run", "telemetry", "jobs", "options"  # a figure's sources


class Basis(StrEnum):
    MEASURED = "measured"
    MODELLED = "modelled"


class Better(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"


class Chart(StrEnum):
    """How a table is drawn, beside being listed."""

    BARS = "bars"  # the first column names each bar, and the `charted` columns are its lengths
    LINE = "line"  # the first column is x
    ROOFLINE = (
        "roofline"  # columns `intensity` and `flop_s`, under the section's `peak_flop_s` and `peak_b_s`
    )


@dataclass(frozen=True, slots=True)
class Figure:
    key: str  # unique in its section
    label: str
    value: float
    unit: str
    basis: Basis
    source: str
    assumptions: tuple[str, ...] = ()  # a modelled figure has at least one
    better: Better | None = None  # None: a change is no regression, either way
    noise: float | None = None  # how far it may stray by chance, as a share of it


@dataclass(frozen=True, slots=True)
class Column:
    key: str
    label: str
    unit: str = ""
    charted: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    key: str  # unique in its section
    title: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]  # the most telling first, unless they have an order of their own
    basis: Basis
    assumptions: tuple[str, ...] = ()
    chart: Chart | None = None


@dataclass(frozen=True, slots=True)
class Section:
    key: str
    title: str
    summary: tuple[str, ...] = ()  # its answer, a sentence each
    figures: tuple[Figure, ...] = ()
    tables: tuple[Table, ...] = ()
    to_collect: tuple[str, ...] = ()  # for what the inputs cannot support: what would, and how to get it


@dataclass(frozen=True, slots=True)
class Profile:
    verdict: Verdict
    summary: str
    inputs: tuple[str, ...]  # what was read, a line each
    # Bottlenecks, sensitivity, sizing, topology; jobs, compute, memory, communication, storage, efficiency.
    sections: tuple[Section, ...]
    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    simulated: bool = False
