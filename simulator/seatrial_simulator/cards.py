"""A pretend H100: what each of its parts can do, and what its faults leave of that."""

import math
import random
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_simulator.faults import STEADY, Fault, FaultKind

MODEL = "NVIDIA H100 80GB HBM3"
SPREAD = 0.015
# Memory and links run at fixed clocks, so they differ far less than the cores.
_BANDWIDTH_SPREAD = 0.003
# A card further out would be a fault that nobody injected.
_FURTHEST_DEVIATIONS = 2.5
_MEMORY_BYTES = 81_559 << 20
_VBIOS = "96.00.SIM.00.01"
POWER_LIMIT_W = 700.0
PCIE_LANES = 16
IDLE_C = 31.0
_LOWER_THE_CLOCK = (FaultKind.THERMAL, FaultKind.POWER, FaultKind.CLOCKS)
_HINDER_ALL_KERNELS = (FaultKind.ECC, FaultKind.BUSY)


class Load(IntEnum):  # it hashes faster than an Enum, and is looked up for each reading
    """The part of a card that a workload keeps busy."""

    CORES = auto()
    MEMORY = auto()
    PCIE = auto()
    LINKS = auto()


@dataclass(slots=True)
class Card:
    device: Device
    node: str
    index: int
    faults: frozenset[FaultKind]
    warmth_c: float  # above or below a typical card
    # These four are shares of a typical card's.
    speed: float
    clock: float
    memory_speed: float
    wire_speed: float  # of its links when they are sound
    pcie_lanes: int
    # What faults leave of its links inside its node, and of its rail.
    nvlink_share: float
    rail_share: float
    decay: float  # the share of its speed that it has lost by the end of a soak
    flips_bits: bool
    steadily_wrong: bool
    failure: FaultKind | None
    fails_after_share: float = 0.3  # of the measurement
    # The rest is its state.
    load: Load | None = None
    soaked_share: float = 0.0  # how much of a soak it has behind it
    temperature_c: float = IDLE_C
    energy_j: float = 0.0
    ecc_corrected: int = 0

    @property
    def stamina(self) -> float:
        """The share of its speed and its clock that decay has left it."""
        return 1 - self.decay * self.soaked_share


def make_card(node: str, index: int, faults: Sequence[Fault], seed: int) -> Card:
    own = [fault for fault in faults if fault.gpu in (None, index)]
    kinds = frozenset(fault.kind for fault in own)

    def amounts(*wanted: FaultKind) -> list[float]:
        return [fault.amount for fault in own if fault.kind in wanted]

    def left_by(*wanted: FaultKind) -> float:
        return math.prod(1 - loss for loss in amounts(*wanted)) if own else 1.0

    slot = f"{node}/{index}/replaced" if FaultKind.REPLACED in kinds else f"{node}/{index}"
    # The order of the draws decides which cards a seed gives.
    draws = random.Random(f"{seed}/{slot}")
    silicon, warmth_c = _vary(draws, SPREAD), draws.gauss(0, 2.5)
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"seatrial:simulated/{slot}")
    device = Device(
        f"GPU-{identity}",
        DeviceKind.GPU,
        MODEL,
        serial=f"SIM{identity.int % 10**10:010}",
        pci=f"0000:{0x10 + 3 * index:02x}:00.0",
        memory_bytes=_MEMORY_BYTES,
        compute_capability="9.0",
        vbios=_VBIOS,
        # Power goes with about the square of the clock.
        power_limit_w=float(max(1, round(POWER_LIMIT_W * left_by(FaultKind.POWER) ** 2))),
    )
    return Card(
        device,
        node,
        index,
        kinds,
        warmth_c,
        speed=silicon * left_by(FaultKind.SLOW, *_LOWER_THE_CLOCK, *_HINDER_ALL_KERNELS),
        clock=silicon * left_by(*_LOWER_THE_CLOCK),
        memory_speed=_vary(draws, _BANDWIDTH_SPREAD) * left_by(*_HINDER_ALL_KERNELS),
        wire_speed=_vary(draws, _BANDWIDTH_SPREAD),
        pcie_lanes=int(min(amounts(FaultKind.PCIE), default=PCIE_LANES)),
        nvlink_share=left_by(FaultKind.NVLINK),
        rail_share=left_by(FaultKind.LINK),
        decay=1 - left_by(FaultKind.DECAY),
        flips_bits=any(amount != STEADY for amount in amounts(FaultKind.CORRUPT)),
        steadily_wrong=STEADY in amounts(FaultKind.CORRUPT),
        failure=next((fault.kind for fault in own if fault.kind in (FaultKind.CRASH, FaultKind.HANG)), None),
    )


def _vary(draws: random.Random, spread: float) -> float:
    while abs(deviations := draws.gauss()) > _FURTHEST_DEVIATIONS:
        pass
    return 1 + spread * deviations
