"""The real hardware of this node, put together from the readers."""

import asyncio
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from seatrial_agent.hardware import DriverState
from seatrial_agent.probes.cpu import find_cpu_devices
from seatrial_agent.probes.fabric import with_fabric
from seatrial_agent.probes.gpus import Gpus
from seatrial_agent.probes.host import Host
from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_agent.probes.versions import network_versions, software_versions
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device, Inventory
from seatrial_analysis.telemetry import DeviceSample, Frame

# Without persistence mode, NVML starts each card in turn, for some seconds each.
_START_TIMEOUT_IN_POLLS = 12


class Machine:
    """Implements `Hardware`. Use it on one event loop; its methods may run concurrently."""

    def __init__(
        self,
        *,
        name: str | None = None,
        cpu_devices: int | None = None,
        only_gpus: Sequence[str] | None = None,
        system_root: Path = Path("/"),
        poll_timeout_s: float = 10.0,
        start_timeout_s: float | None = None,
    ) -> None:
        if cpu_devices is not None and cpu_devices < 1:
            raise InputError(f"the number of CPU devices must be at least 1, not {cpu_devices}")
        if start_timeout_s is None:
            start_timeout_s = _START_TIMEOUT_IN_POLLS * poll_timeout_s
        if not (poll_timeout_s > 0 and start_timeout_s > 0):
            raise InputError("NVML's timeouts must be more than 0 seconds")
        self._name = name or socket.gethostname()
        self._cpu_count = cpu_devices
        self._root = system_root
        self._gpus = Gpus(
            only_gpus=only_gpus,
            system_root=system_root,
            poll_timeout_s=poll_timeout_s,
            start_timeout_s=start_timeout_s,
        )
        self._host = Host(system_root)
        self._cpu_devices: tuple[Device, ...] = ()
        self._looking = asyncio.Lock()
        self._latest: Inventory | None = None
        self._looks = 0
        self._failure: DriverFailure | None = None

    async def inventory(self) -> Inventory:
        """Raises InputError where `cpu_devices` or `only_gpus` does not fit this machine."""
        looks = self._looks
        async with self._looking:
            # Callers that queued behind a driver's failure share it, and do not each sit through their own.
            if self._latest is not None and self._latest.driver_problem and self._looks != looks:
                return self._latest
            found = await self._gpus.inventory()
            self._cpu_devices = () if found else find_cpu_devices(self._name, self._cpu_count, self._root)
            self._latest = await asyncio.to_thread(self._with_host, found or Inventory(self._cpu_devices))
            self._looks += 1
            return self._latest

    async def sample(self) -> Frame:
        devices: tuple[DeviceSample, ...] = ()
        error = None
        try:
            devices, self._failure = await self._sample_devices(), None
        except DriverFailure as failure:
            error, self._failure = str(failure), failure
        except InputError as failure:
            error = str(failure)
        return Frame(time.monotonic(), self._host.sample(), devices, error)

    def vitals(self) -> Mapping[str, CardVitals]:
        return self._gpus.vitals()

    def driver_state(self) -> DriverState:
        if failure := self._failure:
            return DriverState(self._gpus.waiting_s, failure.problem, failure.detail)
        return DriverState(self._gpus.waiting_s)

    async def processes(self) -> dict[str, list[int]]:
        return {} if self._cpu_devices else await self._gpus.processes() or {}

    async def busy_devices(self) -> dict[str, str]:
        if self._latest is None:
            await self.inventory()
        return {} if self._cpu_devices else await self._gpus.busy()

    async def close(self) -> None:
        await self._gpus.close()

    def _with_host(self, found: Inventory) -> Inventory:
        versions = {**found.versions, **software_versions(), **network_versions(self._root)}
        return replace(with_fabric(found, self._root), versions=versions)

    async def _sample_devices(self) -> tuple[DeviceSample, ...]:
        latest = self._latest or await self.inventory()
        if self._cpu_devices:
            return self._host.sample_cpu_devices(self._cpu_devices)
        samples = await self._gpus.sample()
        if not samples and latest.driver_problem:
            if not self._gpus.lists_none:  # the driver is back, with cards that no inventory has seen
                latest = await self.inventory()
            if latest.driver_problem:
                raise DriverFailure(latest.driver_problem, latest.driver_problem_detail)
            return await self._gpus.sample()
        return samples
