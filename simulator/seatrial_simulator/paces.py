"""How long a job's step takes. Each workload is held back only by the parts that it uses."""

import math
from collections.abc import Sequence

from seatrial_simulator.cards import PCIE_LANES, Card, Load
from seatrial_simulator.network import Uplink

NOISE = 0.004  # of one reading
# Any other workload computes.
_LOADS = {"memory": Load.MEMORY, "host-copy": Load.PCIE, "collectives": Load.LINKS, "links": Load.LINKS}
# What communication adds to a model's step, for each doubling of the nodes.
_WAIT_SHARE_PER_DOUBLING = 0.018
# The shares of a step for which sound links are busy, hidden behind compute. Slower ones make it wait.
_NETWORK_BUSY_SHARE, _NVLINK_BUSY_SHARE = 0.2, 0.1


class Pace:
    def __init__(self, workload: str, cards: Sequence[Card], uplinks: Sequence[Uplink]) -> None:
        self.load = _LOADS.get(workload, Load.CORES)
        self.uplinks = uplinks
        self._cards = cards
        self._nodes = len({card.node for card in cards})
        # A ring passes through every card and every rail, so the worst one sets its rate.
        self._nvlink_share = min(card.nvlink_share for card in cards) if len(cards) > self._nodes else 1.0
        self._rail_share = min(card.rail_share for card in cards) if self._nodes > 1 else 1.0

    @property
    def network_share(self) -> float:
        """Of a sound network's bandwidth, just now. 0 when it is cut."""
        return min([self._rail_share, *(uplink.share for uplink in self.uplinks)])

    def speed_of(self, card: Card) -> float:
        """Of its own work, as a share of a typical card's."""
        match self.load:
            case Load.CORES:
                return card.speed * card.stamina
            case Load.MEMORY:
                return card.memory_speed
            case Load.PCIE:
                return card.wire_speed * card.pcie_lanes / PCIE_LANES
            case Load.LINKS:
                return card.wire_speed

    def stretch(self) -> float:
        """A step's time just now, over that of typical cards that never wait."""
        slowest = 1 / min(map(self.speed_of, self._cards))
        if self.load is Load.LINKS:
            return slowest / min(self._nvlink_share, self.network_share)
        return (
            slowest
            + _WAIT_SHARE_PER_DOUBLING * math.log2(self._nodes)
            + _NETWORK_BUSY_SHARE * (1 / self.network_share - 1)
            + _NVLINK_BUSY_SHARE * (1 / self._nvlink_share - 1)
        )
