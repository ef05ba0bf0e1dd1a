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

import psutil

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
COPY_BYTES = 1 << 30
# Copies between the first card and another device, once for each line of its input.
COPIER = f"""
import sys, torch
other = sys.argv[1]
here = torch.ones({COPY_BYTES // 4}, dtype=torch.uint8, device="cuda:0")
there = torch.ones(len(here), dtype=torch.uint8, device=other, pin_memory=other == "cpu")
for way in sys.stdin:
    source, target = (here, there) if way.strip() == "send" else (there, here)
    for _ in range(4):
        target.copy_(source)
    for card in range(torch.cuda.device_count()):
        torch.cuda.synchronize(card)
    print("copied", flush=True)
"""
ELSEWHERE_VARIABLES = ("SEATRIAL_COLLECTOR", "SEATRIAL_JOIN")


class CheckFailed(Exception):
    pass


def require(condition, message):
    if not condition:
        raise CheckFailed(message)


def last_words(errors):
    return " ".join(errors.split())[-200:]


def nvml_children():
    """Those that this process has started."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if "seatrial_agent.probes.nvml.server" in child.cmdline():
                yield child


@dataclass
class Bench:
    runner: asyncio.Runner
    machine: Machine
    inventory: Inventory
    devices: list[Device]  # those that can take work
    ends_at_s: float
    system_root: Path = Path("/")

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

    def require_gpu(self):
        if not self.on_gpu:
            raise Unsupported("needs a GPU")

    def require_process_list(self):
        if self.sample().process_count is None:
            raise Unsupported("the driver lists no processes here, so no card would count as idle")

    def allow_s(self, wanted_s):
        return max(1, min(wanted_s, self.ends_at_s - time.monotonic()))

    def ask(self, question):
        return self.runner.run(asyncio.wait_for(question, self.allow_s(30)))

    def sample(self):
        """Of the first device."""
        frame = self.ask(self.machine.sample())
        require(frame.error is None, frame.error)
        (sample,) = (sample for sample in frame.devices if sample.uuid == self.device.uuid)
        require(sample.error is None, sample.error)
        return sample

    def ask_nvml(self, question, device=None):
        script = str(Path(__file__).with_name("nvml_side.py"))
        return self.json_of(30, "-P", script, question, (device or self.device).uuid)[1]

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
    def copier(self, peer=None):
        """A function that has the first card "send" or "receive" COPY_BYTES: its peer's, or the host's."""
        cards = ",".join(device.uuid for device in (self.device, peer) if device)
        with self.python("-c", COPIER, "cuda:1" if peer else "cpu", CUDA_VISIBLE_DEVICES=cards) as child:

            def copy(way):
                print(way, file=child.stdin, flush=True)
                if not self.ask(asyncio.to_thread(child.stdout.readline)):
                    raise CheckFailed(f"could not copy: {last_words(child.stderr.read())}")

            copy("send")  # so that the traffic of CUDA's start is over
            time.sleep(1)
            yield copy

    @contextmanager
    def python(self, *arguments, log=None, **variables):
        """A child that is gone when the block ends. Its output goes to pipes, or to the file `log`."""
        env = {name: value for name, value in os.environ.items() if name not in ELSEWHERE_VARIABLES}
        pipes = {"stdin": subprocess.PIPE} | dict.fromkeys(("stdout", "stderr"), log or subprocess.PIPE)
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
        self.require_gpu()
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
