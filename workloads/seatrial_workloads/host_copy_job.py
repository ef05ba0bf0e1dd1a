"""The `host-copy` workload on its device."""

from functools import partial
from typing import Any

import torch

from seatrial_analysis.findings import Kind
from seatrial_analysis.readings import NUMA_NODE
from seatrial_workloads import host
from seatrial_workloads.allocation import WORD_BYTES, is_cpu, require_spare, take
from seatrial_workloads.capabilities import MIB
from seatrial_workloads.failures import SetupError, WrongResult
from seatrial_workloads.patterns import Comparer, scrambled
from seatrial_workloads.workload import Bench, Job, Settings

_COMPARED_WORDS = 4 * MIB // WORD_BYTES
_FRESH_COPIES = 3


class HostCopyJob(Job):
    def __init__(self, settings: Settings, device: str) -> None:
        words = settings["buffer_mib"] * MIB // WORD_BYTES
        self._direction = settings["direction"]
        self._numa_node = None if is_cpu(device) else host.bind_near(pci_address(device))
        on_device = take(words, device)
        on_host = take(words, "cpu") if is_cpu(device) else _pinned(words)
        to_device = self._direction == "to-device"
        self._source, self._target = (on_host, on_device) if to_device else (on_device, on_host)
        self._comparer = Comparer(_COMPARED_WORDS, device if to_device else "cpu")
        scrambled(0).fill(self._source, 0)

    def step(self) -> None:
        self._target.copy_(self._source, non_blocking=True)

    def survey(self, bench: Bench) -> None:
        """Checks the last timed copy, then copies of new content, which no stale one can pass for."""
        self._verify(0)
        for seed in range(1, _FRESH_COPIES + 1):
            bench.seconds_of(partial(scrambled(seed).fill, self._source, 0))
            bench.seconds_of(self.step)
            self._verify(seed)

    def details(self) -> dict[str, str]:
        return {} if self._numa_node is None else {NUMA_NODE: str(self._numa_node)}

    def _verify(self, seed: int) -> None:
        if evidence := self._comparer.buffer_mismatch(self._target, scrambled(seed)):
            way = self._direction.replace("-", " ")
            raise WrongResult(Kind.CORRUPT, f"a copy {way} arrived changed: {evidence}", in_transit=True)


def pci_address(device: str) -> str:
    """As sysfs spells it."""
    card: Any = torch.cuda.get_device_properties(device)
    return f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"


def _pinned(words: int) -> torch.Tensor:
    require_spare(2 * words * WORD_BYTES)  # torch rounds up to a power of two
    torch.cuda.synchronize()  # so that an error of the card's is not taken for the host's
    try:
        return torch.zeros(words, dtype=torch.int64, pin_memory=True)
    except RuntimeError as error:
        raise SetupError(f"cannot pin {words * WORD_BYTES // MIB} MiB of host memory: {error}") from error
