"""A device's memory: its bandwidth, and then patterns over all that is free."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.capabilities import MIB, require_memory
from seatrial_workloads.workload import Job, Parameters, Placement, Settings, Timings, Workload

_GPU_BUFFER_MIB = 1024
_CPU_BUFFER_MIB = 128
_CPU_BUDGET_MIB = 256
_GPU_SHARE = 0.95
# Shares of the rated bandwidth. DCGM asks 51% to 58% of a B200, an H100 and an A100.
_FLOOR_SHARE, _TYPICAL_SHARE = 0.5, 0.82
_FLOOR_LEAST_BUFFER_MIB = 512  # a smaller copy is too brief to fill the memory's queues


class MemoryParameters(Parameters):
    buffer_mib: int | None = Field(None, ge=1, le=65_536)  # each of the two that a step copies between
    passes: int | None = Field(None, ge=1, le=1000)
    share: float | None = Field(None, ge=0.01, le=1)
    budget_mib: int | None = Field(None, ge=2, le=2**24)  # for CPU devices; a GPU ignores it

    @model_validator(mode="after")
    def _buffers_fit_the_budget(self) -> Self:
        if self.buffer_mib and self.budget_mib and 2 * self.buffer_mib > self.budget_mib:
            raise ValueError(f"two buffers of {self.buffer_mib} MiB exceed budget_mib = {self.budget_mib}")
        return self


class Memory(Workload):
    name = "memory"
    summary = "Each device's memory: bandwidth, and pattern tests"
    scope = Scope.DEVICE
    unit = "GB/s"
    parameters = MemoryParameters
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 30, "iteration_seconds": 0.5, "warmup_seconds": 3.0},
        DeviceKind.CPU: {"iterations": 15, "iteration_seconds": 0.2, "warmup_seconds": 0.5},
    }

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        if devices[0].kind is DeviceKind.GPU:
            settings = {"buffer_mib": _GPU_BUFFER_MIB, "passes": 4, "share": _GPU_SHARE}
        else:
            budget_mib = given.get("budget_mib", max(_CPU_BUDGET_MIB, 2 * given.get("buffer_mib", 0)))
            buffer_mib = min(_CPU_BUFFER_MIB, budget_mib // 2)
            settings = {"buffer_mib": buffer_mib, "passes": 1, "share": 1.0, "budget_mib": budget_mib}
        settings = {name: given.get(name, default) for name, default in settings.items()}
        for device in devices:
            require_memory(device, 2 * settings["buffer_mib"] * MIB, self.title(settings))
        return settings

    def title(self, settings: Settings) -> str:
        budget = f", a budget of {settings['budget_mib']} MiB of host RAM" if "budget_mib" in settings else ""
        return f"Memory, {settings['buffer_mib']} MiB copies{budget}"

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return float(2 * settings["buffer_mib"] * MIB / 1e9)  # read, and written

    def default_floor(self, settings: Settings, device: Device) -> float | None:
        gpu = find_gpu(device.model)
        if gpu is None or settings["buffer_mib"] < _FLOOR_LEAST_BUFFER_MIB:
            return None
        return gpu.memory_bandwidth_gb_s * _FLOOR_SHARE

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        gpu = find_gpu(device.model)
        return gpu.memory_bandwidth_gb_s * _TYPICAL_SHARE if gpu else None

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.memory_job import MemoryJob

        return MemoryJob(settings, placement.device)


WORKLOAD = Memory()
