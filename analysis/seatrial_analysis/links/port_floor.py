"""The least that one rail should carry, going by the adapters' ports. It catches a fabric slow everywhere."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, Inventory
from seatrial_analysis.links.evidence import PairTest
from seatrial_analysis.links.levels import PortFloor, reference_of
from seatrial_analysis.models.figures import transport_of

BITS = 8
# An estimate. A sound rail comes near its port's rate; this leaves room for a far adapter or a busy spine.
_SHARE_OF_THE_PORT = 0.25
# What a card's PCIe link lets through, by its compute capability. No newer card is held to more than 400.
_CARD_GBIT_S = {"7.0": 100, "8.0": 200}
_MOST_GBIT_S = 400
_LEAST_STEP_GB = 0.25  # smaller all-reduces are held back by latency


def port_floor(
    tests: Sequence[PairTest],
    nodes: Mapping[str, NodeRecord],
    handicapped: Collection[str],
    oversubscription: float,
) -> PortFloor | None:
    """None unless every figure that it rests on is known."""
    telling = [test for test in tests if _is_telling(test) and not any(n in handicapped for n in test.nodes)]
    ports = [_slowest_port_gbit_s(nodes[name].inventory) for name in {n for t in telling for n in t.nodes}]
    if not ports or not (port_gbit_s := min(ports)):
        return None
    if not (card_gbit_s := _card_gbit_s(telling[0].job.ranks[0].device)):
        return None
    floor_gb_s = _SHARE_OF_THE_PORT * min(port_gbit_s, card_gbit_s) / BITS / oversubscription
    # Rails run one at a time, so the best has an adapter to itself, however few the node has.
    rail_gb_s = reference_of(max(test.rails_gb_s, default=test.gb_s or 0) for test in telling)
    return PortFloor(port_gbit_s, floor_gb_s, rail_gb_s)


def _is_telling(test: PairTest) -> bool:
    """NCCL calls its own verbs transport IB, over RoCE too. NVIDIA's plugin for it is IBext."""
    job = test.job
    if test.gb_s is None or not len(job.seconds):
        return False
    step_gb = test.gb_s * float(np.median(job.seconds)) / job.steps_per_iteration
    networks = (transport_of(job) or "").split(" and ")
    return step_gb >= _LEAST_STEP_GB and all(each.startswith("IB") for each in networks)


def _slowest_port_gbit_s(inventory: Inventory | None) -> float:
    """Which port NCCL took is not known. 0 if an active one has no known rate, as a virtual function."""
    if inventory is None:
        return 0
    rates = {
        f"{adapter.name}/{port.number}": port.rate_gbit_s
        for adapter in inventory.rdma_adapters
        for port in adapter.ports
    }
    return min((rates.get(name) or 0 for name in inventory.rdma_ports), default=0)


def _card_gbit_s(card: Device) -> float:
    """0 unless it is on an NVLink board. A card in a slot may be given few lanes by design."""
    model = find_gpu(card.model)
    return _CARD_GBIT_S.get(model.compute_capability, _MOST_GBIT_S) if model and model.board_nvlinks else 0
