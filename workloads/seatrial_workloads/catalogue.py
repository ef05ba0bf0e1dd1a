"""Every workload, by name. Loads without torch."""

from importlib import import_module

from seatrial_workloads.workload import Unsupported, Workload

__all__ = ["WORKLOADS", "Unsupported", "Workload"]

# Named by string: each imports torch inside its `build`, which no daemon calls.
_MODULES = (
    "seatrial_workloads.matmul",
    "seatrial_workloads.train",
)

WORKLOADS: dict[str, Workload] = {
    workload.name: workload for workload in (import_module(name).WORKLOAD for name in _MODULES)
}
