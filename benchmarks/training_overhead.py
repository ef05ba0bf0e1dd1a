"""Is the measured training step as fast as the same model in a bare loop?

Both run in this process, in turns, under DDP or FSDP with one rank: all our hooks and timestamps are
in the step, and no communication hides their cost. Exits with 1 when the median ratio is under 0.98.
"""

import os
import sys
import time
import warnings

import torch
import torch.distributed as dist
from overhead import compare, open_device, parse_options, report
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from seatrial_workloads.capabilities import torch_dtype_name
from seatrial_workloads.catalogue import SCALING
from seatrial_workloads.models import MODELS, architecture_of
from seatrial_workloads.stopwatch import Stopwatch
from seatrial_workloads.workload import Placement

TARGET_RATIO = 0.98


def choose_settings(model, device, use_gpu):
    if not use_gpu:
        return SCALING.resolve({"model": model, "iteration_seconds": 0.1}, [device])
    parameters = {"model": model}
    if model == "llama-7b":  # two copies must fit one card
        parameters = {
            "config": MODELS[model].full.model_dump() | {"num_hidden_layers": 2},
            "parallelism": "fsdp",
        }
    settings = SCALING.resolve(parameters | {"iteration_seconds": 0.5}, [device])
    return settings | {"batch_size": max(1, settings["batch_size"] // 2)}


def bare_loop(settings, device, group):
    """What someone would write to check our figure. Only the model and its data are ours."""
    architecture, kind = architecture_of(settings), torch.device(device).type
    dtype = getattr(torch, torch_dtype_name(settings["dtype"]))
    with torch.device(device):
        module = architecture.build().train()
    if settings["parallelism"] == "fsdp":
        policy = MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=torch.float32)
        for unit in (*architecture.blocks(module), module):
            fully_shard(unit, mesh=DeviceMesh.from_group(group, kind), mp_policy=policy)
    else:
        if architecture.channels_last:
            module.to(memory_format=torch.channels_last)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its name before 2.13
            module = DistributedDataParallel(
                module, process_group=group, gradient_as_bucket_view=True, broadcast_buffers=False
            )
    optimizer = torch.optim.AdamW(module.parameters(), lr=1e-4, fused=True)
    scaler = torch.amp.GradScaler(kind, enabled=dtype is torch.float16)
    synchronize = torch.get_device_module(kind).synchronize

    def step():
        with torch.autocast(kind, dtype, enabled=dtype is not torch.float32):
            loss = architecture.loss(
                module, settings["batch_size"], settings.get("sequence_length", 0), device
            )
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    def samples_per_s(steps):
        step()
        synchronize()
        started_s = time.perf_counter()
        for _ in range(steps):
            step()
        synchronize()
        return settings["batch_size"] * steps / (time.perf_counter() - started_s)

    return samples_per_s


def add_model_option(parser):
    parser.add_argument("--model", choices=MODELS, default="llama-7b", help="default: %(default)s")


def main():
    options = parse_options(__doc__, cpu_rounds=80, add_own=add_model_option)
    device, backend = open_device(options.use_gpu)
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(backend.collectives, store=dist.HashStore(), rank=0, world_size=1)
    settings = choose_settings(options.model, device, options.use_gpu)
    stopwatch = Stopwatch(backend, keeps_position=True)
    placement = Placement(backend.device, group=dist.group.WORLD, stopwatch=stopwatch)
    bare_rate = bare_loop(settings, backend.device, placement.group)
    bare_rate(3)
    result = compare(SCALING, settings, backend, placement, lambda value: value, bare_rate, options.rounds)
    dist.destroy_process_group()
    facts = SCALING.describe(settings)
    result |= {"device": device.model, "workload": f"{facts.model}: {facts.configuration}"}
    return report(result, SCALING.unit, TARGET_RATIO, as_json=options.json)


if __name__ == "__main__":
    sys.exit(main())
