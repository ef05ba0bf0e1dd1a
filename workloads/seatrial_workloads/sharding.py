"""FSDP2: builds a model in shards, and keeps its waits off the stopwatch."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from seatrial_workloads.failures import SetupError
from seatrial_workloads.models.model import Architecture
from seatrial_workloads.stopwatch import Stopwatch
from seatrial_workloads.workload import Placement

_WEIGHT_SEED = 0


def build_without_weights(architecture: Architecture, device: torch.device) -> nn.Module:
    """Its parameters are on the meta device. Its buffers, which are small, are real."""

    def to_meta(module: nn.Module, name: str, weight: nn.Parameter) -> Any:
        return weight if weight.is_meta else nn.Parameter(weight.to("meta"), weight.requires_grad)

    with nn.modules.module.register_module_parameter_registration_hook(to_meta), device:
        return architecture.build()


def shard(
    module: nn.Module, architecture: Architecture, placement: Placement, shard_size: int, dtype: torch.dtype
) -> None:
    """Gives a module without weights its shards. Only one block at a time is ever whole."""
    device, mesh = torch.device(placement.device), _mesh(placement, shard_size)
    # Batch normalisation wants its weights in the type of its statistics. Autocast does the rest.
    narrow = None if any(isinstance(each, nn.BatchNorm2d) for each in module.modules()) else dtype
    policy = MixedPrecisionPolicy(param_dtype=narrow, reduce_dtype=torch.float32)
    # BERT's logits are a view, and nothing changes them in place.
    warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view")
    # FSDP broadcasts nothing: replicas agree because they draw the same weights.
    torch.manual_seed(_WEIGHT_SEED)
    for unit in allocate_weights(module, architecture, device):
        fully_shard(unit, mesh=mesh, mp_policy=policy)
        _pause_around_fsdp(unit, placement.stopwatch)
    torch.manual_seed(_WEIGHT_SEED + 1 + placement.rank)


def allocate_weights(
    module: nn.Module, architecture: Architecture, device: torch.device
) -> Iterator[nn.Module]:
    """Yields each block once it has random weights, and last the module, once all the rest has."""
    done: set[nn.Module] = set()
    for unit in (*architecture.blocks(module), module):
        layers = [layer for layer in unit.modules() if layer not in done]
        done.update(layers)
        for weight in unit.parameters():
            if weight.is_meta:
                # In place, so that tied weights stay tied.
                real = nn.Parameter(torch.zeros_like(weight, device=device), weight.requires_grad)
                torch.utils.swap_tensors(weight, real)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            for layer in reversed(layers):  # a parent may rescale what its children drew
                architecture.initialize(module, layer)
        yield unit


def _mesh(placement: Placement, shard_size: int) -> DeviceMesh:
    """Neighbouring ranks, which share a node, hold one copy between them."""
    kind = torch.device(placement.device).type
    if shard_size == placement.world_size:
        return DeviceMesh.from_group(placement.group, kind, mesh_dim_names=("shard",))
    if placement.world_size % shard_size or placement.split is None:
        raise SetupError(f"{placement.world_size} ranks cannot form shard groups of {shard_size}")
    ranks = torch.arange(placement.world_size).view(-1, shard_size)
    groups = [placement.split(ranks.T.tolist()), placement.split(ranks.tolist())]
    return DeviceMesh.from_group(groups, kind, ranks, mesh_dim_names=("replicate", "shard"))


def _pause_around_fsdp(unit: nn.Module, stopwatch: Stopwatch) -> None:
    """FSDP waits for other ranks in three hooks of each unit. Ours go on either side of them.

    It gathers weights before the forward pass, and again when the output's gradient arrives. It
    reduces gradients in a node that it puts between the unit and its input. A tensor's hooks run
    in the order of their registration.
    """

    def before_gathering(unit: nn.Module, inputs: tuple[Any, ...]) -> None:
        stopwatch.pause()
        _on_gradient(inputs, stopwatch.run)

    def after_gathering(unit: nn.Module, inputs: tuple[Any, ...]) -> None:
        _on_gradient(inputs, stopwatch.pause)
        stopwatch.run()

    unit.register_forward_pre_hook(before_gathering, prepend=True)
    unit.register_forward_pre_hook(after_gathering)
    unit.register_forward_hook(lambda _, __, output: _on_gradient(output, stopwatch.pause), prepend=True)
    unit.register_forward_hook(lambda _, __, output: _on_gradient(output, stopwatch.run))


def _on_gradient(values: Any, hook: Callable[..., None]) -> None:
    """On the first of the values: a block's hidden states, or a model's loss."""
    first = values if isinstance(values, torch.Tensor) or not values else values[0]
    if isinstance(first, torch.Tensor) and first.requires_grad:
        first.register_hook(hook)  # type: ignore[no-untyped-call]
