"""The evidence of a model stage, whose tasks are jobs over many nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.inventory import Device
from seatrial_analysis.outcomes import Outcome
from seatrial_analysis.results import Purpose, TaskState

Values = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Rank:
    node: str
    device: Device
    outcome: Outcome

    @property
    def subject(self) -> str:
        return f"{self.node}/{self.device.label}"


@dataclass(frozen=True, slots=True)
class Job:
    """One task that has ended."""

    task: int
    state: TaskState
    gpus: int
    purpose: Purpose = Purpose.MEASURE
    ranks: Sequence[Rank] = ()  # none, if it never started
    message: str = ""  # why not
    deleted: bool = False
    stands_in_for: int | None = None  # a count that did not fit
    # Of one that succeeded. An iteration's whole length, and each rank's own compute in it.
    seconds: Values = field(default_factory=lambda: np.empty(0, np.float32))
    compute_seconds: Values = field(default_factory=lambda: np.empty((0, 0), np.float32))
    steps_per_iteration: int = 1
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(rank.node for rank in self.ranks))


@dataclass(frozen=True, slots=True)
class ModelRuns:
    """One configuration of a model."""

    model: str
    configuration: str
    hardware: str
    parameters: int
    batch_size: int
    model_flops_per_sample: float
    hardware_flops_per_sample: float
    tokens_per_sample: int | None
    peak_tflops: float | None  # of one device
    jobs: Sequence[Job]
    probes: Sequence[Job] = ()  # of a bisection: they measure nothing


@dataclass(frozen=True, slots=True)
class Refusal:
    """A model that does not fit the devices at some counts."""

    title: str
    reason: str
    asked_for: bool = True  # else the counts were Seatrial's own choice, and others do fit


@dataclass(frozen=True, slots=True)
class Prices:
    currency: str | None = None
    gpu_hour: float | None = None
    kwh: float | None = None
    co2_kg_per_kwh: float | None = None


@dataclass(frozen=True, slots=True)
class JobsEvidence:
    models: Sequence[ModelRuns] = ()
    refusals: Sequence[Refusal] = ()
    minimum_efficiency: float | None = None
    prices: Prices = Prices()
    sockets_chosen: bool = False  # the plan itself turned RDMA off
