"""Arithmetic on values that may be unknown."""

from collections.abc import Iterable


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


def total(values: Iterable[float | None], scale: float) -> float | None:
    """Unknown if any of them is."""
    each = list(values)
    return None if None in each else sum(filter(None, each)) * scale
