"""Dense matrix products on one device."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.capabilities import default_dtype, require_dtype, require_memory
from seatrial_workloads.workload import Job, Parameters, Placement, Settings, Workload

_MAX_SIDE = 131_072
_CPU_SIDE = 512
_GPU_SIDE = 8192
# Most cards have token fp64 units, and would take seconds over one full-size step.
_SLOW_FP64_SIDE = 4096
_FAST_FP64_TFLOPS = 5
# Smaller or ragged shapes leave multiprocessors idle, and larger ones outrun the cache.
_FLOOR_SIDES = range(4096, 16_384 + 1, 256)
_FP8_ALIGNMENT = 16
_ELEMENT_BYTES = {"fp64": 8, "fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1}


class MatMulParameters(Parameters):
    dtype: Literal["bf16", "fp16", "fp32", "tf32", "fp64", "fp8"] | None = None
    size: int | None = Field(None, ge=16, le=_MAX_SIDE)  # for whichever of m, n and k is not given
    m: int | None = Field(None, ge=16, le=_MAX_SIDE)
    n: int | None = Field(None, ge=16, le=_MAX_SIDE)
    k: int | None = Field(None, ge=16, le=_MAX_SIDE)

    @model_validator(mode="after")
    def _fp8_is_aligned(self) -> Self:
        sides = (self.size, self.m, self.n, self.k)
        if self.dtype == "fp8" and any(side and side % _FP8_ALIGNMENT for side in sides):
            raise ValueError(f"with fp8, size, m, n and k must be multiples of {_FP8_ALIGNMENT}")
        return self


class MatMul(Workload):
    name = "matmul"
    summary = "Dense matrix products on each device"
    scope = Scope.DEVICE
    unit = "TFLOPS"
    parameters: type[Parameters] = MatMulParameters

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        dtype = given.get("dtype") or default_dtype(devices)
        side = given.get("size") or _default_side(devices[0], dtype)
        settings = {"dtype": dtype} | {name: given.get(name, side) for name in "mnk"}
        for device in devices:
            require_dtype(device, dtype)
            require_memory(device, _memory_bytes(settings), self.title(settings))
        return settings

    def title(self, settings: Settings) -> str:
        return "MatMul {dtype} {m}x{n}x{k}".format_map(settings)

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return float(2 * settings["m"] * settings["n"] * settings["k"] / 1e12)

    def default_floor(self, settings: Settings, device: Device) -> float | None:
        gpu = find_gpu(device.model)
        if gpu is None or any(settings[name] not in _FLOOR_SIDES for name in "mnk"):
            return None
        return gpu.floor_tflops(settings["dtype"])

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        gpu = find_gpu(device.model)
        return gpu.sustained_tflops(settings["dtype"]) if gpu else None

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.matmul_job import MatMulJob

        return MatMulJob(settings, placement.device)


def _default_side(device: Device, dtype: str) -> int:
    if device.kind is DeviceKind.CPU:
        return _CPU_SIDE
    gpu = find_gpu(device.model)
    fast_fp64 = gpu is not None and (gpu.peak_tflops("fp64") or 0) >= _FAST_FP64_TFLOPS
    return _SLOW_FP64_SIDE if dtype == "fp64" and not fast_fp64 else _GPU_SIDE


def _memory_bytes(settings: Settings) -> int:
    """The least that it runs in. The ring of outputs takes its share of what is left."""
    m, n, k = (int(settings[name]) for name in "mnk")
    if settings["dtype"] == "fp8":
        return (m * k + n * k) * 3 + m * n * 2  # inputs are drawn in bf16, the output's type
    return (m * k + n * k + m * n) * _ELEMENT_BYTES[settings["dtype"]]


WORKLOAD = MatMul()
