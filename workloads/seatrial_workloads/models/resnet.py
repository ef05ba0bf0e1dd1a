"""ResNet, trained as an image classifier."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from seatrial_workloads.models.classifier import ImageClassifier
from seatrial_workloads.models.model import Activation, Costs, Depth, Model, Part, Width, linear, norm

if TYPE_CHECKING:
    import torch

_BOTTLENECK_REDUCTION = 4


class ResNet(ImageClassifier):
    block_classes = ("ResNetBasicLayer", "ResNetBottleNeckLayer")
    max_batch_size = 256
    share_of_matmul = 0.11

    model_type: Literal["resnet"] = "resnet"
    hidden_sizes: list[Width] = Field(min_length=1, max_length=6)
    depths: list[Depth] = Field(min_length=1, max_length=6)
    embedding_size: Width = 64
    layer_type: Literal["basic", "bottleneck"] = "bottleneck"
    hidden_act: Activation = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False

    @model_validator(mode="after")
    def _stages_agree(self) -> Self:
        if len(self.depths) != len(self.hidden_sizes):
            raise ValueError("depths and hidden_sizes should be of one length")
        return self

    def costs(self, length: int) -> Costs:
        width, side = self.embedding_size, _halved(self.image_size)
        rest = _convolution(self.num_channels, width, 7, side)
        side = _halved(side)
        # The image, and the pooling's 64-bit indices.
        rest += Part(fp32_values=2 * self.num_channels * self.image_size**2 + 3 * width * side**2)
        blocks = []
        for stage, (outputs, depth) in enumerate(zip(self.hidden_sizes, self.depths, strict=True)):
            for index in range(depth):
                shrinks = index == 0 and (stage > 0 or self.downsample_in_first_stage)
                blocks.append(self._block(width, outputs, side, shrinks))
                width, side = outputs, _halved(side) if shrinks else side
        return Costs(blocks, rest + linear(width, self.num_labels, 1))

    def _block(self, inputs: int, outputs: int, side: int, shrinks: bool) -> Part:
        after = _halved(side) if shrinks else side
        block = Part(input_values=inputs * side**2)
        if shrinks or inputs != outputs:
            block += _convolution(inputs, outputs, 1, after)
        if self.layer_type == "basic":
            return block + _convolution(inputs, outputs, 3, after) + _convolution(outputs, outputs, 3, after)
        neck = outputs // _BOTTLENECK_REDUCTION
        block += _convolution(inputs, neck, 1, after if self.downsample_in_bottleneck else side)
        return block + _convolution(neck, neck, 3, after) + _convolution(neck, outputs, 1, after)

    def build(self) -> "torch.nn.Module":
        return self._from_transformers("ResNetForImageClassification")


def _halved(side: int) -> int:
    return (side + 1) // 2


def _convolution(inputs: int, outputs: int, kernel: int, side: int) -> Part:
    """With its batch normalisation and activation."""
    kept = Part(narrow_values=2 * outputs * side**2)
    return linear(inputs * kernel**2, outputs, side**2, bias=False) + norm(outputs) + kept


RESNET_50 = Model(
    "ResNet-50",
    ResNet(hidden_sizes=[256, 512, 1024, 2048], depths=[3, 4, 6, 3]),
    ResNet(hidden_sizes=[128, 256], depths=[2, 2], embedding_size=32, image_size=32, num_labels=10),
)
