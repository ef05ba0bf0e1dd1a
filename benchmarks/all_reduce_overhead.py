"""Does the all-reduce figure read as much as a bare torch.distributed loop on the same devices?

Each rank is a process, and runs both in turns. Each round gives one ratio, so drift in the machine's
speed cancels. Exits with 1 when the median ratio is under 0.95.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
from overhead import compare, gpu, parse_options, report

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.backends import backend_of
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import job_specs
from seatrial_workloads.stopwatch import Stopwatch
from seatrial_workloads.team import Team

TARGET_RATIO = 0.95
COLLECTIVES = WORKLOADS["collectives"]


def find_devices(use_gpu):
    if use_gpu:
        return [gpu(index) for index in range(torch.cuda.device_count())]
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


def run_rank(rank, specs, rounds, result_file):
    spec = specs[rank]
    settings, stopwatch = spec.settings, Stopwatch(keeps_position=True)
    if spec.cores:
        os.sched_setaffinity(0, spec.cores)
    torch.set_num_threads(1)
    team = Team(spec, stopwatch, send=None, told=None)  # on one node, it needs no agent to meet
    backend = stopwatch.clock = backend_of(spec)
    backend.open()
    placement = team.placement(backend.device, backend.collectives)
    bare_rate = bare_loop(settings["size_bytes"], backend.device, placement.group)
    result = compare(COLLECTIVES, settings, backend, placement, team.least, bare_rate, rounds)
    if rank == 0:
        result_file.write_text(json.dumps(result))
    team.least(0)
    dist.destroy_process_group()


def main():
    options = parse_options(__doc__, cpu_rounds=120)
    devices = find_devices(options.use_gpu)
    if len(devices) < 2:
        print("An all-reduce needs two GPUs, or two cores with --cpu.", file=sys.stderr)
        return 2
    settings = COLLECTIVES.resolve({}, devices)
    with tempfile.TemporaryDirectory() as folder:
        specs = job_specs(COLLECTIVES.name, settings, devices, Path(folder))
        result_file = Path(folder, "result")
        torch.multiprocessing.spawn(run_rank, (specs, options.rounds, result_file), len(specs))
        result = json.loads(result_file.read_text())
    result |= {"device": f"{len(devices)} x {devices[0].model}", "workload": COLLECTIVES.title(settings)}
    return report(result, COLLECTIVES.unit, TARGET_RATIO, as_json=options.json)


if __name__ == "__main__":
    sys.exit(main())
