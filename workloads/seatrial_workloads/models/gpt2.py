"""GPT-2, for a plan's own config."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from seatrial_workloads.models.causal import CausalLanguageModel
from seatrial_workloads.models.model import (
    LOGIT_COPIES,
    Activation,
    Costs,
    Depth,
    Dropout,
    Heads,
    Part,
    Positions,
    Vocabulary,
    Width,
    linear,
    norm,
    require_multiple,
    transformer_block,
)

if TYPE_CHECKING:
    import torch


class Gpt2(CausalLanguageModel):
    block_classes = ("GPT2Block",)
    share_of_matmul = 0.45

    model_type: Literal["gpt2"] = "gpt2"
    vocab_size: Vocabulary
    n_embd: Width
    n_layer: Depth
    n_head: Heads
    n_inner: Width | None = None
    n_positions: Positions = 1024
    activation_function: Activation = "gelu_new"
    resid_pdrop: Dropout = 0.1
    embd_pdrop: Dropout = 0.1
    attn_pdrop: Dropout = 0.1
    tie_word_embeddings: bool = True

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        require_multiple("n_embd", self.n_embd, "n_head", self.n_head)
        return self

    @property
    def max_length(self) -> int:
        return self.n_positions

    def costs(self, length: int) -> Costs:
        width, inner = self.n_embd, self.n_inner or 4 * self.n_embd
        values = length * width
        block = transformer_block(width, inner, length)
        block += Part(0, 0, 2 * values, 8 * values + 2 * length * inner, values)
        if self.activation_function == "gelu_new":  # spelt out in several operations, which each keep a value
            block += Part(fp32_values=3 * length * inner)
        tables = (self.n_positions + (0 if self.tie_word_embeddings else self.vocab_size)) * width
        rest = linear(width, self.vocab_size, length, bias=False) + norm(width)
        rest += Part(tables, 0, 3 * values + LOGIT_COPIES * length * self.vocab_size)
        return Costs([block] * self.n_layer, rest)

    def build(self) -> "torch.nn.Module":
        return self._causal("GPT2LMHeadModel")
