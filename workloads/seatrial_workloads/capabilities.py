"""What a device can compute and hold, told from its inventory entry."""

from collections.abc import Sequence

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.workload import Unsupported

MIB = 2**20

_MIN_CAPABILITY = {"bf16": (8, 0), "tf32": (8, 0), "fp8": (8, 9)}
_GPU_ONLY = ("tf32", "fp8")
# The rest goes to ECC, the CUDA context and workspaces.
_USABLE_SHARE = 0.9
# (at least this many GiB, planned as this many GB). The bounds lie between the sizes that cards
# come in, so two cards of one model get the same class whatever their ECC mode or driver.
_MEMORY_CLASSES = ((54, 64), (35, 40), (27, 32), (21, 24), (13, 16), (7, 8), (0, 4))
_UNKNOWN_MEMORY_GB = 8


def torch_dtype_name(dtype: str) -> str:
    names = {"fp64": "float64", "fp16": "float16", "bf16": "bfloat16", "fp8": "float8_e4m3fn"}
    return names.get(dtype, "float32")


def default_dtype(devices: Sequence[Device]) -> str:
    if devices[0].kind is DeviceKind.CPU:
        return "fp32"  # many CPUs emulate bf16, tens of times slower
    return "fp16" if any(_lacks(device, "bf16") for device in devices) else "bf16"


def require_dtype(device: Device, dtype: str) -> None:
    if device.kind is DeviceKind.CPU and dtype in _GPU_ONLY:
        raise Unsupported(f"{dtype} needs a GPU")
    if _lacks(device, dtype):
        major, minor = _MIN_CAPABILITY[dtype]
        raise Unsupported(
            f"{dtype} needs compute capability {major}.{minor}, and {device.model} has {_capability(device)}"
        )


def planning_memory_gb(device: Device) -> int:
    """The memory that defaults are sized for. Unlike the reported figure, it is the same on peers."""
    if gpu := find_gpu(device.model):
        return gpu.memory_gb
    if device.memory_bytes is None:
        return _UNKNOWN_MEMORY_GB
    return next(gb for least_gib, gb in _MEMORY_CLASSES if device.memory_bytes >= least_gib * 2**30)


def require_memory(device: Device, needed_bytes: float, what: str) -> None:
    gpu = find_gpu(device.model)
    memory_bytes = gpu.memory_gb * 1e9 if gpu else device.memory_bytes
    if memory_bytes is not None and needed_bytes > memory_bytes * _USABLE_SHARE:
        raise Unsupported(
            f"{what} needs about {needed_bytes / 1e9:.1f} GB, "
            f"and {device.model} has {memory_bytes * _USABLE_SHARE / 1e9:.1f} GB to use"
        )


def _capability(device: Device) -> str | None:
    gpu = find_gpu(device.model)
    return device.compute_capability or (gpu.compute_capability if gpu else None)


def _lacks(device: Device, dtype: str) -> bool:
    """A card of unknown capability is given the chance to try."""
    major, _, minor = (_capability(device) or "").partition(".")
    if not (major.isdecimal() and minor.isdecimal()):
        return False
    return (int(major), int(minor)) < _MIN_CAPABILITY.get(dtype, (0, 0))
