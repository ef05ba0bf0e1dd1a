"""The links inside a node: all-reduces, then copies between all pairs and a sweep of four collectives."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.links.bus_bandwidth import ALL_REDUCE, COLLECTIVES
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.wording import size_text
from seatrial_workloads.all_reduce import AllReduceParameters, AllReduceWorkload
from seatrial_workloads.workload import Job, Needless, Placement, Settings, Timings

_SWEEP_FACTOR = 8
_SMALLEST_BYTES = 4096
_SHARE_ALIGNMENT_BYTES = 16  # NCCL is slower on shares that are not so aligned
# Pairs that share a PCIe bridge slow each other, so they take turns. Larger nodes are switched, and
# have too many pairs for that.
_MOST_DEVICES_IN_TURN = 16


class CollectivesParameters(AllReduceParameters):
    pairs_at_once: bool | None = None


class Collectives(AllReduceWorkload):
    name = "collectives"
    summary = "Copies and collectives between a node's devices, with their results checked"
    scope = Scope.NODE
    parameters = CollectivesParameters
    default_size_bytes: ClassVar[Mapping[DeviceKind, int]] = {DeviceKind.GPU: 2**30, DeviceKind.CPU: 2**22}
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 30, "iteration_seconds": 0.5, "warmup_seconds": 3.0},
        DeviceKind.CPU: {"iterations": 15, "iteration_seconds": 0.1, "warmup_seconds": 0.3},
    }

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        if len(devices) < 2:
            raise Needless("a lone device has no links to others in its node")
        at_once = given.get("pairs_at_once", len(devices) > _MOST_DEVICES_IN_TURN)
        return super().choose(given, devices) | {"pairs_at_once": at_once}

    def title(self, settings: Settings) -> str:
        return f"All-reduce of {size_text(settings['size_bytes'])} inside a node"

    def sweep_sizes(self, settings: Settings, world_size: int) -> list[tuple[str, int]]:
        """Each collective with each of its sizes in bytes, smallest first."""
        sizes, size_bytes = [], settings["size_bytes"]
        unit_bytes = _SHARE_ALIGNMENT_BYTES * world_size
        while size_bytes >= max(_SMALLEST_BYTES, unit_bytes):
            sizes.append(size_bytes)
            size_bytes //= _SWEEP_FACTOR
        return [
            (collective, size - size % (_SHARE_ALIGNMENT_BYTES if collective == ALL_REDUCE else unit_bytes))
            for collective in COLLECTIVES
            for size in reversed(sizes)
        ]

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.link_jobs import InsideNode

        sweep, at_once = self.sweep_sizes(settings, placement.world_size), settings["pairs_at_once"]
        return InsideNode(placement, settings["size_bytes"], sweep, pairs_at_once=at_once)


WORKLOAD = Collectives()
