"""How a profile's values are written, and how its assumptions are numbered."""

import math
from collections.abc import Sequence
from itertools import groupby

from seatrial_analysis.profile.report import SHARE, Cell, Section
from seatrial_analysis.wording import duration, figure, listed

UNKNOWN = "unknown"
_PREFIXES = ((1e18, "E"), (1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_SCALED = ("B", "B/s", "FLOP/s", "FLOP", "J")
_JOINED = ("", "x", ":1")
_LONG_S, _DAY_S = 120, 86_400
_SHOWN = 5


def amount(value: Cell, unit: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if unit == SHARE:
        return f"{value:.1%}"
    if unit == "s":
        return _time(value)
    if unit in _SCALED:
        size, prefix = next((each for each in _PREFIXES if abs(value) >= each[0]), (1, ""))
        return f"{figure(value / size)} {prefix}{unit}"
    return f"{figure(value)}{'' if unit in _JOINED else ' '}{unit}"


def seconds_text(seconds: float) -> str:
    return amount(seconds, "s")


def capitalised(text: str) -> str:
    """Unlike str.capitalize, it leaves "GPU" alone."""
    return text[:1].upper() + text[1:]


def some(names: Sequence[str]) -> str:
    more = [f"{len(names) - _SHOWN:,} more"] if len(names) > _SHOWN else []
    return listed([*names[:_SHOWN], *more])


def cell_text(value: Cell, unit: str) -> str:
    """A unit that is not scaled stands in the column's heading."""
    return amount(value, unit if unit in (SHARE, "s", *_SCALED) else "")


def heading(label: str, unit: str) -> str:
    is_told = not unit or unit in (SHARE, "s", *_SCALED) or unit.lower() in label.lower()
    return label if is_told else f"{label} ({unit})"


def assumptions_of(section: Section) -> list[str]:
    """Each once. A view marks a figure with their numbers, from 1."""
    stated = [each.assumptions for each in section.figures] + [each.assumptions for each in section.tables]
    return list(dict.fromkeys(text for texts in stated for text in texts))


def mark(basis: str, own: Sequence[str], assumptions: Sequence[str]) -> str:
    numbers = sorted({assumptions.index(text) + 1 for text in own})
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - each[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"{basis} [{', '.join(spans)}]" if spans else basis


def _time(seconds: float) -> str:
    size = abs(seconds)
    if size >= 3 * _DAY_S:
        return f"{figure(seconds / _DAY_S)} d"
    if size >= _LONG_S:
        return "-" * (seconds < 0) + duration(size)
    if size >= 1 or not size:
        return f"{figure(seconds)} s"
    return f"{figure(seconds * 1e3)} ms" if size >= 1e-3 else f"{figure(seconds * 1e6)} us"
