"""Which unit a column's label names, if it is a known one. What is in brackets may be no unit at all."""

import re

from seatrial_formats.readers.time_units import UNIT_WORDS

_PREFIX = "(?P<prefix>[kmgtp]i?|[unµμ]|)"
_RATE = "(?P<rate>ps|/s|/sec|/second)?"
_SPELLINGS = {
    "flop/s": "flops",
    "op/s": "ops",
    "flop": "flop",
    "op": "op",
    "b": "bits?|(?-i:b)",
    "B": "bytes?|(?-i:B)",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "Hz": "hz",
    "W": "w|watts?",
    "J": "j|joules?",
    "%": "%",
    "sample": "samples?|images?|imgs?",
    "token": "tokens?|toks?",
    "step": "steps?|it|iters?|iterations?",
}
_UNITS = {
    name: re.compile(f"{_PREFIX}(?:{spellings}){_RATE}", re.IGNORECASE)
    for name, spellings in _SPELLINGS.items()
}


def known_unit(label: str) -> str | None:
    """In one spelling. Case tells only bits from bytes, and milli from mega."""
    label = "".join(label.split())
    above, _, below = label.partition("/")
    if unit := _simple_unit(label):
        return unit
    parts = _simple_unit(above), _simple_unit(below)
    return "/".join(filter(None, parts)) if all(parts) else None


def _simple_unit(label: str) -> str | None:
    for name, pattern in _UNITS.items():
        if found := pattern.fullmatch(label):
            prefix = found["prefix"]
            prefix = prefix if prefix == "M" else prefix.casefold().replace("μ", "u")
            return f"{prefix}{name}{'/s' if found['rate'] and not name.endswith('/s') else ''}"
    # A lone letter may be anything: M is millions.
    return UNIT_WORDS.get(label.casefold()) if len(label) > 1 else None
