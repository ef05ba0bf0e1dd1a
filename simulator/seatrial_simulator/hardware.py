"""A pretend node of H100 cards."""

import math
import random
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seatrial_agent.hardware import DriverState
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.telemetry import ClockEvent, DeviceSample, Frame, HostSample
from seatrial_simulator.clock import SimulatedClock
from seatrial_simulator.faults import Fault, FaultKind

MODEL = "NVIDIA H100 80GB HBM3"
SPREAD = 0.015
# A card further out would be a fault that nobody injected.
_FURTHEST_DEVIATIONS = 2.5
_MEMORY_BYTES = 81_559 << 20
_POWER_LIMIT_W = 700.0
_IDLE_W, _LOADED_W = 72.0, 688.0
_IDLE_C, _LOADED_C = 31.0, 68.0
_OVERHEATED_C = 91.0
_HEATING_S = 8.0
_IDLE_EVENT, _POWER_CAP_EVENT = 0x1, 0x4
_THERMAL_EVENTS = int(
    ClockEvent.SOFTWARE_THERMAL | ClockEvent.HARDWARE_THERMAL | ClockEvent.HARDWARE_SLOWDOWN
)
_ANSWERS = DriverState()
# No real process has this id.
WORKER_PID = 0


@dataclass(slots=True)
class Card:
    device: Device
    speed: float  # of a typical card's
    failure: FaultKind | None
    warmth_c: float  # above or below a typical card
    overheats: bool = False
    fails_after_share: float = 0.3  # of the measurement
    loaded: bool = False
    temperature_c: float = _IDLE_C
    energy_j: float = 0.0


class PretendNode:
    """Implements `Hardware`."""

    def __init__(
        self, name: str, gpus: int, faults: Sequence[Fault], seed: int, clock: SimulatedClock
    ) -> None:
        self.clock = clock
        cards = [_make_card(name, index, faults, seed) for index in range(gpus)]
        self.cards = {card.device.uuid: card for card in cards}
        self._random = random.Random(f"{seed}/{name}/telemetry")
        self._sampled_s = clock.now_s()
        self._inventory = Inventory(
            devices=tuple(card.device for card in cards),
            pci_gpus=tuple(card.device.pci or "" for card in cards),
            versions={"driver": "simulated"},
            simulated=True,
            rdma_ports=tuple(f"mlx5_{index}/1" for index in range(gpus)),
        )

    async def inventory(self) -> Inventory:
        return self._inventory

    async def sample(self) -> Frame:
        now_s = self.clock.now_s()
        elapsed_s, self._sampled_s = now_s - self._sampled_s, now_s
        settling = 1 - math.exp(-elapsed_s / _HEATING_S)
        samples = tuple(self._read(card, elapsed_s, settling) for card in self.cards.values())
        busy = sum(card.loaded for card in self.cards.values())
        return Frame(now_s, HostSample(1.0 + busy, (40 + 6 * busy) << 30, 2 << 40), samples)

    async def busy_devices(self) -> dict[str, str]:
        return {uuid: "in use by a simulated worker" for uuid, card in self.cards.items() if card.loaded}

    def vitals(self) -> Mapping[str, CardVitals]:
        return {}

    def driver_state(self) -> DriverState:
        return _ANSWERS

    async def processes(self) -> dict[str, list[int]]:
        return {uuid: [WORKER_PID] * card.loaded for uuid, card in self.cards.items()}

    async def close(self) -> None:
        """There is nothing to let go of."""

    def _read(self, card: Card, elapsed_s: float, settling: float) -> DeviceSample:
        loaded = card.loaded
        power_w = (_LOADED_W if loaded else _IDLE_W) * (0.99 + 0.02 * self._random.random())
        card.energy_j += power_w * elapsed_s
        target_c = (_LOADED_C if loaded else _IDLE_C) + card.warmth_c
        card.temperature_c += (target_c - card.temperature_c) * settling
        events = _POWER_CAP_EVENT if loaded else _IDLE_EVENT
        if card.overheats:
            card.temperature_c, events = _OVERHEATED_C, _THERMAL_EVENTS
        return DeviceSample(
            card.device.uuid,
            utilization_percent=100.0 if loaded else 0.0,
            memory_used_bytes=(40 << 30) if loaded else 0,
            temperature_c=round(card.temperature_c),
            memory_temperature_c=round(card.temperature_c + 6),
            power_w=power_w,
            energy_j=card.energy_j,
            sm_clock_mhz=round(1450 * card.speed) if loaded else 345,
            memory_clock_mhz=2619,
            clock_events=events,
            ecc_corrected=0,
            ecc_uncorrected=0,
            pcie_generation=5,
            pcie_width=16,
            pcie_replays=0,
            process_count=int(loaded),
        )


def _make_card(node: str, index: int, faults: Sequence[Fault], seed: int) -> Card:
    draws = random.Random(f"{seed}/{node}/{index}")
    while abs(deviations := draws.gauss()) > _FURTHEST_DEVIATIONS:
        pass
    own = [fault for fault in faults if fault.gpu in (None, index)]
    losses = [fault.amount for fault in own if fault.kind in (FaultKind.SLOW, FaultKind.THERMAL)]
    speed = (1 + SPREAD * deviations) * math.prod(1 - loss for loss in losses)
    failure = next((fault.kind for fault in own if fault.kind in (FaultKind.CRASH, FaultKind.HANG)), None)
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"seatrial:simulated/{node}/{index}")
    device = Device(
        f"GPU-{identity}",
        DeviceKind.GPU,
        MODEL,
        serial=f"SIM{identity.int % 10**10:010}",
        pci=f"0000:{0x10 + 3 * index:02x}:00.0",
        memory_bytes=_MEMORY_BYTES,
        compute_capability="9.0",
        power_limit_w=_POWER_LIMIT_W,
    )
    overheats = any(fault.kind is FaultKind.THERMAL for fault in own)
    return Card(device, speed, failure, draws.gauss(0, 2.5), overheats)
