"""The links between two like nodes: all-reduces over all their devices, then each rail by itself."""

from collections.abc import Mapping
from typing import ClassVar

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.wording import size_text
from seatrial_workloads.all_reduce import AllReduceParameters, AllReduceWorkload
from seatrial_workloads.workload import Job, Placement, Settings, Timings

_RAIL_GB_S = 46.0  # what 400 Gb/s carries


class Links(AllReduceWorkload):
    name = "links"
    summary = "All-reduces between pairs of nodes, and over each rail by itself"
    scope = Scope.CLUSTER
    parameters = AllReduceParameters
    # A round takes some twenty steps at the least, which on CPU devices must suit 10 Mbit/s.
    default_size_bytes: ClassVar[Mapping[DeviceKind, int]] = {DeviceKind.GPU: 2**30, DeviceKind.CPU: 2**19}
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 12, "iteration_seconds": 0.5, "warmup_seconds": 1.0},
        DeviceKind.CPU: {"iterations": 10, "iteration_seconds": 0.1, "warmup_seconds": 0.2},
    }

    def title(self, settings: Settings) -> str:
        return f"All-reduce of {size_text(settings['size_bytes'])} between two nodes"

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        """With one rail for each card. For two ranks, it is a rail's own."""
        inside_gb_s = super().typical_value(settings, device, world_size)
        return inside_gb_s and min(inside_gb_s, _RAIL_GB_S * max(1, world_size // 2))

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.link_jobs import BetweenNodes

        return BetweenNodes(placement, settings["size_bytes"])


WORKLOAD = Links()
