"""Numbers as people write them. It loads no numpy, since `--help` waits for it."""

import re
from enum import StrEnum


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


_NO_VALUE = re.compile(
    r"|[-\u2013\u2014?]+|[-+]?(nan|inf|infinity|\u221e)|\[?(n/?a|n\.a\.|not supported)\]?|<na>|null|none"
    r"|unknown|missing|error|fail|failed|timeout|#(n/a|div/0!|value!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)
_TYPOGRAPHY = str.maketrans("\u00a0\u2009\u202f\u2019\u2212\uff0e\uff0c\uff0d", "   '-.,-")
_UNIT = re.compile(r"(.*\d) *((?:[^\W\d]|%)[^\d\s.,]{0,15})")
_FORMS = {
    DecimalMark.POINT: re.compile(
        r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?[1-9]\d{0,2}([, '])\d{3}(?:\1\d{3})*(?:\.\d*)?"
    ),
    DecimalMark.COMMA: re.compile(
        r"[-+]?(?:\d+,?\d*|,\d+)(?:[eE][-+]?\d+)?|[-+]?[1-9]\d{0,2}([. '])\d{3}(?:\1\d{3})*(?:,\d*)?"
    ),
}
_TO_PYTHON = {
    DecimalMark.POINT: str.maketrans("", "", ", '"),
    DecimalMark.COMMA: str.maketrans(",", ".", ". '"),
}


def is_no_value(text: str) -> bool:
    return _NO_VALUE.fullmatch(text) is not None


def readings(text: str, marks: tuple[DecimalMark, ...] = tuple(DecimalMark)) -> dict[DecimalMark, float]:
    """The number under each decimal mark that makes it one."""
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    return {mark: float(text.translate(_TO_PYTHON[mark])) for mark in marks if _FORMS[mark].fullmatch(text)}


def split_unit(text: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as "701 TFLOPS"."""
    match = _UNIT.fullmatch(text.translate(_TYPOGRAPHY))
    return (match[1], match[2]) if match else None
