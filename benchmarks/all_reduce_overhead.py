"""Does the all-reduce figure read as much as a bare torch.distributed loop on the same devices?

Each rank is a process, and runs both in turns. Each round gives one ratio, so drift in the machine's
speed cancels. Exits with 1 when the median ratio is under 0.95.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
from matmul_overhead import Recorder, interleave

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.backends import Cpu, Cuda
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import job_specs
from seatrial_workloads.measuring import MeasuringLoop
from seatrial_workloads.protocol import Iteration, Warm
from seatrial_workloads.stopwatch import Stopwatch
from seatrial_workloads.team import Team

TARGET_RATIO = 0.95
COLLECTIVES = WORKLOADS["collectives"]


def find_devices(use_gpu):
    if use_gpu:
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return [Device(f"GPU-{card.uuid}", DeviceKind.GPU, card.name) for card in cards]
    cores = sorted(os.sched_getaffinity(0))[-2:]
    return [Device(f"cpu{core}", DeviceKind.CPU, "CPU core", cores=(core,)) for core in cores]


def bare_loop(size_bytes, device, group):
    """What someone would write to check our figure: none of our code, and the host's clock."""
    tensor, ranks = torch.zeros(size_bytes // 4, device=device), group.size()
    synchronize = torch.cpu.synchronize if device == "cpu" else torch.cuda.synchronize

    def busbw_gb_s(steps):
        dist.all_reduce(tensor, group=group)
        synchronize()
        started_s = time.perf_counter()
        for _ in range(steps):
            dist.all_reduce(tensor, group=group)
        synchronize()
        return size_bytes * steps / (time.perf_counter() - started_s) / 1e9 * 2 * (ranks - 1) / ranks

    return busbw_gb_s


def compare(rank, specs, rounds, result_file):
    spec = specs[rank]
    settings, stopwatch = spec.settings, Stopwatch(keeps_position=True)
    if spec.cores:
        os.sched_setaffinity(0, spec.cores)
    torch.set_num_threads(1)
    team = Team(spec, stopwatch, send=None, told=None)  # on one node, it needs no agent to meet
    backend = stopwatch.clock = Cpu() if spec.cores else Cuda(spec.device_uuid, spec.local_uuids)
    backend.open()
    placement = team.placement(backend.device, backend.collectives)
    job = COLLECTIVES.build(settings, placement)
    bare_rate = bare_loop(settings["size_bytes"], backend.device, placement.group)
    with open(os.devnull, "wb", buffering=0) as sink:  # noqa: PTH123
        recorder = Recorder(sink)
        loop = MeasuringLoop(job, backend, recorder, team.least, stopwatch)
        loop.warm_up(settings["warmup_seconds"])
        loop.drain()
        steps = max(1, round(settings["iteration_seconds"] / recorder.latest[Warm].step_seconds))

        def workload_rate(steps):
            loop.measure(1, steps, COLLECTIVES.work_per_step(settings, len(specs)))
            loop.drain()
            stopwatch.position()
            return recorder.latest[Iteration].value

        result = interleave(workload_rate, bare_rate, steps, rounds)
    if rank == 0:
        result_file.write_text(json.dumps(result))
    team.least(0)
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="use two CPU cores even where there are GPUs")
    parser.add_argument("--rounds", type=int, help="default: 24 on GPUs, 120 on CPU cores")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 2:
        parser.error("--rounds must be at least 2")
    use_gpu = not options.cpu and torch.cuda.is_available()
    devices = find_devices(use_gpu)
    if len(devices) < 2:
        parser.error("an all-reduce needs two GPUs, or two cores with --cpu")
    settings, rounds = COLLECTIVES.resolve({}, devices), options.rounds or (24 if use_gpu else 120)
    with tempfile.TemporaryDirectory() as folder:
        specs, result_file = (
            job_specs(COLLECTIVES.name, settings, devices, Path(folder)),
            Path(folder, "result"),
        )
        torch.multiprocessing.spawn(compare, (specs, rounds, result_file), len(specs))
        result = json.loads(result_file.read_text())
    result |= {"device": f"{len(devices)} x {devices[0].model}", "workload": COLLECTIVES.title(settings)}
    if options.json:
        print(json.dumps(result))
    else:
        print(
            "{workload} on {device}, {rounds} interleaved rounds\n"
            "workload   {ours:.4g} GB/s\n"
            "bare loop  {bare:.4g} GB/s\n"
            "ratio      {ratio:.3f} (quartiles {ratio_quartiles[0]:.3f} to {ratio_quartiles[1]:.3f}; "
            "target {target})".format(**result, target=TARGET_RATIO)
        )
    return 0 if result["ratio"] >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
