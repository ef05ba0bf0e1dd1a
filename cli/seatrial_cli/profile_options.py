"""Reads the options of `seatrial profile` that take more than a type: times, a ratio, and a card's model."""

import math
import time
from contextlib import suppress
from datetime import datetime

from seatrial_analysis.delivery import model_matches
from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import GPUS, GpuModel
from seatrial_analysis.inventory import Device, DeviceKind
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


def oversubscription_of(text: str) -> float:
    down, _, up = text.partition(":")
    with suppress(ValueError, ZeroDivisionError):
        if 1 <= (ratio := float(down) / float(up or 1)) < math.inf:
            return ratio
    raise InputError(f"--oversubscription is at least 1: give 2 for 2:1, not {text[:80]!r}")


def gpu_named(text: str) -> str:
    """The catalogue's card that an order for this would accept. Of several, the one whose name says so."""
    asked = _words(text)
    matches = [card.name for card in GPUS.values() if _is_ordered(text, card)]
    spelled = [name for name in matches if asked - {"SXM"} <= _words(name)]
    exact = [name for name in spelled if asked == _words(name)]
    if len(nearest := exact or spelled or matches) == 1:
        return nearest[0]
    raise InputError(
        f"--gpu-model {text[:80]!r} names {'several cards' if nearest else 'no known card'}: "
        f"choose from {', '.join(nearest or GPUS)}"
    )


def _is_ordered(text: str, card: GpuModel) -> bool:
    device = Device("", DeviceKind.GPU, card.name, memory_bytes=card.memory_gb * 2**30)
    return model_matches(text, device)


def _words(name: str) -> set[str]:
    return set(name.upper().replace("-", " ").split()) - {"NVIDIA", "TESLA"}
