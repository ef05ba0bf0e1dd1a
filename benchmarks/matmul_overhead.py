"""Does the MatMul workload read as much as a bare torch loop on the same device?

Both run in this process, in turns, and each round gives one ratio, so drift in the device's speed
cancels. Exits with 1 when the median ratio is under 0.98.
"""

import argparse
import json
import os
import statistics
import sys
import time

import torch

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.backends import Cpu, Cuda
from seatrial_workloads.capabilities import torch_dtype_name
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.measuring import MeasuringLoop
from seatrial_workloads.protocol import Iteration, Warm, encode
from seatrial_workloads.team import Alone

TARGET_RATIO = 0.98
MATMUL = WORKLOADS["matmul"]


class Recorder:
    """Takes the agent's place. Events are encoded and written, as a worker's are."""

    def __init__(self, sink):
        self.steps_per_iteration = None
        self.latest = {}
        self._sink = sink

    def send(self, event):
        self._sink.write(encode(event))
        self.latest[type(event)] = event


def open_device(use_gpu):
    if use_gpu:
        card = torch.cuda.get_device_properties(0)
        capability = f"{card.major}.{card.minor}"
        device = Device(f"GPU-{card.uuid}", DeviceKind.GPU, card.name, compute_capability=capability)
        return device, Cuda(device.uuid)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    return Device("cpu", DeviceKind.CPU, "one CPU core"), Cpu()


def bare_loop(settings, device):
    """What someone would write to check our figure: none of our code, and the host's clock."""
    m, n, k = settings["m"], settings["n"], settings["k"]
    dtype = getattr(torch, torch_dtype_name(settings["dtype"]))
    a = torch.randn(m, k, dtype=dtype, device=device)
    b = torch.randn(n, k, dtype=dtype, device=device).t()
    out = torch.empty(m, n, dtype=dtype, device=device)
    synchronize = torch.cpu.synchronize if device == "cpu" else torch.cuda.synchronize

    def tflops(steps):
        torch.mm(a, b, out=out)
        synchronize()
        started_s = time.perf_counter()
        for _ in range(steps):
            torch.mm(a, b, out=out)
        synchronize()
        return 2 * m * n * k * steps / (time.perf_counter() - started_s) / 1e12

    return tflops


def compare(use_gpu, rounds, sink):
    device, backend = open_device(use_gpu)
    backend.open()
    settings = MATMUL.resolve({}, [device])
    alone, recorder = Alone(), Recorder(sink)
    job = MATMUL.build(settings, alone.placement(backend.device, backend.collectives))
    bare_tflops = bare_loop(settings, backend.device)
    loop = MeasuringLoop(job, backend, recorder, alone.least)
    loop.warm_up(min(5, settings["warmup_seconds"]))
    loop.drain()
    steps = max(1, round(settings["iteration_seconds"] / recorder.latest[Warm].step_seconds))

    def workload_tflops(steps):
        loop.measure(1, steps, MATMUL.work_per_step(settings, 1))
        loop.drain()
        return recorder.latest[Iteration].value

    result = interleave(workload_tflops, bare_tflops, steps, rounds)
    return {"device": device.model, "workload": MATMUL.title(settings), **result}


def interleave(read_ours, read_bare, steps, rounds):
    ours, bare = [], []
    turns = [(ours, read_ours), (bare, read_bare)]
    for _ in range(rounds):
        for readings, read in turns:
            readings.append(read(steps))
        turns.reverse()
    ratios = [a / b for a, b in zip(ours, bare, strict=True)]
    return {
        "rounds": rounds,
        "ours": statistics.median(ours),
        "bare": statistics.median(bare),
        "ratio": statistics.median(ratios),
        "ratio_quartiles": statistics.quantiles(ratios)[::2],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="use a CPU core even where there is a GPU")
    parser.add_argument("--rounds", type=int, help="default: 24 on a GPU, 60 on a CPU")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 2:
        parser.error("--rounds must be at least 2")
    use_gpu = not options.cpu and torch.cuda.is_available()
    with open(os.devnull, "wb", buffering=0) as sink:  # noqa: PTH123
        result = compare(use_gpu, options.rounds or (24 if use_gpu else 60), sink)
    if options.json:
        print(json.dumps(result))
    else:
        print(
            "{workload} on {device}, {rounds} interleaved rounds\n"
            "workload   {ours:.4g} TFLOPS\n"
            "bare loop  {bare:.4g} TFLOPS\n"
            "ratio      {ratio:.3f} (quartiles {ratio_quartiles[0]:.3f} to {ratio_quartiles[1]:.3f}; "
            "target {target})".format(**result, target=TARGET_RATIO)
        )
    return 0 if result["ratio"] >= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
