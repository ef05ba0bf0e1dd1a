"""What the storage workloads share. Nodes load a target side by side, and never talk to each other."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic import Field

from seatrial_analysis.inventory import Device
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.deadlines import Deadlines
from seatrial_workloads.workload import Job, Parameters, Placement, Settings, Workload

if TYPE_CHECKING:
    from seatrial_workloads.protocol import Spec
    from seatrial_workloads.storage.session import Session
    from seatrial_workloads.storage.store import Store

# Settings that the collector adds for each trial, and that a plan therefore cannot set.
OF_A_TRIAL = ("location", "ranks", "mode", "sweep")
MAX_RANKS_PER_NODE = 256


class StorageParameters(Parameters):
    location: str | None = Field(None, max_length=1024)
    ranks: int | None = Field(None, ge=1, le=MAX_RANKS_PER_NODE)  # that this worker plays
    mode: str | None = None
    sweep: bool | None = None
    client_cache_mib: int | None = Field(None, ge=1, le=1 << 30)  # of a cache beside the page cache


class StorageWorkload(Workload):
    scope = Scope.CLUSTER

    @property
    def together(self) -> bool:
        return False

    def ranks_per_node(self, settings: Settings, devices: Sequence[Device]) -> int:
        return 1

    def uses_devices(self, settings: Settings) -> bool:
        """If so, each rank is a worker on its own device. If not, one worker plays all of a node's."""
        return False

    def planned_seconds(self, settings: Settings) -> float:
        """Of a trial with these settings, beside starting and writing its data."""
        return float(settings["warmup_seconds"] + settings["iterations"] * settings["iteration_seconds"])

    def deadlines(self, settings: Settings) -> Deadlines:
        return Deadlines(
            settling_s=settings.get("warmup_seconds", 0),
            first_work="progress with the target",
            before_warm="while preparing its data",
        )

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return 1.0

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        return None

    def build(self, settings: Settings, placement: Placement) -> Job:
        raise TypeError(f"{self.name} goes by the clock, and has no steps")

    @abstractmethod
    def drive(self, settings: dict[str, Any], spec: "Spec", store: "Store", session: "Session") -> NoReturn:
        """Runs in a worker, after `Loaded`. Once finished, it shows life until the process is ended."""
