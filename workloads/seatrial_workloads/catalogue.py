"""Every workload, by name. Loads without torch."""

from importlib import import_module
from typing import cast

from seatrial_workloads.storage.workload import StorageWorkload
from seatrial_workloads.workload import ModelFacts, Needless, ScalingWorkload, Unsupported, Workload

__all__ = [
    "LINKS",
    "SCALING",
    "STORAGE",
    "WORKLOADS",
    "ModelFacts",
    "Needless",
    "ScalingWorkload",
    "Unsupported",
    "Workload",
]

# Named by string: each imports torch inside its `build`, which no daemon calls.
_MODULES = (
    "seatrial_workloads.matmul",
    "seatrial_workloads.soak",
    "seatrial_workloads.memory",
    "seatrial_workloads.host_copy",
    "seatrial_workloads.collectives",
    "seatrial_workloads.links",
    "seatrial_workloads.train",
    "seatrial_workloads.scaling",
    "seatrial_workloads.storage.read",
    "seatrial_workloads.storage.checkpoint",
    "seatrial_workloads.storage.train",
)

WORKLOADS: dict[str, Workload] = {
    workload.name: workload for workload in (import_module(name).WORKLOAD for name in _MODULES)
}
SCALING = cast(ScalingWorkload, WORKLOADS["scaling"])
LINKS = WORKLOADS["links"]
STORAGE = {name: each for name, each in WORKLOADS.items() if isinstance(each, StorageWorkload)}
