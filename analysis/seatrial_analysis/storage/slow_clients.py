"""Finds clients that read slowly by their own fault.

A saturated target shares itself out unevenly, and holds all clients to less than a slow one could read.
So they are compared in batches that it carries, and a suspect is accused only after it has run apart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, median_low

import numpy as np

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.stats.outliers import CPU_TOLERANCE, MIN_PEERS, Rule, Tolerance, compare, describe
from seatrial_analysis.storage.clients import headline_of, rate_of
from seatrial_analysis.storage.cores import gain_from_cores
from seatrial_analysis.storage.evidence import Client, StorageSetup, Target, Tried
from seatrial_analysis.storage.read_points import usual_headline

STORAGE_TOLERANCE = Tolerance(floor=0.15, cap=0.25, dip_share=0.25)
MAX_BATCHES = 16  # for the comparison, and again for its suspects
_SCALING_SHARE = 0.85  # of a lone node's rate, that the median node keeps while the target still scales
_PEER_TRIALS = 3

Nodes = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Retried:
    gb_s: float
    peers_gb_s: float
    peers: int
    beside: int  # other suspects in its trial
    slow: bool
    overloaded: Client | None = None  # if it fell short, but its waits for a core may explain that


class ClientSearch:
    """`ladder` has a trial for each node count, and ends with all nodes. `extra` are those asked for here."""

    def __init__(
        self, setup: StorageSetup, target: Target, ladder: Sequence[Tried], extra: Sequence[Tried], rule: Rule
    ) -> None:
        self._tolerance = CPU_TOLERANCE if setup.device_kind is DeviceKind.CPU else STORAGE_TOLERANCE
        self._extra = list(extra)
        self._usual = usual_headline(ladder[-1].clients)
        everyone = self._alike(ladder[-1])
        self._nodes = [node for node in setup.ranks_by_node if node in everyone]
        self.clients = {node: everyone[node] for node in self._nodes}  # as they are compared
        self.wanted: list[Nodes] = []
        self.suspects: dict[str, str] = {}  # with the reason, the slowest first
        self.retried: dict[str, Retried] = {}

        rates = {len(each.trial.nodes): [rate_of(c) for c in self._alike(each).values()] for each in ladder}
        # Of two nodes, one may be the slow one.
        typical = {nodes: median(each) if nodes > 2 else max(each) for nodes, each in rates.items() if each}
        self.lone_gb_s = max(typical.values())
        least_gb_s = _SCALING_SHARE * self.lone_gb_s
        scaling = [nodes for nodes, each in rates.items() if each and median(each) >= least_gb_s]
        self.batch_nodes = len(ladder[-1].trial.nodes)
        self.scaled_nodes = self.batch_nodes if target.local else max(scaling, default=1)
        self.saturated = self.scaled_nodes < self.batch_nodes
        # A first node that others outdid even in company.
        floor_gb_s = (1 - self._tolerance.floor) * self.lone_gb_s
        self.weak_first = ladder[0].trial.nodes[0] if 0 < typical.get(1, 0) < floor_gb_s else None

        if self.saturated and len(self._nodes) >= MIN_PEERS:
            self._read_in_batches()
        self.comparison = compare(_matrix(list(self.clients.values())), rule, tolerance=self._tolerance)
        if not self.wanted and len(self._nodes) >= MIN_PEERS:
            self._find_suspects()
            self._retry_suspects()

    @property
    def slow(self) -> dict[str, Retried]:
        return {node: each for node, each in self.retried.items() if each.slow}

    def _alike(self, tried: Tried) -> dict[str, Client]:
        return {each.node: each for each in tried.clients if headline_of(each) == self._usual}

    def _read_in_batches(self) -> None:
        nodes = self._nodes
        size = min(len(nodes), max(self.scaled_nodes, math.ceil(len(nodes) / MAX_BATCHES)))
        stride = math.ceil(len(nodes) / size)
        # Each batch takes from every rack, so that no uplink limits it.
        left = [node for start in range(stride) for node in nodes[start::stride]]
        batched: dict[str, Client] = {}
        while left and self._extra:
            tried = self._extra.pop(0)
            batched = self._alike(tried) | batched
            taken = set(tried.trial.nodes)
            left = [node for node in left if node not in taken]
        for start in range(0, len(left), size):
            # Filled up, since a smaller batch would have larger shares.
            self.wanted.append(tuple(dict.fromkeys(left[start : start + size] + nodes[:size]))[:size])
        if not left:
            self.clients = {node: batched[node] for node in nodes if node in batched} or self.clients
            self.batch_nodes = size

    def _find_suspects(self) -> None:
        nodes = list(self.clients)
        slow = sorted((each for each in self.comparison.outliers if each.slow), key=lambda each: each.median)
        self.suspects = {nodes[each.index]: describe(each, self.comparison) for each in slow}
        if self.weak_first in self.clients:
            reason = "slower alone than other nodes were together"
            self.suspects = {self.weak_first: reason} | self.suspects

    def _retry_suspects(self) -> None:
        if not self.suspects:
            return
        medians = dict(zip(self.clients, self.comparison.medians.tolist(), strict=True))
        good = [node for node in self.clients if node not in self.suspects]
        # The most ordinary: the fastest may have a better link than the suspect was sold with.
        good.sort(key=lambda node: abs(medians[node] - (self.comparison.baseline or 0)))
        size = max(1, min(math.ceil(len(self.suspects) / MAX_BATCHES), self.scaled_nodes // 2, len(good)))
        of_peers = [each for each in self._extra if self.suspects.keys().isdisjoint(each.trial.nodes)]
        of_suspects = [each for each in self._extra if not self.suspects.keys().isdisjoint(each.trial.nodes)]
        ran = {node for each in self._extra for node in each.trial.nodes}
        self.wanted += _batches(
            [n for n in self.suspects if n not in ran], size, MAX_BATCHES - len(of_suspects)
        )
        peers_wanted = _batches(
            [node for node in good if node not in ran], size, _PEER_TRIALS - len(of_peers)
        )
        self.wanted += peers_wanted
        peers = [rate_of(client) for each in of_peers for client in self._alike(each).values()]
        if peers_wanted or not peers:
            return
        peers_gb_s = median_low(peers)
        least_gb_s = (1 - self._tolerance.floor) * peers_gb_s
        for tried in of_suspects:
            for node, client in self._alike(tried).items():
                if node in self.suspects:
                    gb_s = rate_of(client)
                    slow = gb_s < least_gb_s
                    overloaded = client if slow and gb_s * gain_from_cores(client) >= least_gb_s else None
                    beside = len(tried.clients) - 1
                    self.retried[node] = Retried(gb_s, peers_gb_s, len(peers), beside, slow, overloaded)


def _batches(nodes: Sequence[str], size: int, most: int) -> list[Nodes]:
    return [tuple(nodes[start : start + size]) for start in range(0, min(len(nodes), most * size), size)]


def _matrix(clients: Sequence[Client]) -> np.typing.NDArray[np.float32]:
    width = median_low(len(each.values) for each in clients) if clients else 1
    matrix = np.full((len(clients), width), np.nan, np.float32)
    for row, client in zip(matrix, clients, strict=True):
        row[: len(client.values)] = client.values[:width]
    return matrix
