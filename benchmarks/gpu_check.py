"""Runs what needs a real GPU, for eight minutes at most, and prints a table.

Needs the dependencies, but no install of Seatrial. To add a check, write a function that takes a
`Bench` and returns a line of detail, and list it in `PARTS`.
Exit status: 0 all passed, 1 a check failed, 2 wrong usage, 3 no GPU, or out of time.
"""

import argparse
import asyncio
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[1]
ROOTS = sorted({str(package.parents[1]) for package in CHECKOUT.glob("*/seatrial_*/__init__.py")})
sys.path[:0] = ROOTS
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*ROOTS, os.environ.get("PYTHONPATH")]))

from seatrial_agent.health.card_probe import CardProbe  # noqa: E402
from seatrial_agent.health.catalogue import PROBES  # noqa: E402
from seatrial_agent.health.probe import Look, Memory  # noqa: E402
from seatrial_agent.probes.machine import Machine  # noqa: E402
from seatrial_analysis import readings  # noqa: E402
from seatrial_analysis.findings import Kind  # noqa: E402
from seatrial_analysis.gpus import DTYPES, find_gpu  # noqa: E402
from seatrial_analysis.inventory import Device, DeviceKind, Inventory  # noqa: E402
from seatrial_analysis.outcomes import Ending  # noqa: E402
from seatrial_analysis.storage import readings as storage_readings  # noqa: E402
from seatrial_workloads.catalogue import SCALING, WORKLOADS, Unsupported  # noqa: E402
from seatrial_workloads.direct import WorkerFailed, WorkerProcess, job_specs, run_job  # noqa: E402
from seatrial_workloads.models import MODELS  # noqa: E402
from seatrial_workloads.protocol import Alive, Finished, Go, Warm  # noqa: E402

