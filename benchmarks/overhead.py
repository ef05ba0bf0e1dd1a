"""What the overhead benchmarks share: a workload and a bare loop, run in turns, and the verdict on them."""

import argparse
import json
import os
import statistics
from pathlib import Path

import torch

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_workloads.backends import Cpu, Cuda
from seatrial_workloads.measuring import MeasuringLoop
from seatrial_workloads.protocol import Iteration, Warm, encode

_GPU_ROUNDS = 24
_LONGEST_WARMUP_S = 5


def parse_options(description, cpu_rounds, add_own=lambda parser: None):
    """They also say whether to `use_gpu`."""
    parser = argparse.ArgumentParser(description=description)
    add_own(parser)
    parser.add_argument("--cpu", action="store_true", help="use CPU cores even where there is a GPU")
    parser.add_argument(
        "--rounds", type=int, help=f"default: {_GPU_ROUNDS} on GPUs, {cpu_rounds} on CPU cores"
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 2:
        parser.error("--rounds must be at least 2")
    options.use_gpu = not options.cpu and torch.cuda.is_available()
    options.rounds = options.rounds or (_GPU_ROUNDS if options.use_gpu else cpu_rounds)
    return options


def gpu(index):
    card = torch.cuda.get_device_properties(index)
    return Device(
        f"GPU-{card.uuid}", DeviceKind.GPU, card.name, compute_capability=f"{card.major}.{card.minor}"
    )


def open_device(use_gpu):
    """The first GPU, or else one core, and its backend."""
    if use_gpu:
        device = gpu(0)
        backend = Cuda(device.uuid)
    else:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        torch.set_num_threads(1)
        device, backend = Device("cpu", DeviceKind.CPU, "one CPU core"), Cpu()
    backend.open()
    return device, backend


class _Agent:
    """Takes the agent's place. Events are encoded and written, as a worker's are."""

    def __init__(self, sink):
        self.steps_per_iteration = None
        self.latest = {}
        self._sink = sink

    def send(self, event):
        self._sink.write(encode(event))
        self.latest[type(event)] = event


def compare(workload, settings, backend, placement, least, bare_rate, rounds):
    """`bare_rate` takes a number of steps. Each round gives one ratio, so drift in the speed cancels."""
    job, work = workload.build(settings, placement), workload.work_per_step(settings, placement.world_size)
    with Path(os.devnull).open("wb", buffering=0) as sink:
        agent = _Agent(sink)
        loop = MeasuringLoop(job, backend, agent, least, placement.stopwatch)
        loop.warm_up(min(_LONGEST_WARMUP_S, settings["warmup_seconds"]))
        loop.drain()

        def our_rate(steps):
            loop.measure(1, steps, work)
            loop.drain()
            placement.stopwatch.position()  # as a worker's pulse does
            return agent.latest[Iteration].value

        steps = max(1, round(settings["iteration_seconds"] / agent.latest[Warm].step_seconds))
        return _interleave(our_rate, bare_rate, steps, rounds)


def _interleave(read_ours, read_bare, steps, rounds):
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


def report(result, unit, target_ratio, *, as_json):
    """Gives the exit status."""
    if as_json:
        print(json.dumps(result))
    else:
        print(
            "{workload} on {device}, {rounds} interleaved rounds\n"
            "workload   {ours:.4g} {unit}\n"
            "bare loop  {bare:.4g} {unit}\n"
            "ratio      {ratio:.3f} (quartiles {ratio_quartiles[0]:.3f} to {ratio_quartiles[1]:.3f}; "
            "target {target})".format(**result, unit=unit, target=target_ratio)
        )
    return 0 if result["ratio"] >= target_ratio else 1
