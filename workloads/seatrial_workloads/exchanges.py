"""Copies and collectives whose every result is known exactly beforehand.

A rank sends a pattern that depends on the position, times a weight that depends on the rank. What is
summed is whole numbers that fp32 holds exactly, so the order of summation does not matter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist

from seatrial_analysis.findings import Kind
from seatrial_analysis.links.bus_bandwidth import ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER
from seatrial_analysis.wording import size_text
from seatrial_workloads.failures import WrongResult

_ELEMENT_BYTES = 4
_PERIOD = 1021  # a prime, so that a misplaced block shows
# A small job's ranks all differ, and the sum over 500 ranks stays under 2**24.
_SUM_WEIGHTS = 61

# torch 2.13 renamed these two.
_all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
_reduce_scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor


def _nothing() -> None:
    pass


@dataclass(frozen=True, slots=True)
class Exchange:
    """One rank's part. The default is that of a rank that waits its turn."""

    fill: Callable[[], object] = _nothing
    run: Callable[[], object] = _nothing
    check: Callable[[], None] = _nothing  # after `fill` and one `run`; raises WrongResult
    # A tiny exchange that the rank whose time counts cannot finish before the others have come to it.
    meet: Callable[[], object] = _nothing
    one_way: bool = False


IDLE = Exchange()


def sum_weights(ranks: int) -> list[int]:
    return [rank % _SUM_WEIGHTS + 1 for rank in range(ranks)]


class Exchanges:
    """One rank's buffers, and the exchanges over them."""

    def __init__(self, device: str, size_bytes: int) -> None:
        places = torch.arange(size_bytes // _ELEMENT_BYTES, dtype=torch.int32, device=device)
        self.pattern = places.remainder_(_PERIOD).add_(1).float()
        self.target = torch.zeros_like(self.pattern)
        self._source = torch.zeros_like(self.pattern)
        self._token = torch.zeros(1, device=device)

    def meet(self, group: dist.ProcessGroup) -> None:
        """A barrier on the devices, for which a GPU's host does not wait."""
        dist.all_reduce(self._token, group=group)

    def copy(self, source_rank: int, target_rank: int, size_bytes: int, group: dist.ProcessGroup) -> Exchange:
        pattern, source, target = self._cut(size_bytes)
        weight = self._moved_weights(group)[source_rank]
        if group.rank() == source_rank:
            return Exchange(
                fill=partial(torch.mul, pattern, weight, out=source),
                run=partial(_transfer, dist.P2POp(dist.isend, source, target_rank, group)),
                meet=partial(_transfer, dist.P2POp(dist.irecv, self._token, target_rank, group)),
                one_way=True,
            )
        name = f"a copy of {size_text(size_bytes)} from rank {source_rank} to rank {target_rank}"
        return Exchange(
            fill=partial(target.fill_, math.nan),
            run=partial(_transfer, dist.P2POp(dist.irecv, target, source_rank, group)),
            check=lambda: _compare(name, target, pattern * weight),
            meet=partial(_transfer, dist.P2POp(dist.isend, self._token, source_rank, group)),
            one_way=True,
        )

    def collective(self, collective: str, size_bytes: int, group: dist.ProcessGroup) -> Exchange:
        pattern, source, target = self._cut(size_bytes)
        rank, ranks = group.rank(), group.size()
        summed, moved = sum_weights(ranks), self._moved_weights(group)
        name = f"{collective} of {size_text(size_bytes)} over {ranks} ranks"
        meet = partial(self.meet, group)
        if collective == ALL_REDUCE:
            return Exchange(
                partial(torch.mul, pattern, summed[rank], out=target),
                partial(dist.all_reduce, target, group=group),
                lambda: _compare(name, target, pattern * sum(summed)),
                meet,
            )

        shares = pattern.view(ranks, -1)
        ours = shares[rank]
        if collective == ALL_GATHER:
            operation, source = _all_gather, source[: len(ours)]
            sent, expected = partial(torch.mul, ours, moved[rank]), partial(torch.mul, shares, moved)
        elif collective == REDUCE_SCATTER:
            operation, target = _reduce_scatter, target[: len(ours)]
            sent, expected = partial(torch.mul, pattern, summed[rank]), partial(torch.mul, ours, sum(summed))
        else:
            operation = dist.all_to_all_single
            sent, expected = partial(torch.mul, pattern, moved[rank]), partial(torch.mul, ours, moved)
        return Exchange(
            lambda: (sent(out=source), target.fill_(math.nan)),
            partial(operation, target, source, group=group),
            lambda: _compare(name, target, expected().view(-1)),
            meet,
        )

    def _cut(self, size_bytes: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        length = size_bytes // _ELEMENT_BYTES
        return self.pattern[:length], self._source[:length], self.target[:length]

    def _moved_weights(self, group: dist.ProcessGroup) -> torch.Tensor:
        """A row for each rank. What is only moved can use every bit: one product is rounded alike by all."""
        weights = [[math.pi * (rank + 1) * (-1) ** rank] for rank in range(group.size())]
        return torch.tensor(weights, device=self.pattern.device)


def _transfer(operation: dist.P2POp) -> None:
    # As a batch, it uses the group's communicator. A plain send would make one for each pair.
    for work in dist.batch_isend_irecv([operation]):
        work.wait()  # on a GPU, it is the stream that waits


def _compare(name: str, found: torch.Tensor, expected: torch.Tensor) -> None:
    if torch.equal(found, expected):
        return
    first = int((found != expected).view(torch.uint8).argmax())
    raise WrongResult(
        Kind.CORRUPT,
        f"{name} gave a wrong result: value {first:,} of {len(found):,} "
        f"is {found[first].item():.9g}, not {expected[first].item():.9g}",
    )
