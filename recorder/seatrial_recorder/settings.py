"""A recorder's arguments, checked."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

# The first step shows whose loop it is, and one more warms the profiler up.
_EARLIEST_START = 2
_MOST_STEPS = 1000
_AMOUNTS = ("samples_per_step", "model_flops_per_sample")


@dataclass(frozen=True, slots=True)
class Settings:
    folder: Path
    start: int
    steps: int
    amounts: dict[str, float | None]


def check_settings(positional: Sequence[Any], options: Mapping[str, Any]) -> Settings:
    """Raises ValueError."""
    folder, *stray = positional
    names = ("start", "steps", *_AMOUNTS)
    if stray or options.keys() - names:
        wrong = (
            "only the folder comes without a name" if stray else f"{min(options.keys() - names)} is unknown"
        )
        raise ValueError(f"{wrong}; the other arguments are {', '.join(names)}")
    if not isinstance(folder, str | os.PathLike) or "://" in os.fsdecode(folder):
        raise ValueError(f"the folder must be a path in a mounted file system, not {folder!r:.80}")
    start, steps = options["start"], options["steps"]
    if not _is(start, Integral) or start < 0:
        raise ValueError(f"start must be a whole number from 0 on, not {start!r:.80}")
    if not _is(steps, Integral) or not 1 <= steps <= _MOST_STEPS:
        raise ValueError(f"steps must be a whole number from 1 to {_MOST_STEPS}, not {steps!r:.80}")
    amounts = {name: _amount(name, options[name]) for name in _AMOUNTS}
    # Absolute, since the job may change its directory.
    path = Path(os.fsdecode(folder)).expanduser().absolute()
    return Settings(path, max(int(start), _EARLIEST_START), int(steps), amounts)


def _amount(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not (_is(value, Real) and math.isfinite(value) and 0 < value < 1e30):
        raise ValueError(f"{name} must be a positive number, not {value!r:.80}")
    return float(value)


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
