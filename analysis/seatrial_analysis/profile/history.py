"""A scheduler's jobs, as columns. What a file does not say is NaN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
SACCT_COMMAND = "sacct -a -X -D -P -S DATE -o JobID,AllocTRES,ReqTRES,Submit,Eligible,Start,Elapsed,State"


@dataclass(frozen=True, slots=True)
class JobHistory:
    source: str
    gpus: Floats
    duration_s: Floats
    submit_s: Floats
    start_s: Floats
    outcomes: NDArray[np.int16]  # indices of `outcome_names`
    outcome_names: Sequence[str]
    has_calendar: bool  # times count from 1970 on the site's own clock; else from an unknown moment
    remarks: Sequence[str] = ()  # on what was skipped or assumed
    never_started: NDArray[np.bool_] | None = None  # with a duration of 0, and the GPUs asked for
    eligible_s: Floats | None = None  # when holds and dependencies let each job run

    @property
    def started(self) -> NDArray[np.bool_]:
        return np.ones(len(self.gpus), bool) if self.never_started is None else ~self.never_started

    @property
    def queued_s(self) -> Floats:
        """When each job began to wait for GPUs."""
        return self.submit_s if self.eligible_s is None else np.fmax(self.submit_s, self.eligible_s)
