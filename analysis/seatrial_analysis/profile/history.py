"""A scheduler's jobs, as columns. What a file does not say is NaN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Seconds since 1970, since local times overlap when the clocks go back.
SACCT_COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S DATE "
    "-o JobID,AllocTRES,ReqTRES,Submit,Eligible,Start,Elapsed,State"
)


@dataclass(frozen=True, slots=True)
class JobHistory:
    source: str
    gpus: Floats
    duration_s: Floats
    submit_s: Floats
    start_s: Floats
    outcomes: NDArray[np.int16]  # indices of `outcome_names`
    outcome_names: Sequence[str]
    has_calendar: bool  # times count from 1970 on the site's clock or in UTC; else from an unknown moment
    remarks: Sequence[str] = ()  # on what was skipped or assumed
    never_started: NDArray[np.bool_] | None = None  # with a duration of 0, and the GPUs asked for
    eligible_s: Floats | None = None  # when holds and dependencies let each job run
    utc_offset_s: Floats | None = None  # of local time at each submission, where times are in UTC

    @property
    def started(self) -> NDArray[np.bool_]:
        return np.ones(len(self.gpus), bool) if self.never_started is None else ~self.never_started

    @property
    def pending(self) -> NDArray[np.bool_]:
        """Still waiting for GPUs, and not for a hold or a dependency."""
        states = [index for index, name in enumerate(self.outcome_names) if name in ("PENDING", "QUEUED")]
        eligible = True if self.eligible_s is None else np.isfinite(self.eligible_s)
        return np.isin(self.outcomes, states) & ~(self.duration_s > 0) & (self.gpus > 0) & eligible

    @property
    def queued_s(self) -> Floats:
        """When each job began to wait for GPUs."""
        return self.submit_s if self.eligible_s is None else np.fmax(self.submit_s, self.eligible_s)
