"""Which ranks talk at a given scale, how much, and over which part of a fabric."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.links.bus_bandwidth import COLLECTIVES, bus_gb
from seatrial_analysis.profile.parallelism import Parallelism
from seatrial_analysis.profile.questions import Fabric
from seatrial_analysis.profile.steps import ALL_TO_ALL, BARRIER, SEND_RECV, Collectives

_NODE_GPUS = 8
_SAMPLED_RANKS = 4096  # groups repeat, so the first few stand for all


@dataclass(frozen=True, slots=True)
class Split:
    """Shares of some traffic, which add up to 1."""

    domain: float
    rail: float
    spine: float

    @property
    def network(self) -> float:
        return self.rail + self.spine


@dataclass(frozen=True, slots=True)
class Spacing:
    """Groups of `size` ranks that lie `stride` apart, in a job of `gpus`."""

    size: int
    stride: int
    gpus: int

    def groups(self) -> Iterator[range]:
        block = self.size * self.stride
        firsts = (b * block + i for b in range(max(self.gpus // block, 1)) for i in range(self.stride))
        for first in islice(firsts, max(_SAMPLED_RANKS // self.size, 1)):
            yield range(first, first + block, self.stride)


def bus_factor(kind: str, ranks: int) -> float:
    """The bytes over each rank's link, for each byte of the collective's size."""
    if ranks < 2 or kind == BARRIER:
        return 0.0
    name = kind.replace("-", "_")
    return bus_gb(name, 10**9, ranks) if name in COLLECTIVES else 1.0


def spacing_of(each: Collectives, shape: Parallelism, gpus: int, fabric: Fabric) -> Spacing:
    """Data parallelism takes up a change of scale. Ranks count through tensor, data, then pipeline groups."""
    world, stages = shape.world, shape.stages
    stage_gpus = max(world // stages, 1)
    known = sorted(set(each.groups[0])) if each.groups else []
    size = max(each.group_size or len(known) or stage_gpus, 1)
    stride = known[1] - known[0] if len(known) > 1 else None
    # Stages lie further apart in a larger job, unless data parallelism counts last.
    spread = gpus / world if shape.stage_stride >= stage_gpus else 1.0
    if each.kind == SEND_RECV:
        if stages > 1:
            return Spacing(stages, max(int(shape.stage_stride * spread), 1), gpus)
        return Spacing(max(min(size, gpus), 2), stride or 1, gpus)
    if stride and size <= stages and shape.stage_stride <= stride < shape.stage_stride * stages:
        return Spacing(size, max(int(stride * spread), 1), gpus)  # it joins stages, as tied embeddings do
    if shape.tensor > 1 and (size * stride <= shape.tensor if stride else size == shape.tensor):
        return Spacing(size, stride or 1, gpus)
    if size < stage_gpus and (
        shape.tensor == 1 or size * shape.tensor != stage_gpus or each.kind == ALL_TO_ALL
    ):
        within_model = stride == 1 if stride else size <= fabric.domain_gpus
        if within_model or each.kind == ALL_TO_ALL:
            return Spacing(size, stride or 1, gpus)
    return Spacing(max(round(size * gpus / world), 1), stride or max(stage_gpus // size, 1), gpus)


def replica_gpus(collectives: Sequence[Collectives], shape: Parallelism, fabric: Fabric) -> int:
    """That hold one copy of the model: the job grows by so many at a time."""
    world, stages = shape.world, shape.stages
    least = [shape.model_gpus]
    for each in collectives:
        now, doubled = (spacing_of(each, shape, gpus, fabric) for gpus in (world, 2 * world))
        if each.kind == SEND_RECV or now.size < 2 or now.stride != doubled.stride:
            continue
        if now.size == doubled.size and now.stride == shape.stage_stride and now.size <= stages:
            continue  # it joins stages
        least.append(now.size * stages if now.size == doubled.size else world // now.size)
    return min(math.ceil(max(least) / shape.model_gpus) * shape.model_gpus, world)


def sent_bytes(each: Collectives, ranks: int) -> float | None:
    """By one rank in one step. Half of the sends and receives are sends."""
    if each.kind == BARRIER:
        return 0.0
    if each.size_bytes is None:
        return None
    calls = each.calls / 2 if each.kind == SEND_RECV else each.calls
    return each.size_bytes * calls * bus_factor(each.kind, ranks)


def split_of(each: Collectives, shape: Parallelism, gpus: int, fabric: Fabric) -> Split:
    groups = tuple(tuple(sorted(set(group))) for group in each.groups if len(set(group)) > 1)
    # A pipeline may send through the group of all ranks, which does not say to whom.
    through_world = each.kind == SEND_RECV and any(len(g) > shape.stages > 1 for g in groups)
    if groups and gpus == shape.world and not through_world:
        return _split_groups(each.kind, groups, fabric)
    return split_spaced(each.kind, spacing_of(each, shape, gpus, fabric), fabric)


def split_spaced(kind: str, spacing: Spacing, fabric: Fabric) -> Split:
    return _split_groups(kind, tuple(spacing.groups()), fabric) if spacing.size > 1 else Split(1.0, 0.0, 0.0)


def blend(weighted: Sequence[tuple[float, Split]]) -> Split | None:
    total = sum(weight for weight, _ in weighted)
    if total <= 0:
        return None
    return Split(
        sum(weight * split.domain for weight, split in weighted) / total,
        sum(weight * split.rail for weight, split in weighted) / total,
        sum(weight * split.spine for weight, split in weighted) / total,
    )


def rails_of(fabric: Fabric) -> int:
    return min(fabric.domain_gpus, _NODE_GPUS) if fabric.rails is None else max(fabric.rails, 1)


@lru_cache(maxsize=1024)
def _split_groups(kind: str, groups: tuple[Sequence[int], ...], fabric: Fabric) -> Split:
    how = {ALL_TO_ALL: _all_pairs, SEND_RECV: _chain}.get(kind, _rings)
    splits = []
    for group in groups:
        ranks = (
            np.arange(group.start, group.stop, group.step) if isinstance(group, range) else np.array(group)
        )
        domains, places = np.divmod(ranks, fabric.domain_gpus)
        rails = rails_of(fabric)
        splits.append((1.0, how(domains, domains // fabric.domains_per_leaf * rails + places % rails)))
    return blend(splits) or Split(1.0, 0.0, 0.0)


def _chain(domains: NDArray[np.int64], leaves: NDArray[np.int64]) -> Split:
    inside, on_leaf = np.diff(domains) == 0, np.diff(leaves) == 0
    return Split(*(float(hops.mean()) for hops in (inside, ~inside & on_leaf, ~inside & ~on_leaf)))


def _all_pairs(domains: NDArray[np.int64], leaves: NDArray[np.int64]) -> Split:
    def pairs(places: NDArray[np.int64]) -> int:
        counts = np.unique(places, return_counts=True)[1]
        return int((counts * (counts - 1)).sum())

    every, inside = len(domains) * (len(domains) - 1), pairs(domains)
    on_rail = pairs(leaves) - pairs(domains * (leaves.max() + 1) + leaves)
    return Split(inside / every, on_rail / every, (every - inside - on_rail) / every)


def _rings(domains: NDArray[np.int64], leaves: NDArray[np.int64]) -> Split:
    """A ring in each domain, then rings from domain to domain: on a rail wherever the two share a leaf."""
    order = np.unique(domains, return_inverse=True)[1]
    count, width = int(order.max()) + 1, int(leaves.max()) + 1
    meets_next = np.isin((order + 1) % count * width + leaves, order * width + leaves)
    on_rail = len(np.unique(order[meets_next])) / count
    network = (count - 1) / (len(domains) - 1)
    return Split(1 - network, network * on_rail, network * (1 - on_rail))
