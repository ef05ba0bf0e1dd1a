"""The Swin Transformer, trained as an image classifier."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from seatrial_workloads.models.classifier import ImageClassifier
from seatrial_workloads.models.model import (
    Activation,
    Costs,
    Depth,
    Dropout,
    Heads,
    Model,
    Part,
    Width,
    attention,
    linear,
    norm,
    require_multiple,
)

if TYPE_CHECKING:
    import torch


class Swin(ImageClassifier):
    block_classes = ("SwinLayer",)
    max_batch_size = 128
    share_of_matmul = 0.15

    model_type: Literal["swin"] = "swin"
    embed_dim: Width
    depths: list[Depth] = Field(min_length=1, max_length=6)
    num_heads: list[Heads] = Field(min_length=1, max_length=6)
    patch_size: int = Field(default=4, ge=1, le=64)
    window_size: int = Field(default=7, ge=2, le=64)
    mlp_ratio: float = Field(default=4.0, ge=1, le=16)
    qkv_bias: bool = True
    use_absolute_embeddings: Literal[False] = False
    hidden_act: Activation = "gelu"
    hidden_dropout_prob: Dropout = 0.0
    attention_probs_dropout_prob: Dropout = 0.0
    drop_path_rate: Dropout = 0.1

    @model_validator(mode="after")
    def _stages_divide(self) -> Self:
        if len(self.depths) != len(self.num_heads):
            raise ValueError("depths and num_heads should be of one length")
        for stage, heads in enumerate(self.num_heads):
            require_multiple("a stage's width", self.embed_dim << stage, "its num_heads", heads)
        last_window = self.patch_size * self.window_size << len(self.depths) - 1
        require_multiple("image_size", self.image_size, "the last stage's window, in pixels", last_window)
        return self

    def costs(self, length: int) -> Costs:
        width, patches = self.embed_dim, (self.image_size // self.patch_size) ** 2
        window = self.window_size**2
        rest = linear(self.num_channels * self.patch_size**2, width, patches) + norm(width)
        rest += Part(fp32_values=2 * self.num_channels * self.image_size**2 + 2 * patches * width)
        blocks = []
        for stage, (depth, heads) in enumerate(zip(self.depths, self.num_heads, strict=True)):
            if stage:  # four patches merge into one
                width, patches = 2 * width, patches // 4
                rest += norm(2 * width) + linear(2 * width, width, patches, bias=False)
                rest += Part(fp32_values=4 * patches * width)
            inner, values = int(self.mlp_ratio * width), patches * width
            block = linear(width, 3 * width, patches, bias=self.qkv_bias) + linear(width, width, patches)
            block += linear(width, inner, patches) + linear(inner, width, patches) + norm(2 * width)
            block += attention(width, patches, window) + Part((2 * self.window_size - 1) ** 2 * heads)
            block += Part(
                0, 0, 2 * values + patches * heads * window, 9 * values + 2 * patches * inner, values
            )
            blocks += [block] * depth
        return Costs(blocks, rest + norm(width) + linear(width, self.num_labels, 1))

    def build(self) -> "torch.nn.Module":
        # The default attention is the fused one, in the releases of transformers that have it for Swin.
        return self._from_transformers("SwinForImageClassification")


_SMALL = Swin(embed_dim=32, depths=[2, 2], num_heads=[2, 4], window_size=4, image_size=32, num_labels=10)
SWIN_B = Model("Swin-B", Swin(embed_dim=128, depths=[2, 2, 18, 2], num_heads=[4, 8, 16, 32]), _SMALL)
SWIN_T = Model("Swin-T", Swin(embed_dim=96, depths=[2, 2, 6, 2], num_heads=[3, 6, 12, 24]), _SMALL)
