"""The same products as `matmul`, for minutes or hours."""

import math
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from seatrial_analysis.inventory import DeviceKind
from seatrial_workloads.matmul import MatMul, MatMulParameters
from seatrial_workloads.workload import (
    MAX_ITERATION_SECONDS,
    MAX_ITERATIONS,
    MIN_ITERATION_SECONDS,
    Settings,
    Timings,
)

_MAX_HOURS = 168
# Enough to see a trend in a short soak, and few enough to store from a whole fleet in a long one.
_FEWEST_READINGS, _MOST_READINGS = 40, 1000


class SoakParameters(MatMulParameters):
    hours: float | None = Field(None, ge=0.001, le=_MAX_HOURS)
    minutes: float | None = Field(None, ge=0.01, le=_MAX_HOURS * 60)

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.hours and self.minutes:
            raise ValueError("give hours or minutes, not both")
        if not (seconds := _length_s(self.model_dump())):
            return self
        length = f"hours = {self.hours:g}" if self.hours else f"minutes = {self.minutes:g}"
        if self.iterations and self.iteration_seconds:
            raise ValueError(f"with {length}, give iterations or iteration_seconds, not both")
        if (
            self.iterations
            and not MIN_ITERATION_SECONDS <= seconds / self.iterations <= MAX_ITERATION_SECONDS
        ):
            raise ValueError(
                f"{length} and iterations = {self.iterations} make iterations of "
                f"{seconds / self.iterations:.3g} s; one lasts {MIN_ITERATION_SECONDS} to "
                f"{MAX_ITERATION_SECONDS} s"
            )
        if self.iteration_seconds and not 1 <= seconds / self.iteration_seconds <= MAX_ITERATIONS:
            raise ValueError(
                f"{length} and iteration_seconds = {self.iteration_seconds:g} make "
                f"{seconds / self.iteration_seconds:.3g} iterations; there may be 1 to {MAX_ITERATIONS:,}"
            )
        return self


class Soak(MatMul):
    name = "soak"
    summary = "Sustained matrix products on each device, watched for decay"
    parameters = SoakParameters
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 300, "iteration_seconds": 2.0, "warmup_seconds": 15.0},
        DeviceKind.CPU: {"iterations": 40, "iteration_seconds": 0.2, "warmup_seconds": 1.0},
    }

    def timing(self, given: Settings, kind: DeviceKind) -> dict[str, Any]:
        """A length becomes iterations, which is all that the rest of Seatrial knows of time."""
        timing = super().timing(given, kind)
        if not (seconds := _length_s(given)):
            return timing
        iterations = round(seconds / timing["iteration_seconds"])
        if "iterations" in given:
            iterations = given["iterations"]
        elif "iteration_seconds" in given:
            return timing | {"iterations": iterations}
        else:
            iterations = min(max(iterations, _FEWEST_READINGS), _MOST_READINGS)
            iterations = max(iterations, math.ceil(seconds / MAX_ITERATION_SECONDS))
        return timing | {"iterations": iterations, "iteration_seconds": seconds / iterations}

    def title(self, settings: Settings) -> str:
        return "Soak {dtype} {m}x{n}x{k}".format_map(settings)


def _length_s(given: Settings) -> float:
    return float(3600 * (given.get("hours") or 0) + 60 * (given.get("minutes") or 0))


WORKLOAD = Soak()
