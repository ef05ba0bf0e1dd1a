"""What the agent needs from a node's hardware. `Machine` reads it, and the simulator pretends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.inventory import DriverProblem, Inventory
from seatrial_analysis.telemetry import Frame


@dataclass(frozen=True, slots=True)
class DriverState:
    waiting_s: float = 0.0  # for its answer on the card that is being read
    problem: DriverProblem | None = None  # why the last sample failed
    detail: str = ""


class Hardware(Protocol):
    """No method raises or blocks for a fault of the hardware: the fault is in what it returns."""

    async def inventory(self) -> Inventory:
        """Look at the node afresh."""

    async def sample(self) -> Frame: ...

    def vitals(self) -> Mapping[str, CardVitals]:
        """By UUID, as of the last sample."""

    def driver_state(self) -> DriverState: ...

    async def busy_devices(self) -> dict[str, str]:
        """Devices that some process is using, by UUID, each with a phrase that says which."""

    async def processes(self) -> dict[str, list[int]]:
        """The ids of the processes that compute on each card. One whose list cannot be read is left out."""

    async def close(self) -> None: ...