BUDGET_S = 450
# All that one card can train of LLaMA-7B: its full width, and four of its layers.
LLAMA_LAYERS = {"config": MODELS["llama-7b"].full.model_dump() | {"num_hidden_layers": 4}}
# Leaves room for a CUDA context at most, and holds on until its input closes.
MEMORY_HOG = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - 2**30, dtype=torch.uint8, device="cuda")
print("holding", flush=True)
sys.stdin.read()
"""
# A real worker, in which one bit is flipped once, just before a method of ours reads it.
FLIPPING_WORKER = """
import os
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"  # torch loads before the worker is pinned
import torch
from seatrial_workloads import exchanges, link_jobs, output_ring, patterns, worker
method = {method}
def faulty(self, *arguments):
    if {when}:
        {method} = method
        {tensor}.view(torch.uint8)[1024] ^= 1
    return method(self, *arguments)
{method} = faulty
worker.main()
"""


@dataclass(frozen=True)
class Flip:
    workload: str
    method: str
    when: str = "True"
    tensor: str = "arguments[0]"
    kind: Kind = Kind.CORRUPT
    evidence: str = "(bit 0)"


FLIPS = {
    # Past the products that try whether the kernel repeats.
    "matmul": Flip("matmul", "output_ring.OutputRing.compare", "self.made > 20", "self._rows[0]"),
    "memory": Flip("memory", "patterns.Comparer.mismatch", "arguments[2].name == 'random'", kind=Kind.MEMORY),
    "host-copy": Flip("host-copy", "patterns.Comparer.mismatch"),
    "all-reduce": Flip(
        "collectives", "link_jobs.AllReduces._check_and_refill", tensor="self._buffer", evidence="must be 0"
    ),
    "sweep": Flip("collectives", "exchanges._compare", evidence="value 256 of"),
}


class CheckFailed(Exception):
    pass


def require(condition, message):
    if not condition:
        raise CheckFailed(message)


class FlippingWorker(WorkerProcess):
    def __init__(self, flip, spec, deadline_s):
        self._code = FLIPPING_WORKER.format_map(asdict(flip))
        super().__init__(spec, deadline_s)

    def start(self, log, env):
        pipe = subprocess.PIPE
        return subprocess.Popen([sys.executable, "-c", self._code], stdin=pipe, stdout=pipe, stderr=log)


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
        (spec,) = job_specs("matmul", settings, [self.device], CHECKOUT)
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

    def json_of(self, wanted_s, *arguments, **variables):
        with self.python(*arguments, **variables) as child:
            output, errors = child.communicate(timeout=self.allow_s(wanted_s))
        require(output.strip(), f"status {child.returncode}: {' '.join(errors.split())[-200:]}")
        return child.returncode, json.loads(output)


def check_inventory(bench):
    problems = [f"{d.uuid}: {d.problem}" for d in bench.inventory.devices if d.problem]
    require(not problems, ", ".join(problems))
    device, versions = bench.device, bench.inventory.versions
    detail = f"{len(bench.devices)} x {device.model}, torch {versions.get('torch')}"
    if not bench.on_gpu:
        return detail
    absent = [name for name in ("pci", "memory_bytes", "compute_capability") if not getattr(device, name)]
    require(not absent, f"{detail}: no {', '.join(absent)}")
    catalogued = "catalogued" if find_gpu(device.model) else "not catalogued"
    return f"{detail}, driver {versions.get('driver')}, {catalogued}"


def check_telemetry(bench):
    with bench.load() as worker:
        bench.ask(bench.machine.sample())  # some readings are differences, or averages over a second
        worker.until(Alive)
        frame = bench.ask(bench.machine.sample())
    require(frame.error is None, frame.error)
    (sample,) = (sample for sample in frame.devices if sample.uuid == bench.device.uuid)
    require(sample.error is None, sample.error)
    require((sample.utilization_percent or 0) > 50, f"{sample.utilization_percent}% used under load")
    if not bench.on_gpu:
        return f"{sample.utilization_percent:.0f}% used under load"
    require(sample.temperature_c and sample.power_w and sample.sm_clock_mhz, f"incomplete: {sample}")
    return (
        f"{sample.utilization_percent:.0f}% used, {sample.power_w:.0f} W, {sample.temperature_c:.0f} C, "
        f"{sample.sm_clock_mhz} MHz, PCIe gen {sample.pcie_generation} x{sample.pcie_width}"
    )


def check_health(bench):
    probes = [probe(Memory()) for probe in PROBES if issubclass(probe, CardProbe)]
    findings = watch_health(bench, probes, "idle")
    with bench.load():
        findings += watch_health(bench, probes, "under load")
    require(
        not findings, "; ".join(dict.fromkeys(f"{f.pci or 'node'}: {f.state}, {f.reason}" for f in findings))
    )
    if not bench.on_gpu:
        return f"{len(probes)} GPU probes say nothing of CPU devices"
    silent = [d.uuid for d in bench.devices if d.uuid not in bench.machine.vitals()]
    require(not silent, f"no vitals of {', '.join(silent)}")
    return f"{len(probes)} probes find nothing, idle or under load"


def watch_health(bench, probes, label):
    """Samples for five seconds, as the agent does, and prints what the probes were given."""
    frames, times_ms, findings = [], [], []
    cpu_before_s = nvml_child_cpu_s()
    for _ in range(5):
        time.sleep(1 if bench.on_gpu else 0.1)
        started_s = time.monotonic()
        frames.append(bench.ask(bench.machine.sample()))
        times_ms.append(1000 * (time.monotonic() - started_s))
        require(frames[-1].error is None, frames[-1].error)
        cards = bench.machine.vitals()
        look = Look(time.monotonic(), time.time(), Path("/"), bench.inventory, frames[-3:], cards)
        sights = [probe.look(look) for probe in probes]
        findings += [finding for sight in sights for finding in sight.findings]
    cost = f", and {1000 * (nvml_child_cpu_s() - cpu_before_s) / 5:.0f} ms of the NVML child's CPU time"
    print(f"  {label}: a sample takes {min(times_ms):.1f} to {max(times_ms):.1f} ms{cost if cards else ''}")
    for sample in frames[-1].devices:
        require(sample.error is None, sample.error)
        if sample.uuid in cards:
            values = asdict(sample) | asdict(cards[sample.uuid])
            absent = [name for name, value in values.items() if value is None]
            print("    " + ", ".join(f"{name} {values[name]}" for name in values if name not in absent))
            print("      unsupported: " + ", ".join(n for n in absent if n not in ("error", "unreadable")))
    for note in (note for sight in sights for note in sight.notes):
        print(f"    note: {note.text}")
    return findings


def nvml_child_cpu_s():
    total_s = 0.0
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if "seatrial_agent.probes.nvml.server" in child.cmdline():
                total_s += sum(child.cpu_times()[:2])
    return total_s


def check_matmul(dtype, bench):
    matmul = WORKLOADS["matmul"]
    parameters = {"dtype": dtype, **bench.timing} | ({} if bench.on_gpu else {"size": 128})
    settings = matmul.resolve(parameters, [bench.device])
    ((iterations, finished),) = run_job("matmul", settings, [bench.device], bench.allow_s(60))
    values = [iteration.value for iteration in iterations]
    tflops = statistics.median(values)
    detail = f"{tflops:.4g} TFLOPS, spread {statistics.pstdev(values) / tflops:.1%}"
    require(readings.ANSWER in finished.details, f"{detail}, and its product does not repeat")
    detail += f", {finished.figures[readings.CHECKED_SHARE]:.0%} checked"
    gpu = find_gpu(bench.device.model)
    if gpu is None:
        return f"{detail}, no known peak"
    peak, floor = gpu.peak_tflops(dtype), matmul.default_floor(settings, bench.device)
    detail += f", {tflops / peak:.0%} of peak {peak:g}, floor {floor:g}"
    # Boost clocks can pass the datasheet by a little. More than that is an error of ours.
    require(floor <= tflops <= 1.15 * peak, detail)
    return detail


def check_answers(bench):
    """Two workers, on two cards where there are two alike, or else on one in turn."""
    last = [device for device in bench.devices if device.model == bench.device.model][-1]
    one, other = (bench.run("soak", {"iterations": 2}, [d])[2][0].details for d in (bench.device, last))
    basis, answers = one[readings.ANSWER_BASIS], [each.get(readings.ANSWER) for each in (one, other)]
    require(basis == other[readings.ANSWER_BASIS], f"{basis} is not {other[readings.ANSWER_BASIS]}")
    require(answers[0] and answers[0] == answers[1], f"answers {answers} on {basis}")
    require("cuBLAS unknown" not in basis, basis)
    return f"the same answer twice on {basis}"


def check_memory(bench):
    settings, gb_s, (finished,) = bench.run("memory", {"passes": 1})
    tested, free = (finished.figures[name] for name in (readings.TESTED_BYTES, readings.FREE_BYTES))
    detail = f"{gb_s:.4g} GB/s, patterns over {tested / free:.1%} of {free / 1e9:.1f} GB free"
    require(tested >= 0.9 * free, detail)
    if gpu := find_gpu(bench.device.model):
        floor = WORKLOADS["memory"].default_floor(settings, bench.device)
        detail += f", {gb_s / gpu.memory_bandwidth_gb_s:.0%} of the rating, floor {floor:g}"
        require(floor <= gb_s <= 1.1 * gpu.memory_bandwidth_gb_s, detail)
    return detail


def check_host_copy(direction, bench):
    _, gb_s, (finished,) = bench.run("host-copy", {"direction": direction, "warmup_seconds": 0.3})
    return f"{gb_s:.4g} GB/s, content right, NUMA node {finished.details.get(readings.NUMA_NODE, 'none')}"


def check_flip(flip, bench):
    try:
        bench.run(flip.workload, {"warmup_seconds": 0.3}, start=partial(FlippingWorker, flip))
    except WorkerFailed as error:
        failed = error.failed
        require(failed.details.get(readings.DEFECT) == flip.kind and flip.evidence in failed.message, error)
        return failed.message
    raise CheckFailed("the flipped bit went unseen")


def check_unsteady_kernel(bench):
    """A last bit that differs among the first products is rounding, and only the checksums are left."""
    start = partial(FlippingWorker, replace(FLIPS["matmul"], when="True"))
    _, _, (finished,) = bench.run("matmul", {"warmup_seconds": 0.3}, start=start)
    require(readings.ANSWER not in finished.details, "it gave an answer for peers to vote on")
    require(finished.figures[readings.CHECKED_SHARE] == 0, "it claims to have compared its products")
    return "no fault, and no answer to vote on"


def check_lone_collectives(bench):
    _, _, (finished,) = bench.run("collectives", {"warmup_seconds": 0.3})
    points = [name for name in finished.figures if name.startswith("sweep_seconds/")]
    require(points, "the sweep is empty")
    return f"{len(points)} results right over {finished.details['collectives']}; no link carried them"


def check_collectives(bench):
    if len(bench.devices) < 2:
        raise Unsupported("needs two devices")
    _, gb_s, ranks = bench.run("collectives", {}, bench.devices)
    names = [readings.copy_gb_s(rank) for rank in range(len(ranks))]
    copies = [rank.figures[name] for rank in ranks for name in names if name in rank.figures]
    require(len(copies) == len(ranks) * (len(ranks) - 1), f"only {len(copies)} pairs were measured")
    return f"busbw {gb_s:.4g} GB/s on {len(ranks)}, copies {min(copies):.4g} to {max(copies):.4g} GB/s"


def check_links(bench):
    """The node's halves play two nodes, so each rail gets its communicator, though no NIC is used."""
    devices = bench.devices[: len(bench.devices) // 2 * 2]
    if not devices:
        raise Unsupported("needs two devices")
    _, gb_s, ranks = bench.run("links", {"warmup_seconds": 0.3}, devices)
    rails = [rank.figures[readings.RAIL_GB_S] for rank in ranks]
    return f"busbw {gb_s:.4g} GB/s on {len(ranks)}, rails {min(rails):.4g} to {max(rails):.4g} GB/s"


def check_model(parameters, bench):
    """As a job of many nodes starts, so that NCCL, DDP and FSDP run even on a single card."""
    settings = SCALING.resolve(bench.timing | parameters, bench.devices)
    results = run_job("scaling", settings, bench.devices, bench.allow_s(90), over_tcp=True)
    (iterations, finished), facts = results[0], SCALING.describe(settings)
    figures, rate = finished.figures, statistics.median(iteration.value for iteration in iterations)
    computing = sum(it.compute_seconds for it in iterations) / sum(it.seconds for it in iterations)
    detail = (
        f"{rate:.4g} samples/s on {len(results)} x ({facts.configuration}), {computing:.0%} computing, "
        f"loss {figures['first_loss']:.2f} to {figures['last_loss']:.2f}"
    )
    # At full size, a few dozen steps need not lower the loss by more than its noise.
    highest_loss = figures["first_loss"] * (1.05 if bench.on_gpu else 1)
    require(0 < computing <= 1 and figures["last_loss"] < highest_loss, detail)
    if not bench.on_gpu:
        return detail
    if (gpu := find_gpu(bench.device.model)) and (peak := gpu.peak_tflops(facts.peak_dtype)):
        detail += f", MFU {rate * facts.model_flops_per_sample / (len(results) * peak * 1e12):.0%}"
    peak_bytes, network = figures["peak_memory_bytes"], finished.details.get("nccl_network")
    detail += (
        f", {peak_bytes / 1e9:.1f} GB of {facts.estimated_memory_bytes / 1e9:.1f} estimated, NCCL {network}"
    )
    # A plan may fill nine tenths of a card by the estimate, and the CUDA context needs some of the rest.
    require(network and peak_bytes <= 1.05 * facts.estimated_memory_bytes, detail)
    return detail


def check_llama(parameters, bench):
    try:
        return check_model({"model": "llama-7b"} | parameters, bench)
    except Unsupported:
        return "4 layers: " + check_model(LLAMA_LAYERS | {"parallelism": "fsdp"} | parameters, bench)


def check_fed_training(bench):
    parameters = bench.timing | {"images": 256}
    settings = WORKLOADS["storage-train"].resolve(parameters, [bench.device])
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"location": folder, "ranks": 1, "mode": "buffered"}
        (spec,) = job_specs("storage-train", settings, [bench.device], CHECKOUT)
        spec = replace(spec, storage_root=folder, storage_place=f"{folder}/own")
        with WorkerProcess(spec, bench.allow_s(60)) as worker:
            worker.until(Warm)
            worker.send(Go(1))
            figures = worker.until(Finished).figures
    rate = statistics.mean(iteration.value for iteration in worker.iterations())
    working, waiting = figures[storage_readings.UTILIZATION], figures[storage_readings.WAITING_SHARE]
    detail = f"{rate:.4g} images/s, {working:.0%} working, {waiting:.0%} waiting for data"
    # A slow disk is no error of ours, but time that is neither work nor a wait for data is.
    require(working > 0 and (0.95 if bench.on_gpu else 0) <= working + waiting <= 1.001, detail)
    return detail


