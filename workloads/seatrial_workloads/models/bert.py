"""BERT-base, trained as a masked language model."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from seatrial_workloads.workload import Settings, Unsupported

if TYPE_CHECKING:
    import torch

_POSITIONS = 512
_MASK_TOKEN = 0
_MASKED_SHARE = 0.15
_NO_LABEL = -100


@dataclass(frozen=True, slots=True)
class _Size:
    layers: int
    width: int
    heads: int
    vocabulary: int
    sequence_length: int


_SIZES = {
    "full": _Size(layers=12, width=768, heads=12, vocabulary=30_522, sequence_length=512),
    "small": _Size(layers=2, width=128, heads=2, vocabulary=1024, sequence_length=32),
}


class BertBase:
    title = "BERT-base"
    libraries: tuple[str, ...] = ("transformers.models.bert.modeling_bert",)
    max_batch_size = 64

    def shape(self, size: str, given: Settings) -> dict[str, int]:
        length = given.get("sequence_length", _SIZES[size].sequence_length)
        if length > _POSITIONS:
            raise Unsupported(f"{self.title} has {_POSITIONS} positions, too few for {length} tokens")
        return {"sequence_length": length}

    def parameter_count(self, settings: Settings) -> int:
        size = _SIZES[settings["size"]]
        embeddings = (size.vocabulary + _POSITIONS + 4) * size.width
        layer = 12 * size.width**2 + 13 * size.width
        head = size.width**2 + 3 * size.width + size.vocabulary  # its decoder is the embedding
        return embeddings + size.layers * layer + head

    def flops_per_sample(self, settings: Settings) -> float:
        size, length = _SIZES[settings["size"]], int(settings["sequence_length"])
        return length * (6 * self.parameter_count(settings) + 12 * size.layers * size.width * length)

    def activation_bytes_per_sample(self, settings: Settings) -> float:
        size = _SIZES[settings["size"]]
        layer_bytes = size.width * (72 if settings["dtype"] == "fp32" else 48)
        # The logits, their log-softmax in fp32, and the gradients of both are alive at once.
        logit_bytes = size.vocabulary * 16
        return int(settings["sequence_length"]) * (size.layers * layer_bytes + logit_bytes)

    def build(self, settings: Settings) -> "torch.nn.Module":
        from transformers import BertConfig, BertForMaskedLM

        size = _SIZES[settings["size"]]
        config = BertConfig.from_dict(
            {
                "vocab_size": size.vocabulary,
                "hidden_size": size.width,
                "num_hidden_layers": size.layers,
                "num_attention_heads": size.heads,
                "intermediate_size": 4 * size.width,
                "max_position_embeddings": _POSITIONS,
                "pad_token_id": None,  # nothing is padded
                "attn_implementation": "sdpa",
            }
        )
        return BertForMaskedLM(config)

    def loss(self, module: "torch.nn.Module", settings: Settings, device: str) -> "torch.Tensor":
        import torch

        vocabulary = _SIZES[settings["size"]].vocabulary
        draws = torch.rand(2, settings["batch_size"], settings["sequence_length"], device=device)
        # Zipf's law, as in real text: there is something to learn, so the loss falls.
        tokens = (draws[0] * math.log(vocabulary)).exp_().long().clamp_(1, vocabulary - 1)
        masked = draws[1] < _MASKED_SHARE
        masked[:, 0].fill_(True)  # a batch with no label has no loss
        loss: torch.Tensor = module(
            input_ids=tokens.masked_fill(masked, _MASK_TOKEN), labels=tokens.masked_fill(~masked, _NO_LABEL)
        ).loss
        return loss
