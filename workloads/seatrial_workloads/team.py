"""The ranks of one job. They agree over gloo, on the host, so a vote never stalls a GPU."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

from seatrial_workloads.failures import SetupError
from seatrial_workloads.protocol import Spec
from seatrial_workloads.workload import Placement

# The agent must notice a stall first, and a peer may take minutes to load torch from a shared disk.
_MIN_TIMEOUT_S = 600


class Alone:
    def least(self, value: float) -> float:
        return value

    def placement(self, device: str, collectives: str) -> Placement:
        return Placement(device)


class Team:
    """Returns once every rank has joined. Touches no GPU until `placement`."""

    def __init__(self, spec: Spec) -> None:
        if not spec.rendezvous:
            raise SetupError(f"{spec.world_size} ranks were given no rendezvous")
        if spec.rendezvous.startswith("file://"):
            # One node. By default, both libraries look for an address that others could reach.
            os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        self._spec = spec
        self._timeout = timedelta(seconds=max(_MIN_TIMEOUT_S, 2 * spec.stall_timeout_s))
        dist.init_process_group(
            "gloo", spec.rendezvous, self._timeout, world_size=spec.world_size, rank=spec.rank
        )

    def least(self, value: float) -> float:
        tensor = torch.tensor(value, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MIN)
        return tensor.item()

    def placement(self, device: str, collectives: str) -> Placement:
        group = dist.new_group(backend=collectives, timeout=self._timeout)
        return Placement(device, self._spec.rank, self._spec.world_size, group)
