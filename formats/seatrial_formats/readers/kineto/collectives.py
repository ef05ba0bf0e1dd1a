"""Each collective's kind, size and group, from its own arguments or those of the calls around it."""

import re
from collections.abc import Sequence

import numpy as np

from seatrial_analysis.profile.operator_costs import element_bytes
from seatrial_analysis.profile.trace import Call, Spans
from seatrial_formats.readers.kineto.events import Events, Message, Role, Signature
from seatrial_formats.readers.kineto.header import MAX_RANKS, Header
from seatrial_formats.readers.kineto.inputs import inputs_of
from seatrial_formats.readers.kineto.tables import Rows, Tables

# The first that a name holds, without its case and underscores.
_KINDS = {
    "barrier": "barrier",
    "allreduce": "all-reduce",
    "allgather": "all-gather",
    "reducescatter": "reduce-scatter",
    "alltoall": "all-to-all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "other",
    "scatter": "other",
    "send": "send-recv",
    "recv": "send-recv",
}
_WHOLE_AND_SHARD = ("c10d::_allgather_base_", "c10d::_reduce_scatter_base_")
_DEEPEST_ASKING = 4  # the functional collective, c10d's operator, its parameters, the backend's annotation


def collectives(events: Events, tables: Tables, header: Header) -> tuple[Spans, Rows, list[Call]]:
    host, work = tables.host, tables.work
    kernels, annotations = np.flatnonzero(work.are(Role.NCCL)), np.flatnonzero(host.are(Role.GLOO))
    own = np.concatenate((work.signature[kernels], host.signature[annotations]))
    around = np.concatenate((tables.caller[kernels], tables.parent[annotations]))
    chains = np.full((len(own), 1 + _DEEPEST_ASKING), -1, np.int32)
    chains[:, 0] = own
    asking = np.append(np.where(host.are(Role.ASKING), host.signature, -1), -1)
    parent = np.append(tables.parent, -1)
    for depth in range(1, 1 + _DEEPEST_ASKING):
        chains[:, depth] = asking[around]
        around = np.where(chains[:, depth] < 0, -1, parent[around])
    distinct, chain_of = np.unique(chains, axis=0, return_inverse=True)
    groups = _Groups(header)
    calls: dict[Call, int] = {}
    numbers = [
        calls.setdefault(_call([events.signatures[each] for each in chain if each >= 0], groups), len(calls))
        for chain in distinct
    ]
    start = np.concatenate((work.start[kernels], host.start[annotations]))
    end = np.concatenate((work.end[kernels], host.end[annotations]))
    order = np.argsort(start, kind="stable")
    call_of = np.array(numbers, np.int32)[chain_of.ravel()[order]]
    return Spans(start[order] / 1e9, end[order] / 1e9), call_of, list(calls)


class _Groups:
    def __init__(self, header: Header) -> None:
        self._world_size = header.world_size
        self._known: dict[str, tuple[int | None, tuple[int, ...]]] = {}
        self._stated: dict[tuple[object, ...], tuple[int, ...]] = {}
        for group in header.groups:
            size = group.pg_size or (len(group.ranks) if isinstance(group.ranks, list) else 0) or None
            name = "" if group.pg_name is None else str(group.pg_name)
            self._known[name] = size, self._whole(str(group.ranks), size)

    def only(self) -> tuple[str, int | None, tuple[int, ...]]:
        """For a collective that names no group: known where all groups have the same ranks."""
        alike = set(self._known.values())
        if len(alike) == 1:
            return next(iter(self._known)) if len(self._known) == 1 else "", *alike.pop()
        return ("", 2, (0, 1)) if not alike and self._world_size == 2 else ("", None, ())

    def of(self, message: Message) -> tuple[str, int | None, tuple[int, ...]]:
        size, ranks = self._known.get(message.group, (None, ()))
        if message.group_size and 0 < message.group_size <= MAX_RANKS and message.group_size != size:
            size, ranks = message.group_size, ()
        if size is None:
            return message.group, None, ()
        key = (size, message.group_ranks, message.first_rank, message.rank_stride)
        if not ranks and key not in self._stated:
            first, stride = message.first_rank, message.rank_stride or 0
            strided = range(first, first + size * stride, stride) if first is not None and stride > 0 else ()
            self._stated[key] = self._whole(message.group_ranks.decode(), size) or tuple(strided)
        return message.group, size, ranks or self._stated[key]

    def _whole(self, listed: str, size: int | None) -> tuple[int, ...]:
        """Torch leaves out the middle of a long list, and sometimes lists nothing for the whole job."""
        ranks = tuple(int(rank) for rank in re.findall(r"\d{1,9}", listed))
        if len(ranks) == size:
            return ranks
        if size and size == self._world_size:
            return tuple(range(size))
        if size and len(ranks) > 2 and ranks[1] > ranks[0]:
            even = tuple(range(ranks[0], ranks[0] + size * (ranks[1] - ranks[0]), ranks[1] - ranks[0]))
            if even[: len(ranks) - 1] == ranks[:-1] and even[-1] == ranks[-1]:
                return even
        return ()


def _call(chain: Sequence[Signature], groups: _Groups) -> Call:
    """The chain is the kernel or annotation, then its callers from the inside out."""
    message = next((each.message for each in chain if each.message), None)
    # The kernel's name comes last: an all-to-all runs as SendRecv, and a barrier as AllReduce.
    names = [message.collective if message else "", *(each.name for each in (*chain[1:], chain[0]))]
    plain = [name.partition("(")[0].lower().replace("_", "") for name in names]
    kind = next((kind for name in plain for word, kind in _KINDS.items() if word in name), "other")
    group, size, ranks = groups.of(message) if message else groups.only()
    if kind == "barrier":
        size_bytes: int | None = 0
    elif message:
        size_bytes = _message_bytes(kind, message, size)
    else:
        size_bytes, shards = _shape_bytes(kind, chain, size)
        if shards and shards != size:
            group, size, ranks = "", shards, ()
    return Call(kind, size_bytes, group, size, ranks)


def _message_bytes(kind: str, message: Message, group_size: int | None) -> int | None:
    each_bytes, given, taken = element_bytes(message.dtype or ""), message.elements_in, message.elements_out
    if each_bytes is None or given is None or given < 0:
        return None
    if kind == "all-to-all":
        return given * each_bytes
    if kind == "all-gather" and group_size and (taken or 0) <= given:
        return given * group_size * each_bytes
    return max(given, taken or 0) * each_bytes


def _shape_bytes(
    kind: str, chain: Sequence[Signature], group_size: int | None
) -> tuple[int | None, int | None]:
    """The size, and the number of ranks where the shapes give it away."""
    for each in chain:
        if each.name in _WHOLE_AND_SHARD:
            sizes = sorted(tensor.size_bytes or 0 for tensor in inputs_of(each)[:2])
            if len(sizes) == 2 and sizes[0] and sizes[1] % sizes[0] == 0:
                return sizes[1], sizes[1] // sizes[0]
    tensors = next((inputs_of(each) for each in chain if each.name.startswith(("nccl:", "gloo:"))), [])
    if not tensors or any(tensor.size_bytes is None for tensor in tensors):
        return None, None
    total_bytes = sum(tensor.size_bytes or 0 for tensor in tensors)  # the backends record the inputs
    if kind == "all-gather":
        return total_bytes * group_size if group_size else None, None
    return total_bytes, None
