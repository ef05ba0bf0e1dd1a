"""The link rates of one group's nodes beside what is normal, and what the results show of them."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.evidence import Attempt
from seatrial_analysis.findings import State, node_of
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.links.bus_bandwidth import COLLECTIVES, algbw_gb_s, bus_gb, busbw_gb_s
from seatrial_analysis.links.results import Link, LinkMatrix, SweepPoint
from seatrial_analysis.node_links.blame import Mask
from seatrial_analysis.node_links.rates import (
    Normal,
    normal_by_own_pairs,
    normal_by_peers,
    over_nodes,
    read_copies,
    read_sweep,
    sweep_points,
)
from seatrial_analysis.stats.medians import Floats
from seatrial_analysis.stats.outliers import CPU_TOLERANCE, MIN_PEERS, Tolerance
from seatrial_analysis.wording import figure

# Wider than a card's own: each figure is a tenth of a second's, and a fleet has 100,000 of them.
LINK_TOLERANCE = Tolerance(floor=0.08, cap=0.20)
# A V100's board joins some pairs twice and some not at all. Later boards treat all alike.
_UNEVEN_NVLINKS = 6
_MOST_NODES_DRAWN = 64
_MOST_LINKS_DRAWN = 60_000
UNIT = "GB/s"


class RateTable:
    """A node's rates are one row: its copies by source and target, then each collective's at its largest."""

    def __init__(self, examination: Examination) -> None:
        self._examination = examination
        attempts = [attempt for _, attempt in examination.measured]
        self.devices = max(2, Counter(len(attempt.outcomes) for attempt in attempts).most_common(1)[0][0])
        self.copies = self.devices**2
        self._points = sweep_points(attempts)
        self.largest = dict.fromkeys(COLLECTIVES, 0) | dict(self._points)
        self._seconds = read_sweep(attempts, self._points)
        self.rates = self.read(attempts)
        self.missing: Mask = np.isnan(self.rates)
        self.missing[:, : self.copies : self.devices + 1] = False

        on_cpu = examination.group.device_kind is DeviceKind.CPU
        tolerance = CPU_TOLERANCE if on_cpu else LINK_TOLERANCE
        self.wired_alike = self.devices >= MIN_PEERS and self._wired_alike()
        self.by_own_pairs = self.wired_alike and len(attempts) < MIN_PEERS
        judge_copies = normal_by_own_pairs if self.by_own_pairs else normal_by_peers
        copies = judge_copies(self.rates[:, : self.copies], tolerance)
        sweep = normal_by_peers(self.rates[:, self.copies :], tolerance)
        self.normal = Normal(np.hstack([copies.expected, sweep.expected]), np.hstack([copies.low, sweep.low]))
        self.slow: Mask = self.rates < self.normal.low

    def read(self, attempts: Sequence[Attempt]) -> Floats:
        points = list(self.largest.items())
        sent_gb = np.array([bus_gb(*point, self.devices) or np.nan for point in points])
        copies = read_copies(attempts, self.devices).reshape(len(attempts), -1)
        return np.hstack([copies, sent_gb / read_sweep(attempts, points)])

    def labels(self, index: int) -> tuple[str, ...]:
        labels = tuple(label for label, _ in self._examination.measured[index][1].outcomes)
        return labels if len(labels) == self.devices else self.places()

    def cards(self, node: str) -> Sequence[Device]:
        record = self._examination.nodes.get(node)
        return record.inventory.devices if record and record.inventory else ()

    def sweep(self) -> Iterator[SweepPoint]:
        for (name, size), seconds in zip(self._points, over_nodes(self._seconds).tolist(), strict=True):
            if seconds > 0:
                busbw = busbw_gb_s(name, size, seconds, self.devices)
                yield SweepPoint(name, size, seconds, algbw_gb_s(size, seconds), busbw)

    def facts(self) -> Iterator[str]:
        rates = self.rates[:, : self.copies]
        known = rates[~np.isnan(rates)]
        if not known.size:
            return
        low, middle, high = map(figure, np.quantile(known, (0, 0.5, 1)).tolist())
        yield f"{known.size:,} copies between devices ran at {low} to {high} {UNIT}, median {middle}."
        if self.by_own_pairs:
            yield "With under three nodes, each copy is compared with its node's others, wired alike."
        elif len(rates) < MIN_PEERS:
            yield "With under three nodes, copies and collectives are checked, but their speed is not judged."

    def matrices(self, slow: Mask) -> Iterator[LinkMatrix]:
        measured = self._examination.measured
        typical = over_nodes(self.rates)
        on_most = (2 * slow.sum(axis=0) > len(slow)) & (len(slow) >= MIN_PEERS)
        links = self._links(self.places(), typical, np.full_like(typical, np.nan), on_most)
        yield LinkMatrix("Copies inside the median node", self.places(), links, directed=True)
        named = {node_of(finding.subject) for finding in self._examination.remarks.findings}
        drawn = [index for index, (unit, _) in enumerate(measured) if unit.node in named]
        if len(measured) <= _MOST_NODES_DRAWN:
            drawn += [index for index, (unit, _) in enumerate(measured) if unit.node not in named]
        for index in drawn[: _MOST_LINKS_DRAWN // self.copies]:
            node, ends = measured[index][0].node, self.labels(index)
            links = self._links(ends, self.rates[index], self.normal.expected[index], slow[index])
            yield LinkMatrix(f"Copies inside {node}", ends, links, directed=True, node=node)

    def _links(self, ends: Sequence[str], rates: Floats, expected: Floats, slow: Mask) -> tuple[Link, ...]:
        links = []
        rows = zip(rates[: self.copies].tolist(), expected.tolist(), slow.tolist(), strict=False)
        for place, (gb_s, normal, is_slow) in enumerate(rows):
            source, target = divmod(place, self.devices)
            if source != target:
                state = State.WARNING if is_slow else None if gb_s > 0 else State.UNTESTED
                links.append(Link(ends[source], ends[target], _known(gb_s), state, _known(normal)))
        return tuple(links)

    def places(self) -> tuple[str, ...]:
        return tuple(f"{self._examination.group.device_kind}{place}" for place in range(self.devices))

    def _wired_alike(self) -> bool:
        cards = [card for unit, _ in self._examination.measured for card in self.cards(unit.node)]
        models = [find_gpu(card.model) for card in cards]
        return bool(models) and all(gpu and gpu.board_nvlinks > _UNEVEN_NVLINKS for gpu in models)


def _known(value: float) -> float | None:
    return value if value > 0 else None