def check_overhead(name, bench):
    script = [str(CHECKOUT / "benchmarks" / name), "--json"]
    if bench.on_gpu:
        status, result = bench.json_of(60, *script, "--rounds=10", CUDA_VISIBLE_DEVICES=bench.device.uuid)
    else:
        status, result = bench.json_of(90, *script, "--cpu")
    detail = f"{result['ratio']:.3f} of a bare loop on {result['device']}"
    # A card that rests while its products are compared would then run faster than under a steady load.
    require(status == 0 and (result["ratio"] <= 1.03 or not bench.on_gpu), detail)
    return detail


def check_recorder(bench):
    script = [str(CHECKOUT / "benchmarks" / "recorder_overhead.py"), "--json", "--rounds=40"]
    if bench.on_gpu:
        status, result = bench.json_of(45, *script, CUDA_VISIBLE_DEVICES=bench.device.uuid)
    else:
        status, result = bench.json_of(90, *script, "--cpu")
    require(result["trace_on_gpu"] == bench.on_gpu, "its trace has no kernels")
    detail = f"{result['before']:.3f} of a bare loop before the window, {result['after']:.3f} after it"
    detail += f" (±{2 * result['after_error']:.3f})"
    require(status == 0, detail)
    return detail


def check_busy_probe(bench):
    before = bench.ask(bench.machine.busy_devices()).get(bench.device.uuid)
    require(before is None, f"busy before any load: {before}")
    with bench.load():
        reason = bench.ask(bench.machine.busy_devices()).get(bench.device.uuid)
    if not bench.on_gpu:
        require(reason is None, f"a CPU device was called busy: {reason}")
        return "CPU devices are shared, and never busy"
    require(reason, "a loaded card was not seen as busy")
    return reason


