"""Reads the options of `seatrial profile` that take more than a type: times, and a card's model."""

import math
import time
from datetime import datetime

from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import GPUS
from seatrial_formats.readers.jobs.times import span_s


def moment_at(text: str, option: str) -> float:
    """A date and time, local unless it has an offset, or how long ago."""
    text = text.strip()
    try:
        if text.lower() == "now":
            return time.time()
        if not text[-1:].isalpha() or "T" in text or "-" in text[1:]:
            return datetime.fromisoformat(text).timestamp()
        if math.isfinite(ago_s := span_s(text)) and ago_s >= 0:
            return time.time() - ago_s
    except (ValueError, OverflowError, OSError):
        pass
    raise InputError(f"{option} takes how long ago, such as 6h or 7d, or 2026-03-01T09:00, not {text[:80]!r}")


def gpu_named(text: str) -> str:
    """The catalogue's name that has all these words."""

    def words(name: str) -> set[str]:
        own = set(name.upper().replace("-", " ").split()) - {"NVIDIA", "TESLA"}
        return own | ({"SXM"} if not own & {"PCIE", "NVL"} else set())

    asked = set(text.upper().replace("-", " ").split()) - {"NVIDIA", "TESLA"}
    matches = [name for name in GPUS if asked and asked <= words(name)]
    exact = [name for name in matches if words(name) - {"SXM"} == asked]
    if len(exact or matches) == 1:
        return (exact or matches)[0]
    raise InputError(
        f"--gpu-model {text[:80]!r} names {'several cards' if matches else 'no known card'}: "
        f"choose from {', '.join(matches or GPUS)}"
    )
