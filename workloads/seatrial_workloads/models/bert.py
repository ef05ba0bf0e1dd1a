"""BERT, trained as a masked language model."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from seatrial_workloads.models.model import (
    LOGIT_COPIES,
    Activation,
    Architecture,
    Costs,
    Depth,
    Dropout,
    Heads,
    Model,
    Part,
    Positions,
    Vocabulary,
    Width,
    linear,
    norm,
    require_multiple,
    transformer_block,
    zipf,
)

if TYPE_CHECKING:
    import torch

_MASK_TOKEN = 0
_MASKED_SHARE = 0.15
_NO_LABEL = -100


class Bert(Architecture):
    block_classes = ("BertLayer",)
    max_batch_size = 64
    share_of_matmul = 0.4

    model_type: Literal["bert"] = "bert"
    vocab_size: Vocabulary
    hidden_size: Width
    intermediate_size: Width
    num_hidden_layers: Depth
    num_attention_heads: Heads
    max_position_embeddings: Positions = 512
    type_vocab_size: int = Field(default=2, ge=1, le=1024)
    hidden_act: Activation = "gelu"
    hidden_dropout_prob: Dropout = 0.1
    attention_probs_dropout_prob: Dropout = 0.1
    # Other values make another model, whose costs are not those below.
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    tie_word_embeddings: Literal[True] = True

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        require_multiple("hidden_size", self.hidden_size, "num_attention_heads", self.num_attention_heads)
        return self

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings

    def costs(self, length: int) -> Costs:
        width, inner = self.hidden_size, self.intermediate_size
        values = length * width
        block = transformer_block(width, inner, length)
        block += Part(0, 0, 3 * values, 10 * values + 2 * length * inner, values)
        # The decoder is the word embedding.
        rest = linear(width, self.vocab_size, length) + linear(width, width, length) + norm(2 * width)
        tables = (self.max_position_embeddings + self.type_vocab_size) * width
        rest += Part(tables, 0, 4 * values + LOGIT_COPIES * length * self.vocab_size)
        return Costs([block] * self.num_hidden_layers, rest)

    def build(self) -> "torch.nn.Module":
        # Nothing is padded.
        return self._from_transformers("BertForMaskedLM", pad_token_id=None, attn_implementation="sdpa")

    def loss(self, module: "torch.nn.Module", batch_size: int, length: int, device: str) -> "torch.Tensor":
        import torch

        draws = torch.rand(2, batch_size, length, device=device)
        tokens = zipf(draws[0], self.vocab_size)
        masked = draws[1] < _MASKED_SHARE
        masked[:, 0].fill_(True)  # a batch with no label has no loss
        loss: torch.Tensor = module(
            input_ids=tokens.masked_fill(masked, _MASK_TOKEN), labels=tokens.masked_fill(~masked, _NO_LABEL)
        ).loss
        return loss


BERT_BASE = Model(
    "BERT-base",
    Bert(
        vocab_size=30_522,
        hidden_size=768,
        intermediate_size=3072,
        num_hidden_layers=12,
        num_attention_heads=12,
    ),
    Bert(vocab_size=1024, hidden_size=128, intermediate_size=512, num_hidden_layers=2, num_attention_heads=2),
)
