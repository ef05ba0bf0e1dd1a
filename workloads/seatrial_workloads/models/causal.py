"""What causal language models share: their data, and their attention."""

from typing import TYPE_CHECKING

from seatrial_workloads.models.model import Architecture, zipf

if TYPE_CHECKING:
    import torch

_ATTENTION = "seatrial_causal"


class CausalLanguageModel(Architecture):
    max_batch_size = 16
    share_of_matmul = 0.68

    vocab_size: int

    def loss(self, module: "torch.nn.Module", batch_size: int, length: int, device: str) -> "torch.Tensor":
        import torch

        tokens = zipf(torch.rand(batch_size, length, device=device), self.vocab_size)
        loss: torch.Tensor = module(input_ids=tokens, labels=tokens).loss
        return loss

    def _causal(self, class_name: str, **fixed: object) -> "torch.nn.Module":
        from transformers import AttentionInterface
        from transformers.integrations.sdpa_attention import sdpa_attention_forward

        # Under its own name, "sdpa" makes the host wait for the device in every step, to look for
        # packed sequences. Under a new one no mask is built, and the kernel's causal mode is used.
        AttentionInterface.register(_ATTENTION, sdpa_attention_forward)
        return self._from_transformers(
            class_name,
            attn_implementation=_ATTENTION,
            use_cache=False,
            bos_token_id=None,
            eos_token_id=None,
            **fixed,
        )
