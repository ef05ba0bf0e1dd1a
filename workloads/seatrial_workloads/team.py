"""The ranks of one job. They agree over gloo, on the host, so a vote never stalls a GPU."""

import os
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist

from seatrial_workloads.failures import SetupError
from seatrial_workloads.protocol import MANY_NODES, Event, Meet, Spec
from seatrial_workloads.rendezvous import meet
from seatrial_workloads.stopwatch import Stopwatch
from seatrial_workloads.workload import Placement

# The agent must notice a stall first, and a peer may take minutes to load torch from a shared disk.
_MIN_TIMEOUT_S = 1200
_TIMEOUT_IN_STALLS = 4


class Alone:
    def __init__(self, stopwatch: Stopwatch | None = None) -> None:
        self._stopwatch = stopwatch or Stopwatch()

    def least(self, value: float) -> float:
        return value

    def placement(self, device: str, collectives: str) -> Placement:
        return Placement(device, stopwatch=self._stopwatch)


class Team:
    """Returns once every rank has joined. Touches no GPU until `placement`."""

    def __init__(
        self, spec: Spec, stopwatch: Stopwatch, send: Callable[[Event], None], told: Callable[[], Meet]
    ) -> None:
        self._spec, self._stopwatch = spec, stopwatch
        self._timeout = timedelta(seconds=max(_MIN_TIMEOUT_S, _TIMEOUT_IN_STALLS * spec.stall_timeout_s))
        store, address = None, None
        if spec.rendezvous == MANY_NODES:
            store = meet(spec, self._timeout, send, told)
        elif spec.rendezvous.startswith("file://"):
            # One node. By default, both libraries look for an address that others could reach.
            os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
            address = spec.rendezvous
        else:
            raise SetupError(f"{spec.world_size} ranks cannot meet at rendezvous {spec.rendezvous!r}")
        stopwatch.pass_point()
        dist.init_process_group("gloo", address, self._timeout, spec.world_size, spec.rank, store)

    def least(self, value: float) -> float:
        tensor = torch.tensor(value, dtype=torch.float64)
        self._stopwatch.pass_point()
        dist.all_reduce(tensor, dist.ReduceOp.MIN)
        return tensor.item()

    def placement(self, device: str, collectives: str) -> Placement:
        def split(groups: list[list[int]]) -> dist.ProcessGroup:
            # Every rank takes part in making every group.
            made = [dist.new_group(ranks, self._timeout, collectives) for ranks in groups]
            ours: dist.ProcessGroup = next(g for g, r in zip(made, groups, strict=True) if rank in r)
            return ours

        rank, ranks = self._spec.rank, self._spec.world_size
        return Placement(device, rank, ranks, split([list(range(ranks))]), self._stopwatch, split)
