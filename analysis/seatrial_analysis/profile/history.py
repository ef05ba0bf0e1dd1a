"""A scheduler's jobs, as columns. What a file does not say is NaN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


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
