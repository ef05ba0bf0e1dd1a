"""A chart's value axis. Places are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_STEPS = 5
_LEAST_SPAN = 1e-3  # of the largest value: a finer axis would magnify rounding
_TINY = 1e-12
_SUFFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True, slots=True)
class Axis:
    low: float
    high: float
    step: float

    def percent(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """Each one's place and label."""
        first, last = math.ceil(self.low / self.step), math.floor(self.high / self.step)
        values = [n * self.step for n in range(first, last + 1)]
        size, suffix = next(((s, x) for s, x in _SUFFIXES if self.step >= s), (1.0, ""))
        decimals = max(0, -math.floor(math.log10(self.step / size) + 1e-9))
        return [(self.percent(v), f"{v / size:z,.{decimals}f}{suffix}" if v else "0") for v in values]


def axis_over(values: Iterable[float]) -> Axis:
    """From the least value to the greatest, with round ticks. There is at least one value."""
    ordered = sorted(values)
    low, high = ordered[0], ordered[-1]
    least = max(abs(low), abs(high)) * _LEAST_SPAN
    if least < _TINY:
        return Axis(0.0, 1.0, 0.5)
    if high - low < least:
        low, high = low - least, high + least
    rough = (high - low) / _STEPS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return Axis(low, high, step)
