"""The jobs that test links: all-reduces as their steps, and then a survey of one link at a time."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.distributed as dist

from seatrial_analysis import readings
from seatrial_analysis.findings import Kind
from seatrial_analysis.links.bus_bandwidth import ALL_REDUCE, algbw_gb_s, busbw_gb_s
from seatrial_analysis.wording import size_text
from seatrial_workloads.copy_turns import copy_turns
from seatrial_workloads.exchanges import IDLE, Exchange, Exchanges, sum_weights
from seatrial_workloads.failures import SetupError, WrongResult
from seatrial_workloads.workload import Bench, Job, Placement

_PAIR_BYTES = 2**28  # fills the fastest link, and takes seconds on a bad one
_TIMINGS = 5
_TIMING_S = 0.02
_MOST_REPEATS = 200
_LONGEST_S = 0.5  # once the timings of an exchange have taken this, no more is begun
_RAILS_S = 1.0  # for the timings of all rails, where they are few


class AllReduces(Job):
    """In place, as in training.

    The ranks' contents cancel, so the first step after a check gives zeros, and the rest keep them so.
    A wrong value is summed again by each later step, and so is still there at the next check.
    """

    def __init__(self, placement: Placement, size_bytes: int) -> None:
        if placement.group is None:
            raise SetupError("a test of links needs at least two ranks")
        self._placement, self._size_bytes = placement, size_bytes
        self._exchanges = Exchanges(placement.device, size_bytes)
        self._buffer, self._group = self._exchanges.target, placement.group
        weights = sum_weights(placement.world_size - 1)
        self._weight = [*weights, -sum(weights)][placement.rank]
        self._wrong = torch.zeros((), dtype=torch.bool, device=placement.device)
        # Its pinned copy can be read without stalling the device.
        self._host_wrong = torch.zeros((), dtype=torch.bool, pin_memory=self._buffer.is_cuda)
        self._figures: dict[str, float] = {}
        self.check = self._check_and_refill
        self.check()

    def step(self) -> None:
        dist.all_reduce(self._buffer, group=self._group)

    def verify(self) -> None:
        if self._host_wrong.item():
            name = f"{ALL_REDUCE} of {size_text(self._size_bytes)} over {self._placement.world_size} ranks"
            raise WrongResult(Kind.CORRUPT, f"{name} gave a wrong result: sums that must be 0 are not")

    def survey(self, bench: Bench) -> None:
        bench.seconds_of(IDLE.run)  # the last check is queued behind the last step
        self.verify()

    def figures(self) -> dict[str, float]:
        return self._figures

    def _check_and_refill(self) -> None:
        with self._own_work():
            self._host_wrong.copy_(self._wrong.logical_or_(self._buffer.any()), non_blocking=True)
            torch.mul(self._exchanges.pattern, self._weight, out=self._buffer)
        self._exchanges.meet(self._group)  # or the next step's time would hold the wait for a slower check

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        """A rank that stalls in here waits for no other, and so can be named."""
        self._placement.stopwatch.pass_point(computing=True)
        yield
        self._placement.stopwatch.pass_point()

    def _seconds_of(self, exchange: Exchange, bench: Bench, timing_s: float = _TIMING_S) -> float:
        """Checks it, then gives this rank's time for one. Ranks that only wait call it too, with IDLE.

        All meet after each timing, so that the agent hears from the idle as often as from the busy.
        """
        with self._own_work():
            exchange.fill()
        bench.seconds_of(exchange.run)  # also makes the connections
        with self._own_work():
            exchange.check()
            self._buffer.zero_()  # or repeated sums would overflow
        bench.least(0)

        once_s = _timing(exchange, bench, 1)
        fastest_s, slowest_s = bench.least(math.inf if exchange is IDLE else once_s), -bench.least(-once_s)
        if slowest_s > _LONGEST_S:
            return once_s
        # By the fastest, so that one slow pair does not leave the others of its turn too brief to time.
        repeats = math.ceil(min(timing_s / fastest_s, _LONGEST_S / slowest_s, _MOST_REPEATS))
        timings: list[float] = []
        spent_s = 0.0
        while len(timings) < _TIMINGS and spent_s < max(_LONGEST_S, 2 * _TIMINGS * timing_s):
            timings.append(_timing(exchange, bench, repeats))
            spent_s -= repeats * bench.least(-timings[-1])
        return statistics.median(timings)


def _timing(exchange: Exchange, bench: Bench, repeats: int) -> float:
    def work() -> None:
        for _ in range(repeats):
            exchange.run()
        if exchange.one_way:
            exchange.meet()  # a send ends before its last bytes have arrived

    exchange.meet()  # so that no wait for a late rank is timed
    return bench.seconds_of(work) / repeats


class InsideNode(AllReduces):
    def __init__(
        self, placement: Placement, size_bytes: int, sweep: Sequence[tuple[str, int]], *, pairs_at_once: bool
    ) -> None:
        super().__init__(placement, size_bytes)
        self._sweep, self._turns = sweep, copy_turns(placement.world_size, at_once=pairs_at_once)

    def survey(self, bench: Bench) -> None:
        super().survey(bench)
        rank, copy_bytes = self._placement.rank, min(self._size_bytes, _PAIR_BYTES)
        for turn in self._turns:
            ours = next((pair for pair in turn if rank in pair), None)
            exchange = self._exchanges.copy(*ours, copy_bytes, self._group) if ours else IDLE
            seconds = self._seconds_of(exchange, bench)
            if ours and ours[0] == rank:
                self._figures[readings.copy_gb_s(ours[1])] = algbw_gb_s(copy_bytes, seconds)
        for collective, size_bytes in self._sweep:
            seconds = self._seconds_of(self._exchanges.collective(collective, size_bytes, self._group), bench)
            slowest_s = -bench.least(-seconds)
            if rank == 0:
                self._figures[readings.sweep_seconds(collective, size_bytes)] = slowest_s


class BetweenNodes(AllReduces):
    def __init__(self, placement: Placement, size_bytes: int) -> None:
        super().__init__(placement, size_bytes)
        self._rails, odd = divmod(placement.world_size, 2)
        if odd or placement.split is None:
            raise SetupError(f"{placement.world_size} ranks are not those of two like nodes")
        # A communicator of its own holds no other card of the node, so NCCL cannot borrow that card's
        # NIC. Each rank is in one such group, and the others cost it nothing.
        pairs = [[rail, self._rails + rail] for rail in range(self._rails)]
        self._rail_group = placement.split(pairs) if self._rails > 1 else self._group

    def survey(self, bench: Bench) -> None:
        super().survey(bench)
        rail_bytes = min(self._size_bytes, _PAIR_BYTES)
        exchange = self._exchanges.collective(ALL_REDUCE, rail_bytes, self._rail_group)
        bench.seconds_of(exchange.meet)  # making a communicator takes a second, so all do it at once
        timing_s = max(_TIMING_S / 2, _RAILS_S / _TIMINGS / max(self._rails, 2))
        bench.least(0)
        for rail in range(self._rails):
            ours = self._placement.rank % self._rails == rail
            seconds = self._seconds_of(exchange if ours else IDLE, bench, timing_s)
            if ours:
                self._figures[readings.RAIL_GB_S] = busbw_gb_s(ALL_REDUCE, rail_bytes, seconds, 2)
