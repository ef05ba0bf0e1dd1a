"""How much memory training needs on a device, and the batch and sharding that make it fit."""

from collections.abc import Sequence
from typing import Any

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.capabilities import planning_memory_gb, require_memory
from seatrial_workloads.models import architecture_of, model_of
from seatrial_workloads.models.model import Part
from seatrial_workloads.workload import Settings, Unsupported

_CPU_BATCH_SIZE = 8
# Weights, gradients and Adam's two moments, in fp32.
_STATE_BYTES_PER_PARAMETER = 16
_AUTOCAST_BYTES_PER_PARAMETER = 2
# Leaves room for fragmentation, NCCL's buffers and the error of the estimate.
_DEFAULT_MEMORY_SHARE = 0.7

Plans = dict[int, dict[str, Any] | Unsupported]


def memory_bytes(settings: Settings) -> float:
    """An estimate of one device's peak, meant to err on the high side."""
    costs = architecture_of(settings).costs(settings.get("sequence_length", 0))
    total, narrow_bytes = costs.total, 4 if settings["dtype"] == "fp32" else 2

    def kept_bytes(part: Part) -> float:
        return 4 * part.fp32_values + narrow_bytes * part.narrow_values

    sample_bytes = kept_bytes(total)
    if settings.get("activation_checkpointing"):
        # One block at a time is recomputed, and its gradients are about as large again.
        sample_bytes = (
            kept_bytes(costs.rest) + 4 * total.input_values + 2 * max(map(kept_bytes, costs.blocks))
        )
    shards = settings.get("shard_size", 1)
    if shards == 1:
        state_bytes = total.parameters * (_STATE_BYTES_PER_PARAMETER + _AUTOCAST_BYTES_PER_PARAMETER)
    else:
        # What is outside the blocks stays whole, as do the running block and the next. Each has
        # its weights, their gradients, and a buffer in fp32 for the reduction.
        whole = costs.rest.parameters + 2 * max(block.parameters for block in costs.blocks)
        state_bytes = total.parameters * _STATE_BYTES_PER_PARAMETER // shards + whole * (2 * narrow_bytes + 4)
    return float(state_bytes + settings["batch_size"] * sample_bytes)


def fit(settings: Settings, devices: Sequence[Device], per_node: int, counts: Sequence[int]) -> Plans:
    """Adds one batch size for all counts, unless there is one, and each count's shard size."""

    def plans(batch_size: int) -> Plans:
        batched = {**settings, "batch_size": batch_size}
        return {count: _shard(batched, devices, per_node, count) for count in counts}

    if "batch_size" in settings:
        return plans(settings["batch_size"])
    smallest = plans(1)
    fitting = [plan for plan in smallest.values() if not isinstance(plan, Unsupported)]
    if not fitting:
        return smallest
    # A larger batch must cost no count its place, and push no shard across more nodes.
    tightest = max(fitting, key=memory_bytes)
    on_cpu = devices[0].kind is DeviceKind.CPU
    batch_size = _CPU_BATCH_SIZE if on_cpu else architecture_of(settings).max_batch_size
    budget_bytes = min(map(planning_memory_gb, devices)) * 1e9 * _DEFAULT_MEMORY_SHARE
    while batch_size > 1 and memory_bytes(tightest | {"batch_size": batch_size}) > budget_bytes:
        batch_size //= 2
    return plans(batch_size)


def _shard(
    settings: dict[str, Any], devices: Sequence[Device], per_node: int, count: int
) -> dict[str, Any] | Unsupported:
    """The first layout that fits: shards within a node, then over ever more whole nodes."""
    if settings["parallelism"] == "ddp":
        layouts = [settings]
    elif "shard_size" not in settings:
        sizes = [size for size in range(per_node, count, per_node) if count % size == 0]
        layouts = [settings | {"shard_size": size} for size in (*sizes, count)]
    elif count % settings["shard_size"]:
        return Unsupported(f"{count} devices cannot form shard groups of {settings['shard_size']}")
    else:
        layouts = [settings]
    for layout in layouts:
        what = f"{model_of(layout).title} at batch size {layout['batch_size']}"
        if layout["activation_checkpointing"]:
            what += " with checkpointing"
        if layout.get("shard_size", 1) > 1:
            what += f", on each of {layout['shard_size']} shards,"
        try:
            needed_bytes = memory_bytes(layout)
            for device in devices:
                require_memory(device, needed_bytes, what)
        except Unsupported as error:
            refusal = error
        else:
            return layout
    return refusal
