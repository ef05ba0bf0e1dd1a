"""The training step that all models share: mixed precision, fused AdamW, and DDP or FSDP2."""

import inspect
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from seatrial_workloads.capabilities import torch_dtype_name
from seatrial_workloads.models.model import Architecture
from seatrial_workloads.sharding import build_without_weights, shard
from seatrial_workloads.workload import Job, Placement, Settings

# (from this many parameters, the rate). With no warm-up, a large model diverges at a small one's.
_LEARNING_RATES = ((500e6, 1e-5), (5e6, 1e-4), (0, 1e-3))
_LAST_LOSSES = 10  # one batch's loss is too noisy to show a trend
_COMPILED_SHAPES = 64


class Training(Job):
    def __init__(self, architecture: Architecture, settings: Settings, placement: Placement) -> None:
        device = torch.device(placement.device)
        dtype = getattr(torch, torch_dtype_name(settings["dtype"]))
        if dtype is torch.float32:
            torch.backends.cudnn.allow_tf32 = False  # MFU is stated against the fp32 peak
        self._stopwatch = placement.stopwatch
        self.module = _build(architecture, settings, placement, dtype).train()
        length = settings.get("sequence_length", 0)
        self._loss = partial(architecture.loss, self.module, settings["batch_size"], length, placement.device)
        rate = next(rate for least, rate in _LEARNING_RATES if architecture.parameter_count >= least)
        self._optimizer = torch.optim.AdamW(self.module.parameters(), lr=rate, fused=True)
        self._autocast = torch.autocast(device.type, dtype, enabled=dtype is not torch.float32)
        self._scaler = torch.amp.GradScaler(device.type, enabled=dtype is torch.float16)
        self._first_loss: torch.Tensor | None = None
        self._last_losses: deque[torch.Tensor] = deque(maxlen=_LAST_LOSSES)
        # A sum remembers a single NaN. Its pinned copy can be read without stalling the device.
        self._loss_sum = torch.zeros((), device=device)
        self._host_loss_sum = torch.zeros((), pin_memory=device.type == "cuda")

    def step(self, forward: Callable[[], torch.Tensor] | None = None) -> None:
        """`forward` gives the loss of a real batch, in place of a synthetic one's."""
        self._stopwatch.run()
        with self._autocast:
            loss = (forward or self._loss)()
        # A tensor of our own, so that its hook runs before any that FSDP put on the loss.
        scaled = self._scaler.scale(loss).view(())
        scaled.register_hook(self._pause_after_last_gradient)  # type: ignore[no-untyped-call]
        torch.autograd.backward(scaled)
        self._stopwatch.run()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        loss = loss.detach()
        if self._first_loss is None:
            self._first_loss = loss
        self._last_losses.append(loss)
        self._host_loss_sum.copy_(self._loss_sum.add_(loss), non_blocking=True)
        self._stopwatch.end_step()

    def verify(self) -> None:
        if not math.isfinite(self._host_loss_sum.item()):
            raise RuntimeError("the training loss is not finite")

    def figures(self) -> dict[str, float]:
        figures = {"parameters": float(sum(weight.numel() for weight in self.module.parameters()))}
        if self._first_loss is not None:
            figures["first_loss"] = self._first_loss.item()
            figures["last_loss"] = torch.stack(list(self._last_losses)).float().mean().item()
        return figures

    def _pause_after_last_gradient(self, gradient: torch.Tensor) -> None:
        # DDP and FSDP wait for their reductions in callbacks that end the backward pass. Callbacks
        # run in order, and this is the pass's first hook, so ours comes before theirs.
        torch.autograd.Variable._execution_engine.queue_callback(self._stopwatch.pause)


def _build(
    architecture: Architecture, settings: Settings, placement: Placement, dtype: torch.dtype
) -> torch.nn.Module:
    device = torch.device(placement.device)
    sharded = settings["parallelism"] == "fsdp" and placement.group is not None
    if sharded:
        module = build_without_weights(architecture, device)
    else:
        with device:
            module = architecture.build()
        if architecture.channels_last:  # not for FSDP, which shards only contiguous weights
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    wrap_blocks(architecture.blocks(module), settings)
    if sharded:
        shard(module, architecture, placement, settings.get("shard_size", placement.world_size), dtype)
    if sharded or placement.group is None:
        return module
    placement.stopwatch.pass_point()  # DDP starts with a broadcast
    # Broadcasting buffers would be a wait in every forward pass. torch 2.13 renamed the switch.
    renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    options: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
    return DistributedDataParallel(
        module, process_group=placement.group, gradient_as_bucket_view=True, **options
    )


def wrap_blocks(blocks: list[torch.nn.Module], settings: Settings) -> None:
    """Only their `forward`, so that FSDP's hooks and the stopwatch's are neither traced nor run twice."""
    for block in blocks:
        if settings["compile"]:
            # Block by block: like blocks share their code, so a deep model compiles as fast as one layer.
            torch._dynamo.config.recompile_limit = _COMPILED_SHAPES
            block.forward = torch.compile(block.forward, dynamic=False)
        if settings["activation_checkpointing"]:
            block.forward = partial(_checkpointed, block.forward)


def _checkpointed(forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    # Recomputed to its end, so that all the FLOPs behind HFU are really done.
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False, early_stop=False)
