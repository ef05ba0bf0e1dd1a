"""The training step that all models share: mixed precision, fused AdamW and DDP."""

import math

import torch
from torch.nn.parallel import DistributedDataParallel

from seatrial_workloads.capabilities import torch_dtype_name
from seatrial_workloads.models.model import Model
from seatrial_workloads.workload import Placement, Settings

_LEARNING_RATE = {"full": 1e-4, "small": 1e-3}


class Training:
    def __init__(self, model: Model, settings: Settings, placement: Placement) -> None:
        self._model, self._settings, self._device = model, settings, placement.device
        device = torch.device(placement.device)
        with device:
            self._module = model.build(settings).train()
        if placement.group is not None:
            self._module = DistributedDataParallel(
                self._module, process_group=placement.group, gradient_as_bucket_view=True
            )
        self._optimizer = torch.optim.AdamW(
            self._module.parameters(), lr=_LEARNING_RATE[settings["size"]], fused=True
        )
        dtype = settings["dtype"]
        self._autocast = torch.autocast(
            device.type, getattr(torch, torch_dtype_name(dtype)), enabled=dtype != "fp32"
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=dtype == "fp16")
        self._losses: tuple[torch.Tensor, torch.Tensor] | None = None  # the first and the latest
        # A sum remembers a single NaN. Its pinned copy can be read without stalling the device.
        self._loss_sum = torch.zeros((), device=device)
        self._host_loss_sum = torch.zeros((), pin_memory=device.type == "cuda")

    def step(self) -> None:
        with self._autocast:
            loss = self._model.loss(self._module, self._settings, self._device)
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        loss = loss.detach()
        self._losses = (self._losses[0] if self._losses else loss, loss)
        self._host_loss_sum.copy_(self._loss_sum.add_(loss), non_blocking=True)

    def verify(self) -> None:
        if not math.isfinite(self._host_loss_sum.item()):
            raise RuntimeError("the training loss is not finite")

    def figures(self) -> dict[str, float]:
        figures = {"parameters": float(sum(weight.numel() for weight in self._module.parameters()))}
        if self._losses:
            figures |= {"first_loss": self._losses[0].item(), "last_loss": self._losses[1].item()}
        return figures