def check_busy_worker(bench):
    if not bench.on_gpu:
        raise Unsupported("needs a GPU")
    with bench.python("-c", MEMORY_HOG, CUDA_VISIBLE_DEVICES=bench.device.uuid) as hog:
        require(bench.ask(asyncio.to_thread(hog.stdout.readline)), "could not fill the card's memory")
        try:
            with bench.load(size=16_384):
                raise CheckFailed("the worker ran on a full card")
        except WorkerFailed as error:
            require(error.failed.ending == Ending.BUSY, str(error))
    return "a worker on a full card ends as busy"


def check_quick_plan(bench):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        command = ("-m", "seatrial_cli", "run", "--plan", "quick", "--json")
        status, result = bench.json_of(240, *command, SEATRIAL_HOME=home)
    reasons = [f"{finding['subject']}: {finding['reason']}" for finding in result["findings"]]
    detail = "; ".join([f"verdict {result['verdict']}", *reasons])
    require(status == 0, detail)
    return detail


DEVICE_CHECKS = [
    ("inventory", check_inventory),
    ("busy probe", check_busy_probe),
    ("telemetry", check_telemetry),
    ("health probes", check_health),
    *((f"matmul {dtype}", partial(check_matmul, dtype)) for dtype in DTYPES),
    ("answers", check_answers),
    ("memory", check_memory),
    *((f"host-copy {way}", partial(check_host_copy, way)) for way in ("to-device", "to-host")),
    *((f"flip in {name}", partial(check_flip, flip)) for name, flip in FLIPS.items()),
    ("unsteady kernel", check_unsteady_kernel),
    ("collectives of one", check_lone_collectives),
    ("busy worker", check_busy_worker),
]
TRAINING_CHECKS = [
    *(
        (f"model {model}", partial(check_model, {"model": model}))
        for model in ("bert-base", "resnet-50", "swin", "stable-diffusion")
    ),
    ("model llama-7b", partial(check_llama, {})),
    ("training from storage", check_fed_training),
    # Last, because compiling may take what time is left.
    ("compiled llama-7b", partial(check_llama, {"compile": True, "activation_checkpointing": True})),
]
# Each is meant to fit the budget, which all together may not.
PARTS = {
    "devices": DEVICE_CHECKS,
    "links": [("collectives", check_collectives), ("links", check_links)],
    "plan": [
        ("overhead of matmul", partial(check_overhead, "matmul_overhead.py")),
        ("overhead of training", partial(check_overhead, "training_overhead.py")),
        ("recorder", check_recorder),
        ("quick plan", check_quick_plan),
    ],
    "training": TRAINING_CHECKS,
}


