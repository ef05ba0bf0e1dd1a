"""Copies between the host's pinned memory and a device, one way."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.capabilities import MIB, require_memory
from seatrial_workloads.workload import Job, Parameters, Placement, Settings, Timings, Workload

_BUFFER_MIB = {DeviceKind.GPU: 256, DeviceKind.CPU: 32}
# Estimates for 16 lanes of the PCIe generation that came with each compute capability, and for NVLink-C2C.
_TYPICAL_GB_S = {"7": 12.0, "8": 24.0}
_TYPICAL_NEWER_GB_S, _TYPICAL_C2C_GB_S = 52.0, 300.0


class HostCopyParameters(Parameters):
    direction: Literal["to-device", "to-host"] | None = None
    buffer_mib: int | None = Field(None, ge=1, le=4096)
    # Set by `resolve`, so that the title can say what was measured.
    within_host: bool | None = None


class HostCopy(Workload):
    name = "host-copy"
    summary = "Pinned copies between the host and each device, one way"
    scope = Scope.DEVICE
    unit = "GB/s"
    parameters = HostCopyParameters
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 30, "iteration_seconds": 0.5, "warmup_seconds": 2.0},
        DeviceKind.CPU: {"iterations": 15, "iteration_seconds": 0.2, "warmup_seconds": 0.5},
    }

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        kind = devices[0].kind
        settings = {
            "direction": given.get("direction", "to-device"),
            "buffer_mib": given.get("buffer_mib", _BUFFER_MIB[kind]),
            "within_host": kind is DeviceKind.CPU,
        }
        for device in devices:
            require_memory(device, 2 * settings["buffer_mib"] * MIB, self.title(settings))
        return settings

    def title(self, settings: Settings) -> str:
        title = f"Copy {settings['direction'].replace('-', ' ')}, {settings['buffer_mib']} MiB"
        return f"{title} (between two host buffers)" if settings["within_host"] else title

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return float(settings["buffer_mib"] * MIB / 1e9)

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        if (gpu := find_gpu(device.model)) is None:
            return None
        if gpu.pcie_width is None:
            return _TYPICAL_C2C_GB_S
        return _TYPICAL_GB_S.get(gpu.compute_capability.partition(".")[0], _TYPICAL_NEWER_GB_S)

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.host_copy_job import HostCopyJob

        return HostCopyJob(settings, placement.device)


WORKLOAD = HostCopy()
