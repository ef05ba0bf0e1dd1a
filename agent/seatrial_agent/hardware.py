"""What the agent needs from a node's hardware. The probes give it for real, the simulator pretends."""

from typing import Protocol

from seatrial_analysis.inventory import Inventory
from seatrial_analysis.telemetry import Frame


class Hardware(Protocol):
    """No method raises or blocks for a fault of the hardware: the fault is in what it returns."""

    async def inventory(self) -> Inventory:
        """Look at the node afresh."""

    async def sample(self) -> Frame: ...

    async def busy_devices(self) -> dict[str, str]:
        """Devices that some process is using, by UUID, each with a phrase that says which."""

    async def close(self) -> None: ...