def attempt(check, bench):
    if time.monotonic() >= bench.ends_at_s:
        return "untested", "out of time"
    try:
        return "ok", check(bench)
    except Unsupported as error:
        return "skipped", str(error)
    except Exception as error:
        if time.monotonic() >= bench.ends_at_s:
            return "untested", "out of time"
        expected = isinstance(error, CheckFailed | WorkerFailed)
        return "FAILED", str(error) if expected else f"{type(error).__name__}: {error}"


def run_checks(bench, checks):
    results = set()
    print(f"{'check':<24}{'result':<9}{'time':>5}  detail")
    for name, check in checks:
        started_s = time.monotonic()
        result, detail = attempt(check, bench)
        results.add(result)
        print(f"{name:<24}{result:<9}{time.monotonic() - started_s:>4.0f}s  {detail}", flush=True)
    if "untested" in results:
        print(f"Time ran out. --part ({', '.join(PARTS)}) and --only run fewer checks.")
    return 1 if "FAILED" in results else 3 if "untested" in results else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu", action="store_true", help="with no GPU, run the checks on CPU devices")
    parser.add_argument("--only", default="", metavar="TEXT", help="only checks whose name holds this")
    parser.add_argument("--part", choices=PARTS, help="only this part, with all the time to itself")
    options = parser.parse_args()
    offered = [check for part, checks in PARTS.items() if options.part in (None, part) for check in checks]
    checks = [(name, check) for name, check in offered if options.only in name]
    if not checks:
        parser.error(f"no such check; there are: {', '.join(name for name, _ in offered)}")
    ends_at_s = time.monotonic() + BUDGET_S
    with asyncio.Runner() as runner:
        machine = Machine()
        try:
            inventory = runner.run(machine.inventory())
            devices = [device for device in inventory.devices if device.problem is None]
            has_gpu = any(device.kind is DeviceKind.GPU for device in devices)
            if options.cpu and has_gpu:
                parser.error("a machine with GPUs has no CPU devices: leave out --cpu")
            if not devices:
                problems = [inventory.driver_problem_detail, *(d.problem_detail for d in inventory.devices)]
                print(f"No usable GPU: {'; '.join(filter(None, problems)) or 'none is visible'}")
                return 3
            if not has_gpu and not options.cpu:
                print("No GPU on this machine. --cpu runs the same checks on CPU devices.")
                return 3
            if options.cpu:
                print("On CPU devices: this says nothing of the CUDA path.")
            return run_checks(Bench(runner, machine, inventory, devices, ends_at_s), checks)
        finally:
            runner.run(machine.close())


if __name__ == "__main__":
    sys.exit(main())
