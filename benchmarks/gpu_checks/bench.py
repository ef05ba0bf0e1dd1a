"""What a check is given: this machine, its devices, and ways to load them within the time that is left."""

import asyncio
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from seatrial_agent.probes.machine import Machine
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.outcomes import Ending
from seatrial_workloads.catalogue import WORKLOADS, Unsupported
from seatrial_workloads.direct import WorkerFailed, WorkerProcess, job_specs, run_job
from seatrial_workloads.protocol import Warm

BENCHMARKS = Path(__file__).resolve().parents[1]
# Leaves room for a CUDA context at most, and holds on until its input closes.
MEMORY_HOG = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - 2**30, dtype=torch.uint8, device="cuda")
print("holding", flush=True)
sys.stdin.read()
"""


class CheckFailed(Exception):
    pass


def require(condition, message):
    if not condition:
        raise CheckFailed(message)


def last_words(errors):
    return " ".join(errors.split())[-200:]


@dataclass
class Bench:
    runner: asyncio.Runner
    machine: Machine
    inventory: Inventory
    devices: list[Device]  # those that can take work
    ends_at_s: float

    @property
    def device(self):
        return self.devices[0]

    @property
    def on_gpu(self):
        return self.device.kind is DeviceKind.GPU

    @property
    def only_its_card(self):
        """Variables for a child that is to see the first card alone."""
        return {"CUDA_VISIBLE_DEVICES": self.device.uuid if self.on_gpu else ""}

    @property
    def timing(self):
        """Shorter than a plan's, for the many runs that must fit the budget."""
        return {"iterations": 6, "iteration_seconds": 0.25, "warmup_seconds": 2 if self.on_gpu else 0.3}

    def allow_s(self, wanted_s):
        return max(1, min(wanted_s, self.ends_at_s - time.monotonic()))

    def ask(self, question):
        return self.runner.run(asyncio.wait_for(question, self.allow_s(30)))

    def run(self, name, parameters, devices=None, start=WorkerProcess):
        """The settings, the first rank's median, and each rank's last word."""
        devices = devices or [self.device]
        # A plan skips a lone device's collectives. Started as a job of many nodes, it is a group of one.
        lone = name == "collectives" and len(devices) == 1
        settings = WORKLOADS[name].resolve(self.timing | parameters, devices * 2 if lone else devices)
        results = run_job(name, settings, devices, self.allow_s(90), over_tcp=lone, start=start)
        return settings, statistics.median(it.value for it in results[0][0]), [last for _, last in results]

    @contextmanager
    def load(self, **parameters):
        """A warm MatMul worker on the first device."""
        settings = WORKLOADS["matmul"].resolve({"warmup_seconds": 1, **parameters}, [self.device])
        (spec,) = job_specs("matmul", settings, [self.device], BENCHMARKS)
        with WorkerProcess(spec, self.allow_s(60)) as worker:
            worker.until(Warm)
            yield worker

    @contextmanager
    def python(self, *arguments, **variables):
        """A child that is gone when the block ends."""
        env = {name: value for name, value in os.environ.items() if name != "SEATRIAL_COLLECTOR"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = subprocess.Popen([sys.executable, *arguments], env=env | variables, text=True, **pipes)
        try:
            yield child
        finally:
            child.send_signal(signal.SIGINT)  # so that `seatrial run` stops its work
            with suppress(subprocess.TimeoutExpired):
                child.wait(10)
            child.kill()

    @contextmanager
    def full_card(self):
        """While another process holds nearly all of the first card's memory."""
        if not self.on_gpu:
            raise Unsupported("needs a GPU")
        with self.python("-c", MEMORY_HOG, **self.only_its_card) as hog:
            require(self.ask(asyncio.to_thread(hog.stdout.readline)), "could not fill the card's memory")
            yield

    def json_of(self, wanted_s, *arguments, **variables):
        with self.python(*arguments, **variables) as child:
            output, errors = child.communicate(timeout=self.allow_s(wanted_s))
        require(output.strip(), f"status {child.returncode}: {last_words(errors)}")
        return child.returncode, json.loads(output)


@contextmanager
def ending_as_busy():
    try:
        yield
    except WorkerFailed as error:
        require(error.failed.ending == Ending.BUSY, str(error))
    else:
        raise CheckFailed("the worker ran on a full card")
