"""One file's jobs, as every reader of a job history gathers them."""

import re
import unicodedata
from array import array
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.errors import InputError

MAX_JOBS = 10_000_000
MAX_GPUS = 10_000_000
MAX_DURATION_S = 10 * 365 * 86_400

JOB = np.dtype(
    [
        ("gpus", "f8"),
        ("duration_s", "f8"),
        ("submit_s", "f8"),
        ("eligible_s", "f8"),
        ("start_s", "f8"),
        ("never_started", "?"),
        ("state", "i2"),  # an index of the file's `states`
        ("key", "i8"),  # a hash of the job's ID, or 0 for none
        ("component", "i4"),  # of a heterogeneous job, from 1; else 0
    ]
)
_MAX_STATES = 1000
_SYNONYMS = {"CANCELED": "CANCELLED", "OUT_OF_ME": "OUT_OF_MEMORY", "": "UNKNOWN"}
_CANCELLER = re.compile(r"( BY\b.*| B?\+|\+)$")


@dataclass(frozen=True, slots=True)
class JobFile:
    name: str
    jobs: NDArray[np.void]  # of JOB
    states: list[str]
    has_calendar: bool
    from_slurm: bool
    remarks: list[str]
    in_epochs: bool = False  # Slurm gave seconds since 1970, and not local times


@lru_cache(maxsize=4096)
def state_name(text: str) -> str:
    """Without who cancelled it, or the mark of a narrow column."""
    name = _CANCELLER.sub("", unicodedata.normalize("NFKC", text).strip(" \t.").upper())
    return _SYNONYMS.get(name, name)


@dataclass(slots=True)
class States:
    file_name: str
    indices: dict[str, int] = field(default_factory=dict)

    def index(self, text: str) -> int:
        found = self.indices.setdefault(state_name(text), len(self.indices))
        if found >= _MAX_STATES:
            raise InputError(
                f"{self.file_name}: more than {_MAX_STATES:,} different states; "
                "name the column of outcomes with --state"
            )
        return found


class Gatherer:
    """Slurm's jobs, one at a time, at 8 bytes a field."""

    def __init__(self, file_name: str) -> None:
        self._name, self._states = file_name, States(file_name)
        self._numbers, self._keys = array("d"), array("q")

    def add(
        self,
        identity: tuple[object, ...] | None,
        component: int,
        gpus: float,
        times_s: tuple[float, float, float, float],
        state: str,
        *,
        never_started: bool,
    ) -> None:
        """`times_s` are the duration, and the moments of submission, eligibility and start."""
        if len(self._keys) >= MAX_JOBS:
            raise InputError(f"{self._name}: more than the limit of {MAX_JOBS:,} jobs; take a shorter span")
        self._numbers.extend((gpus, *times_s, never_started, self._states.index(state), component))
        self._keys.append(hash(identity) if identity else 0)

    def finish(self, remarks: list[str], *, in_epochs: bool) -> JobFile:
        jobs = np.zeros(len(self._keys), JOB)
        names = [name for name in JOB.names or () if name != "key"]
        for name, values in zip(names, np.frombuffer(self._numbers).reshape(-1, len(names)).T, strict=True):
            jobs[name] = values
        jobs["key"] = self._keys
        return JobFile(self._name, jobs, list(self._states.indices), True, True, remarks, in_epochs)
