"""LLaMA, and the families that differ from it only in biases, norms and windows."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from seatrial_workloads.models.causal import CausalLanguageModel
from seatrial_workloads.models.model import (
    LOGIT_COPIES,
    Activation,
    Costs,
    Depth,
    Dropout,
    Heads,
    Model,
    Part,
    Positions,
    Vocabulary,
    Width,
    attention,
    linear,
    require_multiple,
)

if TYPE_CHECKING:
    import torch

_QWEN3_HEAD_SIZE = 128
_MISTRAL_WINDOW = 4096


class Llama(CausalLanguageModel):
    block_classes = ("LlamaDecoderLayer", "MistralDecoderLayer", "Qwen2DecoderLayer", "Qwen3DecoderLayer")

    model_type: Literal["llama", "mistral", "qwen2", "qwen3"] = "llama"
    vocab_size: Vocabulary
    hidden_size: Width
    intermediate_size: Width
    num_hidden_layers: Depth
    num_attention_heads: Heads
    num_key_value_heads: Heads | None = None
    head_dim: int | None = Field(default=None, ge=2, le=1024)
    max_position_embeddings: Positions = 2048
    hidden_act: Activation = "silu"
    attention_dropout: Dropout = 0.0
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    use_sliding_window: bool = False
    sliding_window: Positions | None = _MISTRAL_WINDOW

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        heads = self.num_attention_heads
        require_multiple("hidden_size", self.hidden_size, "num_attention_heads", heads)
        require_multiple("num_attention_heads", heads, "num_key_value_heads", self._key_heads)
        require_multiple("the size of a head", self._head_size, "a rotary pair", 2)
        return self

    @property
    def _key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def _head_size(self) -> int:
        even_share = self.hidden_size // self.num_attention_heads
        return self.head_dim or (_QWEN3_HEAD_SIZE if self.model_type == "qwen3" else even_share)

    @property
    def max_length(self) -> int:
        """Within its window, sliding attention is plain causal attention, which is all that we run."""
        slides = self.model_type == "mistral" or (self.model_type != "llama" and self.use_sliding_window)
        window = self.sliding_window if slides else None
        return min(self.max_position_embeddings, window or self.max_position_embeddings)

    def costs(self, length: int) -> Costs:
        family, width, inner = self.model_type, self.hidden_size, self.intermediate_size
        queries, keys = self.num_attention_heads * self._head_size, self._key_heads * self._head_size
        out_bias = self.attention_bias and family in ("llama", "qwen3")
        mlp_bias = self.mlp_bias and family == "llama"
        values = length * width
        block = linear(width, queries + 2 * keys, length, bias=out_bias or family == "qwen2")
        block += attention(queries, length, length) + linear(queries, width, length, bias=out_bias)
        block += linear(width, 2 * inner, length, bias=mlp_bias) + linear(inner, width, length, bias=mlp_bias)
        block += Part(2 * width, 0, 4 * values, 5 * values + 4 * length * (queries + inner), values)
        if family == "qwen3":  # it normalises queries and keys
            block += Part(2 * self._head_size, 0, 2 * length * (queries + keys))
        table = 0 if self.tie_word_embeddings else self.vocab_size * width
        rest = linear(width, self.vocab_size, length, bias=False)
        rest += Part(table + width, 0, 3 * values + LOGIT_COPIES * length * self.vocab_size)
        return Costs([block] * self.num_hidden_layers, rest)

    def build(self) -> "torch.nn.Module":
        return self._causal(
            f"{self.model_type.title()}ForCausalLM",
            num_key_value_heads=self._key_heads,
            head_dim=self._head_size,
            use_sliding_window=False,
            sliding_window=None,
        )


LLAMA_7B = Model(
    "LLaMA-7B",
    Llama(
        vocab_size=32_000,
        hidden_size=4096,
        intermediate_size=11_008,
        num_hidden_layers=32,
        num_attention_heads=32,
    ),
    Llama(
        vocab_size=1024, hidden_size=128, intermediate_size=344, num_hidden_layers=2, num_attention_heads=2
    ),
)
