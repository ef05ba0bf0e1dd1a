"""The values of sacct's fields. Each function raises ValueError for text that is no such value."""

import math
import re
from datetime import datetime
from functools import lru_cache

from seatrial_formats.readers.jobs.records import MAX_GPUS

# A number or SLUID; then an array's task or waiting tasks, or a component; then a step, or a cut's mark.
JOB_ID = re.compile(r"(?:\d+|s[0-9A-Z]{13})(?:_\d*|_\[.*|\+\d{1,6})?(?:\..*|\+)?")
STATE = re.compile(r"[A-Z_]{4,}(?: |\+|$)")
STATES = frozenset(
    {
        *("BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "CONFIGURING", "DEADLINE", "FAILED"),
        *("NODE_FAIL", "OUT_OF_MEMORY", "PENDING", "PREEMPTED", "REQUEUED", "RESIZING", "REVOKED"),
        *("RUNNING", "SUSPENDED", "TIMEOUT"),
    }
)
_NO_TIME = frozenset({"", "Unknown", "None", "N/A", "INVALID"})
_CLOCK = re.compile(r"(?:(\d{1,5})(?:-| days?,? ))?(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d(?:\.\d+)?)")
_TRES_GPUS = re.compile(r"(?:^|,)gres/gpu(:[^=,]+)?=(\d+(?:\.\d+)?)(K?)(?=,|$)")
# Old releases show the number of the plugin in place of "gpu".
_GRES_GPUS = re.compile(r"(?:^|,)(?:gres[:/])?(?:gpu|7696487)(?::[^:,(]+)??(?:[:=](\d+))?(?=,|\(|$)")
_EPOCH = datetime(1970, 1, 1)


def moment_s(text: str) -> float:
    if text in _NO_TIME:
        return math.nan
    if text.isdigit() and len(text) in (1, 10):
        return float(text) or math.nan
    if len(text) < len("2025-01-31T12:00"):
        raise ValueError(text)
    found = datetime.fromisoformat(text)
    return ((found.replace(tzinfo=None) if found.tzinfo else found) - _EPOCH).total_seconds()


@lru_cache(maxsize=1 << 16)
def elapsed_s(text: str) -> float:
    """[days-][hours:]minutes:seconds, or whole seconds."""
    if text in _NO_TIME:
        return math.nan
    if text.isdigit() and len(text) <= 10:
        return float(text)
    if not (match := _CLOCK.fullmatch(text)):
        raise ValueError(text)
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


@lru_cache(maxsize=1 << 14)
def tres_gpus(text: str) -> float:
    """NaN where the list is empty, or was cut before it told."""
    is_cut = text.endswith("+")
    if not text:
        return math.nan
    if "=" not in text and not is_cut:
        raise ValueError(text)
    counts = {kind: float(number) * (1024 if kilo else 1) for kind, number, kilo in _TRES_GPUS.findall(text)}
    if sum(counts.values()) > MAX_GPUS:
        raise ValueError(text)
    # The untyped entry is the total of the typed ones.
    return counts.get("", math.nan if is_cut else sum(counts.values()))


@lru_cache(maxsize=1 << 10)
def gres_gpus(text: str) -> float:
    if text.endswith("+"):
        return math.nan
    gpus = sum(float(number or 1) for number in _GRES_GPUS.findall(text))
    if gpus > MAX_GPUS:
        raise ValueError(text)
    return gpus


def job_id(text: str) -> str:
    if not JOB_ID.fullmatch(text):
        raise ValueError(text)
    return text


def state(text: str) -> str:
    if not STATE.match(text):
        raise ValueError(text)
    return text
