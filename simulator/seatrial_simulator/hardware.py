"""A pretend node of H100 cards."""

import hashlib
import math
import random
from collections.abc import Mapping, Sequence

from seatrial_agent.hardware import DriverState
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.inventory import Adapter, AdapterPort, Inventory
from seatrial_analysis.telemetry import Frame, HostSample
from seatrial_simulator.cards import make_card
from seatrial_simulator.clock import SimulatedClock
from seatrial_simulator.faults import Fault
from seatrial_simulator.telemetry import read_card

_HEATING_S = 8.0
_ANSWERS = DriverState()
# No real process has this id.
WORKER_PID = 0


def _adapter(node: str, index: int) -> Adapter:
    guid = hashlib.sha256(f"{node}/{index}".encode()).digest()[:8].hex(":", 2)
    port = AdapterPort(1, "InfiniBand", 400.0)
    return Adapter(f"mlx5_{index}", "simulated", f"0001:{index:02x}:00.0", "simulated", "SIM", guid, (port,))


class PretendNode:
    """Implements `Hardware`."""

    def __init__(
        self, name: str, gpus: int, faults: Sequence[Fault], seed: int, clock: SimulatedClock
    ) -> None:
        self.clock = clock
        cards = [make_card(name, index, faults, seed) for index in range(gpus)]
        self.cards = {card.device.uuid: card for card in cards}
        self._random = random.Random(f"{seed}/{name}/telemetry")
        self._sampled_s = clock.now_s()
        self._inventory = Inventory(
            devices=tuple(card.device for card in cards),
            pci_gpus=tuple(card.device.pci or "" for card in cards),
            versions={"driver": "simulated"},
            simulated=True,
            rdma_ports=tuple(f"mlx5_{index}/1" for index in range(gpus)),
            rdma_adapters=tuple(_adapter(name, index) for index in range(gpus)),
        )

    async def inventory(self) -> Inventory:
        return self._inventory

    async def sample(self) -> Frame:
        now_s = self.clock.now_s()
        elapsed_s, self._sampled_s = now_s - self._sampled_s, now_s
        settling = 1 - math.exp(-elapsed_s / _HEATING_S)
        samples = tuple(
            read_card(card, elapsed_s, settling, 0.99 + 0.02 * self._random.random())
            for card in self.cards.values()
        )
        busy = sum(card.load is not None for card in self.cards.values())
        return Frame(now_s, HostSample(1.0 + busy, (40 + 6 * busy) << 30, 2 << 40), samples)

    async def busy_devices(self) -> dict[str, str]:
        return {uuid: "in use by a simulated worker" for uuid, card in self.cards.items() if card.load}

    def vitals(self) -> Mapping[str, CardVitals]:
        return {}

    def driver_state(self) -> DriverState:
        return _ANSWERS

    async def processes(self) -> dict[str, list[int]]:
        return {uuid: [WORKER_PID] * bool(card.load) for uuid, card in self.cards.items()}

    async def close(self) -> None:
        """There is nothing to let go of."""
