"""Jobs from `sacct --json`, one at a time, since each takes kilobytes."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from seatrial_analysis.errors import InputError
from seatrial_formats.readers.jobs.records import Gatherer, JobFile
from seatrial_formats.readers.jobs.slurm_fields import tres_gpus

_JOBS = re.compile(r'"jobs"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_BATCH_LINES = 4096
_MOST_JOB_CHARACTERS = 64 << 20
_UNSET = 0xFFFFFFFE  # Slurm's NO_VAL; INFINITE is one more


def read_sacct_json(lines: Iterator[str], file_name: str) -> JobFile:
    gatherer = Gatherer(file_name)
    for number, job in enumerate(_jobs(lines, file_name), start=1):
        try:
            _add(job, gatherer)
        except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise InputError(
                f"{file_name}: job {number} lacks the ID, times, state or resources that sacct --json gives; "
                "this is other JSON"
            ) from error
    return gatherer.finish([], in_epochs=True)


def _jobs(lines: Iterator[str], file_name: str) -> Iterator[Any]:
    text = "".join(islice(lines, _BATCH_LINES))
    if not (opening := _JOBS.search(text)):
        raise InputError(f'{file_name}: this is JSON with no list of "jobs", so not from sacct --json')
    decoder, at, read = json.JSONDecoder(), opening.end(), 0
    while True:
        at = gap.end() if (gap := _BETWEEN.match(text, at)) else at
        if text.startswith("]", at):
            return
        try:
            job, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            # Doubling keeps a job with many steps from being parsed many times.
            more = "".join(islice(lines, max(_BATCH_LINES, text.count("\n", at))))
            if not more or len(text) - at > _MOST_JOB_CHARACTERS:
                raise InputError(
                    f"{file_name}: the JSON is cut off or damaged in job {read + 1}; export it again"
                ) from error
            text, at = text[at:] + more, 0
        else:
            read += 1
            yield job


def _number(value: Any) -> float:
    """Newer releases wrap a number that may be unset."""
    if isinstance(value, dict):
        value = value["number"] if value.get("set", True) else None
    return float(value) if value is not None and 0 <= value < _UNSET else math.nan


def _gpus(resources: list[dict[str, Any]] | None) -> float:
    return tres_gpus(",".join(f"{r['type']}/{r.get('name')}={r['count']}" for r in resources or ()))


def _add(job: dict[str, Any], gatherer: Gatherer) -> None:
    times, state, het = job["time"], job["state"]["current"], job.get("het") or {}
    submit_s, eligible_s, start_s = (
        _number(times.get(name)) or math.nan for name in ("submission", "eligible", "start")
    )
    duration_s, gpus = _number(times["elapsed"]), _gpus(job["tres"].get("allocated"))
    leader = het.get("job_id")
    gatherer.add(
        (job.get("cluster", ""), str(leader or job["job_id"])),
        (job["job_id"] - leader) % (1 << 20) + 1 if leader else 0,
        _gpus(job["tres"].get("requested")) if math.isnan(gpus) else gpus,
        (duration_s, submit_s, eligible_s, start_s),
        state if isinstance(state, str) else state[0],
        never_started=not duration_s > 0 and math.isnan(start_s + gpus),
    )
