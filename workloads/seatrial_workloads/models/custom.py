"""Reads a plan's own Hugging Face config.json."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from seatrial_workloads.models.bert import Bert
from seatrial_workloads.models.gpt2 import Gpt2
from seatrial_workloads.models.llama import Llama
from seatrial_workloads.models.model import Architecture
from seatrial_workloads.models.resnet import ResNet
from seatrial_workloads.models.swin import Swin

ARCHITECTURES: dict[str, type[Architecture]] = {
    "bert": Bert,
    "gpt2": Gpt2,
    "llama": Llama,
    "mistral": Llama,
    "qwen2": Llama,
    "qwen3": Llama,
    "resnet": ResNet,
    "swin": Swin,
}
# Like all unknown keys, these would be dropped. But then another model would run than the file's.
_REFUSED = {"auto_map": "remote code is never run", "quantization_config": "quantised models are not trained"}


def read_config(config: Mapping[str, Any]) -> Architecture:
    """Raises ValueError, with one line."""
    for key, reason in _REFUSED.items():
        if config.get(key):
            raise ValueError(f"config has {key}, and {reason}; remove it to train the plain architecture")
    family = config.get("model_type")
    if not isinstance(family, str) or family not in ARCHITECTURES:
        raise ValueError(
            f"config: model_type should be one of {', '.join(ARCHITECTURES)}, not {family!r:.60}"
        )
    try:
        return ARCHITECTURES[family].model_validate(dict(config))
    except ValidationError as error:
        problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        raise ValueError(f"config: {message}")
    key = str(problem["loc"][0])
    if problem["type"] == "missing":
        raise ValueError(f"config lacks {key}")
    raise ValueError(f"config: {key} {message.removeprefix('Input ')}, not {problem['input']!r:.60}")
