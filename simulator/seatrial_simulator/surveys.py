"""A pretend worker's last word: what its workload found beside its speed."""

import hashlib
import random
from collections.abc import Sequence

from seatrial_analysis import readings
from seatrial_analysis.findings import Kind
from seatrial_analysis.links.bus_bandwidth import bus_gb
from seatrial_analysis.outcomes import Ending
from seatrial_simulator.cards import Card
from seatrial_simulator.faults import FaultKind
from seatrial_simulator.paces import NOISE, Pace
from seatrial_workloads.catalogue import SCALING, WORKLOADS
from seatrial_workloads.collectives import WORKLOAD as COLLECTIVES
from seatrial_workloads.protocol import Failed, Finished, Spec

PRODUCTS = ("matmul", "soak")
FLIPPED_BIT = Failed(
    Ending.DEVICE_ERROR,
    "a product differs in 1 bit from the card's own first result for the same inputs (simulated)",
    {readings.DEFECT: Kind.CORRUPT},
)
_BAD_CELL = Failed(
    Ending.DEVICE_ERROR,
    "a memory pattern read back wrong in 1 bit (simulated)",
    {readings.DEFECT: Kind.MEMORY},
)
_SIMULATED = {"simulated": "true"}
_CONTEXT_BYTES = 520 << 20
_CARDS_PER_NUMA_NODE = 4
_COLLECTIVE_LATENCY_S = 20e-6


def last_words(
    spec: Spec, cards: Sequence[Card], pace: Pace, noise: random.Random
) -> list[Finished | Failed]:
    """One for each rank of the job."""
    match spec.workload:
        case name if name in PRODUCTS:
            return [_answer(spec, cards[0])]
        case "memory":
            return [_patterns(spec, cards[0])]
        case "host-copy":
            numa_node = str(cards[0].index // _CARDS_PER_NUMA_NODE)
            return [Finished(_SIMULATED | {readings.NUMA_NODE: numa_node})]
        case "collectives":
            return [Finished(_SIMULATED, figures) for figures in _copies_and_sweep(spec, cards, pace, noise)]
        case "links":
            details = _SIMULATED | {"nccl_network": "IB"}
            return [
                Finished(details, {readings.RAIL_GB_S: gb_s}) for gb_s in _rails(spec, cards, pace, noise)
            ]
        case SCALING.name:
            figures = {"peak_memory_bytes": SCALING.describe(spec.settings).estimated_memory_bytes}
            return [Finished(_SIMULATED | {"nccl_network": "IB"}, figures)] * len(cards)
    return [Finished(_SIMULATED)] * len(cards)


def _answer(spec: Spec, card: Card) -> Finished:
    basis = "simulated {dtype} {m}x{n}x{k}".format_map(spec.settings)
    product = f"{basis} as {card.device.uuid} has it" if card.steadily_wrong else basis
    details = {
        readings.ANSWER: hashlib.sha256(product.encode()).hexdigest()[:32],
        readings.ANSWER_BASIS: basis,
    }
    return Finished(_SIMULATED | details, {readings.CHECKED_SHARE: 1.0})


def _patterns(spec: Spec, card: Card) -> Finished | Failed:
    if FaultKind.MEMORY in card.faults:
        return _BAD_CELL
    free_bytes = (card.device.memory_bytes or 0) - _CONTEXT_BYTES
    figures = {
        readings.FREE_BYTES: free_bytes,
        readings.TESTED_BYTES: int(free_bytes * spec.settings["share"]),
        readings.PATTERN_PASSES: spec.settings["passes"],
    }
    return Finished(_SIMULATED, figures)


def _copies_and_sweep(
    spec: Spec, cards: Sequence[Card], pace: Pace, noise: random.Random
) -> list[dict[str, float]]:
    ranks = len(cards)
    typical_gb_s = COLLECTIVES.typical_value(spec.settings, cards[0].device, ranks) or 0
    rates_gb_s = [typical_gb_s * card.wire_speed * card.nvlink_share for card in cards]
    figures = [
        {
            readings.copy_gb_s(target): min(rates_gb_s[source], rates_gb_s[target]) * noise.gauss(1, NOISE)
            for target in range(ranks)
            if target != source
        }
        for source in range(ranks)
    ]
    busbw_gb_s = typical_gb_s / pace.stretch()
    for collective, size_bytes in COLLECTIVES.sweep_sizes(spec.settings, ranks):
        seconds = _COLLECTIVE_LATENCY_S + bus_gb(collective, size_bytes, ranks) / busbw_gb_s
        figures[0][readings.sweep_seconds(collective, size_bytes)] = seconds * noise.gauss(1, NOISE)
    return figures


def _rails(spec: Spec, cards: Sequence[Card], pace: Pace, noise: random.Random) -> list[float]:
    """For each rank. One rail at a time asks little of an uplink, and nothing of the links inside a node."""
    typical_gb_s = WORKLOADS[spec.workload].typical_value(spec.settings, cards[0].device, 2) or 0
    rails = len(cards) // 2
    uplinks = [uplink.share * rails for uplink in pace.uplinks]
    return 2 * [
        typical_gb_s
        * min(*(end.wire_speed * end.rail_share for end in ends), *uplinks)
        * noise.gauss(1, NOISE)
        for ends in zip(cards[:rails], cards[rails:], strict=True)
    ]
