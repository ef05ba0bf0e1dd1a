"""The packed form in which iterations travel and are stored."""

import math
import struct

_RECORD = struct.Struct("<IIfffd")
RECORD_BYTES = _RECORD.size
# The same layout for numpy, which agents need not load.
RECORD_FIELDS = [
    ("rank", "<u4"),
    ("index", "<u4"),
    ("value", "<f4"),
    ("seconds", "<f4"),
    ("compute_seconds", "<f4"),
    ("ended_at_s", "<f8"),
]


def pack(
    rank: int, index: int, value: float, seconds: float, compute_seconds: float | None, ended_at_s: float
) -> bytes:
    compute_seconds = math.nan if compute_seconds is None else compute_seconds
    return _RECORD.pack(rank, index, value, seconds, compute_seconds, ended_at_s)


def values(records: bytes) -> list[float]:
    return [record[2] for record in _RECORD.iter_unpack(records)]
