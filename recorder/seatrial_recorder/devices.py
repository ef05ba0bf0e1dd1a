"""The memory and energy of the job's device. Nothing here initialises CUDA, or waits for it."""

import importlib
import resource
from contextlib import suppress
from typing import Any

import torch

# The energy counter moves about ten times a second.
_SHORTEST_METERED_S = 2.0
_cuda: Any = torch.cuda


def gpu_in_use() -> int | None:
    """The one on which the job holds most memory: a job need not make it the current one."""
    if not _cuda.is_initialized():
        return None
    reserved_bytes = [_cuda.memory_reserved(index) for index in range(_cuda.device_count())]
    return reserved_bytes.index(max(reserved_bytes)) if any(reserved_bytes) else None


def energy_j(gpu: int | None) -> float | None:
    """Since the driver loaded. None without nvidia-ml-py, or where the card has no counter."""
    if gpu is not None:
        with suppress(Exception):
            nvml = importlib.import_module("pynvml")
            nvml.nvmlInit()
            try:
                card = nvml.nvmlDeviceGetHandleByUUID(f"GPU-{_cuda.get_device_properties(gpu).uuid}")
                return float(nvml.nvmlDeviceGetTotalEnergyConsumption(card)) / 1000
            finally:
                nvml.nvmlShutdown()
    return None


def figures(gpu: int | None, earlier_j: float | None, seconds: float) -> dict[str, Any]:
    """Peaks are of the job so far: resetting them would change what the job itself reads."""
    if gpu is None:
        return {
            "device_model": None,
            "peak_memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10,
        }
    card, now_j = _cuda.get_device_properties(gpu), energy_j(gpu)
    used_j = now_j - earlier_j if now_j and earlier_j and seconds >= _SHORTEST_METERED_S else 0
    return {
        "device_model": card.name,
        "peak_memory_bytes": _cuda.max_memory_allocated(gpu),
        "memory_capacity_bytes": card.total_memory,
        "energy_j": used_j if used_j > 0 else None,
    }
