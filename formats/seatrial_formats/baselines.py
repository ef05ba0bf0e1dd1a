"""Baseline files: a run's record as self-contained, versioned JSON."""

import json
import math
from functools import cache

from pydantic import TypeAdapter, ValidationError

from seatrial_analysis.errors import InputError
from seatrial_analysis.records import RunRecord
from seatrial_formats.readers.text import display_name, read_text

FORMAT_VERSION = 1
KIND = "run"
MAX_BASELINE_BYTES = 256 << 20


@cache
def _adapter() -> TypeAdapter[RunRecord]:
    return TypeAdapter(RunRecord)


def render_baseline(record: RunRecord, release: str) -> str:
    head = {"format": FORMAT_VERSION, "kind": KIND, "release": release, "simulated": record.run.simulated}
    document = head | _adapter().dump_python(record, mode="json")
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def read_baseline(path: str) -> RunRecord:
    text, name = read_text(path, limit_bytes=MAX_BASELINE_BYTES), display_name(path)
    try:
        document = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name} is not valid JSON ({str(error)[:200]}): `seatrial baseline` writes one"
        ) from None
    if not isinstance(document, dict) or type(document.get("format")) is not int or "kind" not in document:
        raise InputError(f"{name} is no baseline (a report is not one): `seatrial baseline RUN` writes one")
    if document["format"] > FORMAT_VERSION:
        raise InputError(
            f"{name} has format {document['format']}, and this release reads {FORMAT_VERSION}: upgrade"
        )
    if document["kind"] != KIND:
        raise InputError(f"{name} is a baseline of the kind {document['kind']!r:.60}, not of a run")
    try:
        return _adapter().validate_python(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:200]
        raise InputError(f"{name} is damaged at {place}: {problem['msg'][:200]}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is no finite number")
    return number
