"""What is asked of one card. The keys of the answers are the fields of Device and Usage."""

from typing import Any

import pynvml

from seatrial_agent.probes.child_side import remark
from seatrial_agent.probes.nvml.gateway import Gateway, Refusal
from seatrial_agent.probes.nvml.poll import Poll
from seatrial_analysis.inventory import DeviceProblem


class Card:
    """One of NVML's indices. Its identity is read once, since a lost card no longer tells it."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.uuid: str | None = None
        self._pci: str | None = None
        self._handle: object = None
        self._poll: Poll | None = None
        self.identify()

    def identify(self) -> None:
        if self.uuid is not None:
            return
        nvml = self._begin()
        self._handle = nvml.call("nvmlDeviceGetHandleByIndex", self.index)
        if self._handle is None:
            return
        self.uuid = nvml.call("nvmlDeviceGetUUID", self._handle)
        if (pci := nvml.call("nvmlDeviceGetPciInfo", self._handle)) is not None:
            function = pci.busId.rpartition(".")[2] or "0"
            self._pci = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.{function}"

    def describe(self) -> dict[str, object]:
        nvml, handle = self._begin(), self._handle
        memory = self._memory(nvml)
        memory_refusal = nvml.last_refusal
        mode = nvml.call("nvmlDeviceGetComputeMode", handle)
        silent = memory_refusal is Refusal.FAILED and nvml.last_refusal is Refusal.FAILED
        mig = nvml.call("nvmlDeviceGetMigMode", handle)
        capability = nvml.call("nvmlDeviceGetCudaComputeCapability", handle)
        description: dict[str, object] = {
            "uuid": self.uuid,
            "pci": self._pci,
            "model": nvml.call("nvmlDeviceGetName", handle) or "",
            "serial": nvml.call("nvmlDeviceGetSerial", handle) or None,
            "vbios": nvml.call("nvmlDeviceGetVbiosVersion", handle) or None,
            "memory_bytes": None if memory is None else memory.total,
            "exclusive": mode == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS,
            "compute_capability": None if capability is None else f"{capability[0]}.{capability[1]}",
            "power_limit_w": _from_milli(nvml.call("nvmlDeviceGetEnforcedPowerLimit", handle)),
        }
        problem, detail = None, ""
        # Some drivers answer "Unknown Error" to everything for a lost card; one such answer proves nothing.
        if silent or Refusal.FAULT in nvml.refusals:
            problem, detail = DeviceProblem.FAULT, nvml.error or ""
        elif mig is not None and mig[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            problem, detail = DeviceProblem.MIG, "MIG is on, so the whole card cannot be used"
        elif mode == pynvml.NVML_COMPUTEMODE_PROHIBITED:
            problem, detail = DeviceProblem.PROHIBITED, "its compute mode is Prohibited"
        elif memory_refusal is Refusal.DENIED:
            problem, detail = DeviceProblem.NO_PERMISSION, nvml.refusals[Refusal.DENIED]
        return {**description, "problem": problem, "problem_detail": detail}

    def sample(self, *, with_vitals: bool) -> tuple[list[object], dict[str, object] | None]:
        remark(f"reading GPU {self._pci or self.index}")
        if self._poll is None:
            self._poll = Poll(self._handle)
        return self._poll.read(self.uuid, with_vitals=with_vitals)

    def pids(self) -> list[int] | None:
        nvml = self._begin()
        compute, clients = self._processes(nvml, "Compute"), self._processes(nvml, "MPSCompute")
        if compute is None or nvml.error:
            return None
        return sorted({pid for pid, _ in compute + (clients or [])})

    def usage(self) -> dict[str, object]:
        nvml = self._begin()
        # Where the card's memory is a NUMA node, as on GH200 and GB200, the kernel's caches count as used.
        is_numa_node = nvml.call("nvmlDeviceGetNumaNodeId", self._handle) is not None
        memory = None if is_numa_node else self._memory(nvml)
        return {
            "uuid": self.uuid,
            "compute": self._processes(nvml, "Compute") or [],
            "mps_clients": self._processes(nvml, "MPSCompute") or [],
            "graphics": self._processes(nvml, "Graphics") or [],
            "memory_used_bytes": None if memory is None else memory.used,
            "memory_total_bytes": None if memory is None else memory.total,
            "counts_reserved": memory is not None and not hasattr(memory, "reserved"),
        }

    def _begin(self) -> Gateway:
        remark(f"reading GPU {self._pci or self.index}")
        return Gateway()

    def _memory(self, nvml: Gateway) -> Any:
        # The first version counts the driver's own reserve as used.
        memory = nvml.call("nvmlDeviceGetMemoryInfo", self._handle, pynvml.nvmlMemory_v2)
        if nvml.last_refusal is Refusal.UNSUPPORTED:
            return nvml.call("nvmlDeviceGetMemoryInfo", self._handle)
        return memory

    def _processes(self, nvml: Gateway, kind: str) -> list[tuple[int, int | None]] | None:
        name = f"nvmlDeviceGet{kind}RunningProcesses"
        processes = nvml.call((f"{name}_v3", f"{name}_v2"), self._handle)
        return None if processes is None else [(each.pid, each.usedGpuMemory) for each in processes]


def _from_milli(value: int | None) -> float | None:
    return None if value is None else value / 1000
