"""One training job over many nodes, run at several device counts."""

from collections.abc import Sequence
from typing import ClassVar

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.sizing import Plans
from seatrial_workloads.train import Train
from seatrial_workloads.workload import ScalingWorkload, Settings, Timings, Unsupported


class Scaling(Train, ScalingWorkload):
    name = "scaling"
    summary = "Training steps of a real model, as one job over many nodes"
    scope = Scope.CLUSTER
    default_timing: ClassVar[Timings] = {
        # A step of a large model takes about half a second.
        DeviceKind.GPU: {"iterations": 60, "iteration_seconds": 1.0, "warmup_seconds": 15.0},
        DeviceKind.CPU: {"iterations": 15, "iteration_seconds": 0.2, "warmup_seconds": 0.5},
    }

    def plan_counts(
        self, parameters: Settings, device: Device, devices_per_node: int, counts: Sequence[int]
    ) -> Plans:
        given = self.check(parameters)
        timing = self.timing(given, device.kind)
        plans = self._plan(given, [device], devices_per_node, counts)
        return {
            count: plan if isinstance(plan, Unsupported) else plan | timing for count, plan in plans.items()
        }


WORKLOAD = Scaling()
