"""Baseline files: a run's record, or a profile, as self-contained, versioned JSON."""

import json
import math
from dataclasses import asdict
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from seatrial_analysis.comparison.records import RunRecord
from seatrial_analysis.errors import InputError
from seatrial_analysis.profile.report import Profile
from seatrial_formats.readers.text import display_name, read_text

FORMAT_VERSION = 1
_KINDS: dict[str, type[RunRecord | Profile]] = {"run": RunRecord, "profile": Profile}
MAX_BASELINE_BYTES = 256 << 20
_HEAD_BYTES = 200


@cache
def _adapter(kind: str) -> TypeAdapter[RunRecord | Profile]:
    return TypeAdapter(_KINDS[kind])


def render_baseline(record: RunRecord, release: str) -> str:
    head = {"format": FORMAT_VERSION, "kind": "run", "release": release, "simulated": record.run.simulated}
    document = head | _adapter("run").dump_python(record, mode="json")
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def render_profile(profile: Profile, release: str) -> str:
    """Its JSON report is its baseline."""
    head = {"format": FORMAT_VERSION, "kind": "profile", "release": release}
    return json.dumps(head | asdict(profile), indent=2, allow_nan=False) + "\n"


def read_baseline(path: str) -> RunRecord | Profile:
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
    if document["kind"] not in list(_KINDS):
        raise InputError(
            f"{name} is a baseline of the kind {document['kind']!r:.60}, not of a run or a profile"
        )
    try:
        return _adapter(document["kind"]).validate_python(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:200]
        raise InputError(f"{name} is damaged at {place}: {problem['msg'][:200]}") from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is no finite number")
    return number


def is_profile(path: str) -> bool:
    """By its first bytes. An empty file counts, since nothing is lost with it."""
    try:
        with Path(path).open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return not head or b'"kind": "profile"' in head
