"""Real training steps of a reference model, data-parallel over a job's devices."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field, field_validator

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.capabilities import default_dtype, planning_memory_gb, require_dtype, require_memory
from seatrial_workloads.models import MODELS
from seatrial_workloads.workload import Job, Parameters, Placement, Settings, Workload

_DEFAULT_MODEL = "bert-base"
_CPU_BATCH_SIZE = 8
# Weights, gradients and Adam's two moments in fp32, and autocast's copy of the weights.
_STATE_BYTES_PER_PARAMETER = 18
# Leaves room for fragmentation, NCCL's buffers and the error of the estimate.
_DEFAULT_MEMORY_SHARE = 0.7
_TYPICAL_SHARE_OF_MATMUL = 0.4


class TrainParameters(Parameters):
    model: str | None = None
    size: Literal["full", "small"] | None = None
    dtype: Literal["bf16", "fp16", "fp32"] | None = None
    batch_size: int | None = Field(None, ge=1, le=4096)  # on each device
    sequence_length: int | None = Field(None, ge=8, le=131_072)

    @field_validator("model")
    @classmethod
    def _is_known(cls, model: str | None) -> str | None:
        if model is not None and model not in MODELS:
            raise ValueError(f"should be {' or '.join(map(repr, MODELS))}")
        return model


class Train(Workload):
    name = "train"
    summary = "Training steps of a real model, data-parallel over a node's devices"
    scope = Scope.NODE
    unit = "samples/s"
    parameters = TrainParameters

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        name = given.get("model", _DEFAULT_MODEL)
        size = given.get("size", "small" if devices[0].kind is DeviceKind.CPU else "full")
        settings = {"model": name, "size": size, "dtype": given.get("dtype") or default_dtype(devices)}
        settings |= MODELS[name].shape(size, given)
        batch_size = settings["batch_size"] = given.get("batch_size") or _default_batch(settings, devices)
        for device in devices:
            require_dtype(device, settings["dtype"])
            what = f"{self.title(settings)} at batch size {batch_size}"
            require_memory(device, _memory_bytes(settings, batch_size), what)
        return settings

    def title(self, settings: Settings) -> str:
        title = MODELS[settings["model"]].title
        return f"{title} (small CPU configuration)" if settings["size"] == "small" else title

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return float(settings["batch_size"] * world_size)

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        gpu = find_gpu(device.model)
        tflops = gpu.sustained_tflops(settings["dtype"]) if gpu else None
        if tflops is None:
            return None
        flops_per_s = world_size * tflops * 1e12 * _TYPICAL_SHARE_OF_MATMUL
        return flops_per_s / MODELS[settings["model"]].flops_per_sample(settings)

    def libraries(self, settings: Settings) -> tuple[str, ...]:
        # torch's optimizers import dynamo on first use, which takes seconds.
        return ("torch._dynamo", *MODELS[settings["model"]].libraries)

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.training import Training

        return Training(MODELS[settings["model"]], settings, placement)


def _memory_bytes(settings: Settings, batch_size: int) -> float:
    model = MODELS[settings["model"]]
    state_bytes = model.parameter_count(settings) * _STATE_BYTES_PER_PARAMETER
    return state_bytes + batch_size * model.activation_bytes_per_sample(settings)


def _default_batch(settings: Settings, devices: Sequence[Device]) -> int:
    if devices[0].kind is DeviceKind.CPU:
        return _CPU_BATCH_SIZE
    budget_bytes = min(map(planning_memory_gb, devices)) * 1e9 * _DEFAULT_MEMORY_SHARE
    batch_size = MODELS[settings["model"]].max_batch_size
    while batch_size > 1 and _memory_bytes(settings, batch_size) > budget_bytes:
        batch_size //= 2
    return batch_size


WORKLOAD = Train()
