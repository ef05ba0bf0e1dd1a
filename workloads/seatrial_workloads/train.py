"""Real training steps of a model, data-parallel over a job's devices."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.outcomes import Scope
from seatrial_workloads.capabilities import default_dtype, require_dtype
from seatrial_workloads.deadlines import Deadlines
from seatrial_workloads.models import CUSTOM, MODELS, architecture_of, model_of
from seatrial_workloads.models.custom import read_config
from seatrial_workloads.sizing import Plans, fit, memory_bytes
from seatrial_workloads.workload import (
    Job,
    ModelFacts,
    Parameters,
    Placement,
    Settings,
    Unsupported,
    Workload,
)

_DEFAULT_MODEL = "bert-base"
_DEFAULT_LENGTH = 2048
_SMALL_LENGTH = 32
_SHARDED_FROM_PARAMETERS = 1e9
# The first step compiles each shape of block, forward and backward. A UNet has some twenty.
_COMPILING = Deadlines(start_allowance=10)


class TrainParameters(Parameters):
    model: str | None = None
    config: dict[str, Any] | None = None  # a Hugging Face config.json
    size: Literal["full", "small"] | None = None
    dtype: Literal["bf16", "fp16", "fp32"] | None = None
    batch_size: int | None = Field(None, ge=1, le=4096)  # on each device
    sequence_length: int | None = Field(None, ge=8, le=131_072)
    parallelism: Literal["ddp", "fsdp"] | None = None
    shard_size: int | None = Field(None, ge=1, le=65_536)  # the devices that hold one copy between them
    activation_checkpointing: bool | None = None
    compile: bool | None = None

    @field_validator("model")
    @classmethod
    def _is_known(cls, model: str | None) -> str | None:
        if model not in (None, CUSTOM, *MODELS):
            raise ValueError(f"should be {', '.join(map(repr, MODELS))} or {CUSTOM!r}")
        return model

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.shard_size and self.parallelism == "ddp":
            raise ValueError("shard_size needs parallelism 'fsdp'")
        if self.config is None:
            if self.model == CUSTOM:
                raise ValueError(f"model {CUSTOM!r} needs a config")
            return self
        if self.model not in (None, CUSTOM):
            raise ValueError(f"give either model {self.model!r} or a config, not both")
        if self.size == "small":
            raise ValueError("a config has no small size: it runs as it is written")
        self.config = read_config(self.config).model_dump()
        return self


class Train(Workload):
    name = "train"
    summary = "Training steps of a real model, data-parallel over a node's devices"
    scope = Scope.NODE
    unit = "samples/s"
    parameters = TrainParameters

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        (plan,) = self._plan(given, devices, len(devices), [len(devices)]).values()
        if isinstance(plan, Unsupported):
            raise plan
        return plan

    def title(self, settings: Settings) -> str:
        title = model_of(settings).title
        return f"{title} (small CPU configuration)" if settings["size"] == "small" else title

    def work_per_step(self, settings: Settings, world_size: int) -> float:
        return float(settings["batch_size"] * world_size)

    def describe(self, settings: Settings) -> ModelFacts:
        length = settings.get("sequence_length", 0)
        costs = architecture_of(settings).costs(length)
        checkpoints = settings["activation_checkpointing"]
        model_flops = 3.0 * costs.total.forward_flops  # the backward pass costs twice the forward
        recomputed_flops = sum(block.forward_flops for block in costs.blocks) if checkpoints else 0
        words = (
            settings["dtype"],
            f"batch {settings['batch_size']}",
            length and f"sequence {length}",
            settings["parallelism"].upper(),
            checkpoints and "checkpointing",
            settings["compile"] and "compiled",
        )
        return ModelFacts(
            model=self.title(settings),
            configuration=", ".join(filter(None, words)),
            parameters=costs.total.parameters,
            model_flops_per_sample=model_flops,
            hardware_flops_per_sample=model_flops + recomputed_flops,
            tokens_per_sample=length or None,
            batch_size=settings["batch_size"],
            peak_dtype=settings["dtype"],
            estimated_memory_bytes=memory_bytes(settings),
        )

    def typical_value(self, settings: Settings, device: Device, world_size: int) -> float | None:
        gpu = find_gpu(device.model)
        tflops = gpu.sustained_tflops(settings["dtype"]) if gpu else None
        if tflops is None:
            return None
        flops_per_s = world_size * tflops * 1e12 * architecture_of(settings).share_of_matmul
        return flops_per_s / self.describe(settings).hardware_flops_per_sample

    def deadlines(self, settings: Settings) -> Deadlines:
        return _COMPILING if settings.get("compile") else super().deadlines(settings)

    def libraries(self, settings: Settings) -> tuple[str, ...]:
        # torch's optimizers import dynamo on first use, which takes seconds.
        return ("torch._dynamo", "torch.distributed.fsdp", *architecture_of(settings).libraries)

    def build(self, settings: Settings, placement: Placement) -> Job:
        from seatrial_workloads.training import Training

        return Training(architecture_of(settings), settings, placement)

    def _plan(
        self, given: Settings, devices: Sequence[Device], per_node: int, counts: Sequence[int]
    ) -> Plans:
        try:
            settings = _settings(given, devices)
        except Unsupported as error:
            return dict.fromkeys(counts, error)
        plans = fit(settings, devices, per_node, counts)
        if "activation_checkpointing" not in given and "batch_size" not in given and not _any_fits(plans):
            lean = fit(settings | {"activation_checkpointing": True}, devices, per_node, counts)
            return lean if _any_fits(lean) else plans
        return plans


def _any_fits(plans: Plans) -> bool:
    return any(not isinstance(plan, Unsupported) for plan in plans.values())


def _settings(given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
    """All that does not depend on memory."""
    custom, on_cpu = "config" in given, devices[0].kind is DeviceKind.CPU
    settings: dict[str, Any] = {
        "model": CUSTOM if custom else _DEFAULT_MODEL,
        "size": "small" if on_cpu and not custom else "full",
        "dtype": default_dtype(devices),
        "activation_checkpointing": False,
        "compile": False,
        **given,
    }
    for device in devices:
        require_dtype(device, settings["dtype"])
    model, max_length = model_of(settings), architecture_of(settings).max_length
    sharded = "shard_size" in given or model.full.parameter_count >= _SHARDED_FROM_PARAMETERS
    settings.setdefault("parallelism", "fsdp" if sharded else "ddp")
    if not max_length:  # a stage's parameters may serve several models
        settings.pop("sequence_length", None)
        return settings
    brief = settings["size"] == "small" or (custom and on_cpu)
    length = settings.setdefault(
        "sequence_length", min(max_length, _SMALL_LENGTH if brief else _DEFAULT_LENGTH)
    )
    if length > max_length:
        raise Unsupported(f"{model.title} attends to {max_length} positions, too few for {length} tokens")
    return settings


WORKLOAD = Train()
