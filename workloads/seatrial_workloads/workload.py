"""What every workload is: a description that needs no torch, and a job that a worker builds from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.deadlines import Deadlines
from seatrial_workloads.stopwatch import Stopwatch

Settings = Mapping[str, Any]
Timings = Mapping[DeviceKind, Mapping[str, float]]

MAX_ITERATIONS = 100_000
MIN_ITERATION_SECONDS, MAX_ITERATION_SECONDS = 0.001, 600


class Unsupported(Exception):
    """The device cannot run these settings. The message is one line that says why."""


class Needless(Unsupported):
    """These devices have nothing of the kind to test, so nothing goes untested."""


class Parameters(BaseModel):
    """What a plan may set. None leaves the choice to `Workload.resolve`."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    iterations: int | None = Field(None, ge=1, le=MAX_ITERATIONS)
    iteration_seconds: float | None = Field(None, ge=MIN_ITERATION_SECONDS, le=MAX_ITERATION_SECONDS)
    warmup_seconds: float | None = Field(None, ge=0, le=3600)


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a job runs."""

    device: str  # as torch names it
    rank: int = 0
    world_size: int = 1
    group: Any = None  # the process group for tensors on that device; None for a rank on its own
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    # Given a partition of the ranks, the same on all of them: the process group of our part.
    split: Callable[[list[list[int]]], Any] | None = None


class Bench(Protocol):
    """What a survey times its work with."""

    def seconds_of(self, work: Callable[[], object], repeats: int = 1) -> float:
        """Queues it that many times, and waits: the device's time for one. The agent hears of progress."""

    def least(self, value: float) -> float:
        """The smallest that any rank of the job passes. So it is a barrier too."""


class Job(ABC):
    """The work on one device. The measuring loop owns all timing."""

    # Queued between runs of steps and never timed, by a job that looks at its results on the device.
    check: Callable[[], None] | None = None
    most_steps_unchecked: int | None = None  # None: a check after each chunk is enough

    @abstractmethod
    def step(self) -> None:
        """Queue one step, without waiting for the device."""

    def verify(self) -> None:  # noqa: B027
        """Raise if completed steps went wrong. Called often, so it does not wait for the device."""

    def survey(self, bench: Bench) -> None:  # noqa: B027
        """Whatever else it tests, once the iterations are done and the device has caught up."""

    def figures(self) -> dict[str, float]:
        """What else to report, at the end."""
        return {}

    def details(self) -> dict[str, str]:
        return {}


class Workload(ABC):
    name: str
    summary: str
    scope: Scope
    unit: str
    parameters: type[Parameters]
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 60, "iteration_seconds": 0.5, "warmup_seconds": 15.0},
        DeviceKind.CPU: {"iterations": 25, "iteration_seconds": 0.2, "warmup_seconds": 1.0},
    }

    @property
    def together(self) -> bool:
        """Whether its workers are the ranks of one job, which also fail together."""
        return self.scope is not Scope.DEVICE

    def check(self, parameters: Settings) -> dict[str, Any]:
        """The parameters that were given, validated. Raises InputError."""
        try:
            return self.parameters.model_validate(dict(parameters)).model_dump(exclude_none=True)
        except ValidationError as error:
            raise InputError(self._describe(error)) from None

    def resolve(self, parameters: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        """A worker's concrete settings, the same for all devices of one model. Raises Unsupported."""
        given = self.check(parameters)
        if len({device.kind for device in devices}) != 1:
            raise Unsupported(f"{self.name} needs at least one device, and all of one kind")
        return self.choose(given, devices) | self.timing(given, devices[0].kind)

    def timing(self, given: Settings, kind: DeviceKind) -> dict[str, Any]:
        return {name: given.get(name, value) for name, value in self.default_timing[kind].items()}

    def default_floor(self, settings: Settings, device: Device) -> float | None:
        """The value that no healthy device of this model should fall below, where one is known."""
        return None

    def deadlines(self, settings: Settings) -> Deadlines:
        return Deadlines()

    def libraries(self, settings: Settings) -> tuple[str, ...]:
        """Modules that `build` needs beside torch. They load first, so a slow disk is not a hung card."""
        return ()

    @abstractmethod
    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        """The workload's own part of `resolve`."""

    @abstractmethod
    def title(self, settings: Settings) -> str: ...

    @abstractmethod
    def work_per_step(self, settings: Settings, world_size: int) -> float:
        """An iteration's value is this, times its steps, over its seconds."""

    @abstractmethod
    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        """A plausible value for a catalogued GPU. For the simulator: nothing is judged by it."""

    @abstractmethod
    def build(self, settings: Settings, placement: Placement) -> Job:
        """Runs in a worker, and is the only method that may import torch."""

    def _describe(self, error: ValidationError) -> str:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return f"{self.name}: {message}"
        name = problem["loc"][0]
        if name not in self.parameters.model_fields:
            known = ", ".join(sorted(self.parameters.model_fields))
            return f"{self.name} has no parameter {name!r}; it has {known}"
        return f"{self.name}: {name} {message.removeprefix('Input ')}, not {problem['input']!r:.60}"


@dataclass(frozen=True, slots=True)
class ModelFacts:
    model: str  # the same for all configurations of one model
    configuration: str  # the same at every device count
    parameters: int
    model_flops_per_sample: float  # forward and backward: for MFU
    hardware_flops_per_sample: float  # with what checkpointing recomputes: for HFU
    tokens_per_sample: int | None
    batch_size: int  # on each device
    peak_dtype: str  # the key for GpuModel.peak_tflops
    estimated_memory_bytes: float  # one device's peak, at this count


class ScalingWorkload(Workload):
    """One job over many nodes. Ranks are numbered node by node, and its unit is the whole job's."""

    @abstractmethod
    def plan_counts(
        self, parameters: Settings, device: Device, devices_per_node: int, counts: Sequence[int]
    ) -> dict[int, dict[str, Any] | Unsupported]:
        """The settings for each count of such devices, with one batch size. Raises InputError."""

    @abstractmethod
    def describe(self, settings: Settings) -> ModelFacts: ...
