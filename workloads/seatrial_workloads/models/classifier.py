"""What image classifiers share: their labels, and their data."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from seatrial_workloads.models.model import Architecture

if TYPE_CHECKING:
    import torch


class ImageClassifier(Architecture):
    channels_last = True  # the layout that tensor cores convolve in

    image_size: int = Field(default=224, ge=32, le=4096)
    num_channels: int = Field(default=3, ge=1, le=64)
    num_labels: int = Field(default=1000, ge=2, le=100_000)

    @model_validator(mode="before")
    @classmethod
    def _count_labels(cls, keys: dict[str, Any]) -> dict[str, Any]:
        names = keys.get("id2label")
        return keys | {"num_labels": len(names)} if isinstance(names, dict) else keys

    def loss(self, module: "torch.nn.Module", batch_size: int, length: int, device: str) -> "torch.Tensor":
        import torch

        labels = torch.randint(self.num_labels, (batch_size,), device=device)
        # Noise, tinted by its label: there is something to learn.
        tints = (labels[:, None] * torch.arange(1, self.num_channels + 1, device=device)).cos()
        pixels = torch.randn(batch_size, self.image_size, self.image_size, self.num_channels, device=device)
        images = pixels.add_(tints[:, None, None], alpha=2).permute(0, 3, 1, 2)
        return self.loss_on(module, images, labels)

    def loss_on(
        self, module: "torch.nn.Module", images: "torch.Tensor", labels: "torch.Tensor"
    ) -> "torch.Tensor":
        loss: torch.Tensor = module(pixel_values=images, labels=labels).loss
        return loss
