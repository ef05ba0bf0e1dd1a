"""What the training loop needs to know of a model. Parallelism and precision are the loop's business."""

from typing import TYPE_CHECKING, Protocol

from seatrial_workloads.workload import Settings

if TYPE_CHECKING:
    import torch


class Model(Protocol):
    """Only `build` and `loss` may import torch. `settings["size"]` is "full" or "small"."""

    title: str
    libraries: tuple[str, ...]
    max_batch_size: int  # for the default: beyond it, a card gets no busier

    def shape(self, size: str, given: Settings) -> dict[str, int]:
        """Its own settings, such as a sequence length. Raises Unsupported."""

    def parameter_count(self, settings: Settings) -> int: ...

    def flops_per_sample(self, settings: Settings) -> float:
        """Forward and backward."""

    def activation_bytes_per_sample(self, settings: Settings) -> float: ...

    def build(self, settings: Settings) -> "torch.nn.Module":
        """With random weights, on torch's default device."""

    def loss(self, module: "torch.nn.Module", settings: Settings, device: str) -> "torch.Tensor":
        """A forward pass over a fresh synthetic batch, without waiting for the device."""
