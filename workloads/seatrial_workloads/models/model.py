"""What the training loop needs to know of a model. Parallelism and precision are the loop's business."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    import torch

Width = Annotated[int, Field(ge=8, le=262_144)]
Depth = Annotated[int, Field(ge=1, le=256)]
Heads = Annotated[int, Field(ge=1, le=1024)]
Vocabulary = Annotated[int, Field(ge=16, le=2**20)]
Positions = Annotated[int, Field(ge=8, le=2**24)]
Dropout = Annotated[float, Field(ge=0, le=0.5)]
Activation = Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish"]

# The logits in fp32, their log-softmax, and the gradients of both are alive at once.
LOGIT_COPIES = 4


@dataclass(frozen=True, slots=True)
class Part:
    """The costs of a piece of a model, for one sample. Values are those kept for the backward pass."""

    parameters: int = 0
    forward_flops: float = 0
    fp32_values: float = 0  # these stay in fp32 under mixed precision
    narrow_values: float = 0
    input_values: float = 0  # all that a checkpointed block keeps

    def __add__(self, other: "Part") -> "Part":
        return Part(
            self.parameters + other.parameters,
            self.forward_flops + other.forward_flops,
            self.fp32_values + other.fp32_values,
            self.narrow_values + other.narrow_values,
            self.input_values + other.input_values,
        )


@dataclass(frozen=True, slots=True)
class Costs:
    blocks: list[Part]  # the units of sharding, checkpointing and compiling
    rest: Part

    @property
    def total(self) -> Part:
        return sum(self.blocks, self.rest)


def linear(inputs: int, outputs: int, positions: int, *, bias: bool = True) -> Part:
    """Also a convolution, whose inputs are its channels times its kernel's area."""
    return Part(inputs * outputs + bias * outputs, 2 * inputs * outputs * positions)


def norm(width: int) -> Part:
    return Part(2 * width)


def attention(width: int, queries: int, keys: int) -> Part:
    """The scores and their use, with no discount for a causal mask."""
    return Part(0, 4 * width * queries * keys)


def transformer_block(width: int, inner: int, length: int) -> Part:
    """As in BERT and GPT-2: attention, two linear layers and two norms, all with biases."""
    attending = linear(width, 4 * width, length) + attention(width, length, length)
    return attending + linear(width, inner, length) + linear(inner, width, length) + norm(2 * width)


class Architecture(BaseModel, ABC):
    """The keys of a Hugging Face config that decide the work. No other key reaches a library.

    Only `build`, `initialize` and `loss` may import torch. `length` counts tokens, and is 0 for images.
    """

    model_config = ConfigDict(strict=True, extra="ignore", frozen=True, allow_inf_nan=False)

    model_type: str
    block_classes: ClassVar[tuple[str, ...]]
    max_batch_size: ClassVar[int]  # for the default: beyond it, a card gets no busier
    share_of_matmul: ClassVar[float]  # a guess at its FLOPs a second, for the simulator
    channels_last: ClassVar[bool] = False  # how its images lie in memory

    @property
    def libraries(self) -> tuple[str, ...]:
        return (f"transformers.models.{self.model_type}.modeling_{self.model_type}",)

    @property
    def max_length(self) -> int:
        return 0

    @property
    def parameter_count(self) -> int:
        return self.costs(0).total.parameters

    @abstractmethod
    def costs(self, length: int) -> Costs: ...

    @abstractmethod
    def build(self) -> "torch.nn.Module":
        """With random weights, on torch's default device."""

    @abstractmethod
    def loss(self, module: "torch.nn.Module", batch_size: int, length: int, device: str) -> "torch.Tensor":
        """A forward pass over a fresh synthetic batch, without waiting for the device."""

    def blocks(self, module: "torch.nn.Module") -> "list[torch.nn.Module]":
        return [each for each in module.modules() if type(each).__name__ in self.block_classes]

    def initialize(self, module: Any, layer: "torch.nn.Module") -> None:
        """Draw the weights of one layer of a module that was built without any."""
        module._init_weights(layer)

    def _from_transformers(self, class_name: str, **fixed: object) -> "torch.nn.Module":
        import transformers

        model_class = getattr(transformers, class_name)
        keys = self.model_dump(exclude={"model_type"}) | fixed
        module: torch.nn.Module = model_class(model_class.config_class(**keys))
        return module


@dataclass(frozen=True, slots=True)
class Model:
    title: str
    full: Architecture
    small: Architecture  # for CPU devices


def require_multiple(name: str, value: int, of_name: str, of_value: int) -> None:
    if value % of_value:
        raise ValueError(f"{name} ({value}) should be a multiple of {of_name} ({of_value})")


def zipf(uniform: "torch.Tensor", count: int) -> "torch.Tensor":
    """Numbers from 1 to count - 1, as frequent as words in text: there is something to learn."""
    return (uniform * math.log(count)).exp_().long().clamp_(1, count - 1)
