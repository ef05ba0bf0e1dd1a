"""What the tests of links share: their iterations are all-reduces, and the value is bus bandwidth."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from pydantic import Field

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.links.bus_bandwidth import ALL_REDUCE, bus_gb
from seatrial_workloads.capabilities import require_memory
from seatrial_workloads.workload import Parameters, Settings, Workload

# Two buffers, the pattern, the expected result, and the comparison's own.
_BUFFERS = 4.5
_NVLINK_GB_S, _BLACKWELL_NVLINK_GB_S = 25, 50  # each link, one way
_SHARE_OF_NVLINK = 0.8
_PCIE_GB_S = 12.0


class AllReduceParameters(Parameters):
    size_bytes: int | None = Field(None, ge=2**16, le=2**32, multiple_of=1024)


class AllReduceWorkload(Workload):
    unit = "GB/s"
    default_size_bytes: ClassVar[Mapping[DeviceKind, int]]

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        settings = {"size_bytes": given.get("size_bytes", self.default_size_bytes[devices[0].kind])}
        for device in devices:
            require_memory(device, _BUFFERS * settings["size_bytes"], self.title(settings))
        return settings

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return bus_gb(ALL_REDUCE, settings["size_bytes"], world_size)

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        """Inside a node."""
        gpu = find_gpu(device.model)
        if gpu is None:
            return None
        link_gb_s = _BLACKWELL_NVLINK_GB_S if float(gpu.compute_capability) >= 10 else _NVLINK_GB_S
        return gpu.board_nvlinks * link_gb_s * _SHARE_OF_NVLINK or _PCIE_GB_S
