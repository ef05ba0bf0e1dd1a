"""Text from nodes and users, and figures that may be unknown, as every report writes them."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeGuard

from seatrial_analysis.models.results import Interval
from seatrial_analysis.wording import figure

UNKNOWN = "unknown"


def visible(text: str) -> str:
    """Spells out what XML forbids, a terminal obeys or a reader cannot see. Newlines and tabs stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def clipped(text: str, characters: int) -> str:
    """Cut in the middle, since names differ at their ends and so do logs."""
    if len(text) <= characters:
        return text
    head = (characters - 1) // 3
    return f"{text[:head]}…{text[head + 1 - characters :]}"


def known(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def percent(share: float) -> str:
    return f"{share:.1%}"


def milliseconds(seconds: float) -> str:
    return figure(seconds * 1000)


def utc_moment(unix_s: float) -> str:
    """A report travels to other time zones."""
    try:
        return f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError, OSError):
        return UNKNOWN


def shown(value: float | None, style: Callable[[float], str] = figure) -> str:
    return style(value) if known(value) else UNKNOWN


def bounds(interval: Interval | None, style: Callable[[float], str] = figure) -> str:
    """Empty where there is no confidence interval."""
    if interval and known(interval.value) and known(interval.low) and known(interval.high):
        return f"{style(interval.low)} to {style(interval.high)}"
    return ""
