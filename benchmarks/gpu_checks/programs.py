"""Whole programs: the overhead benchmarks, a job with the recorder, and `seatrial run`."""

import gzip
import json
import tempfile
from functools import partial
from pathlib import Path

from gpu_checks.bench import BENCHMARKS, last_words, require
from seatrial_workloads.capabilities import planning_memory_gb

TWO_LLAMAS_GB = 40  # for both loops of the training benchmark, with two layers each
# Its window is long enough for the energy counter, and forks loaders. It ends with the window's last step.
RECORDED_JOB = """
import sys, time, torch
from seatrial_recorder import Recorder
folder, device = sys.argv[1:]
model, recorder = torch.nn.Linear(256, 256).to(device), Recorder(folder, start=4, steps=4)
for epoch in range(4):
    for batch in torch.utils.data.DataLoader(torch.randn(128, 256), batch_size=64, num_workers=1):
        model(batch.to(device)).square().mean().backward()
        time.sleep(0.6 * (epoch >= 2))
        recorder.step()
"""


def check_overhead(name, bench, *options):
    script = [str(BENCHMARKS / name), "--json", *options]
    if bench.on_gpu:
        status, result = bench.json_of(90, *script, "--rounds=10", **bench.only_its_card)
    else:
        status, result = bench.json_of(90, *script, "--cpu")
    detail = f"{result['ratio']:.3f} of a bare loop on {result['device']}"
    # A card that rests while its products are compared would then run faster than under a steady load.
    require(status == 0 and (result["ratio"] <= 1.03 or not bench.on_gpu), detail)
    return detail


def check_training_overhead(bench):
    too_small = bench.on_gpu and planning_memory_gb(bench.device) < TWO_LLAMAS_GB
    return check_overhead("training_overhead.py", bench, *(["--model=swin-t"] if too_small else []))


def check_recorder_overhead(bench):
    script = [str(BENCHMARKS / "recorder_overhead.py"), "--json", "--rounds=40"]
    if bench.on_gpu:
        status, result = bench.json_of(45, *script, **bench.only_its_card)
    else:
        status, result = bench.json_of(90, *script, "--cpu")
    require(result["trace_on_gpu"] == bench.on_gpu, "its trace has no kernels")
    detail = f"{result['before']:.3f} of a bare loop before the window, {result['after']:.3f} after it"
    detail += f" (±{2 * result['after_error']:.3f})"
    require(status == 0, detail)
    return detail


def check_recorded_job(bench):
    with tempfile.TemporaryDirectory() as folder:
        arguments = ("-c", RECORDED_JOB, folder, "cuda" if bench.on_gpu else "cpu")
        with bench.python(*arguments, **bench.only_its_card) as job:
            _, errors = job.communicate(timeout=bench.allow_s(60))
        traces = list(Path(folder).glob("*.gz"))
        require(job.returncode == 0 and traces, f"status {job.returncode}: {last_words(errors)}")
        figures = json.loads(gzip.decompress(traces[0].read_bytes()))["seatrial"]
    of_a_card = ("device_model", "memory_capacity_bytes", "energy_j") if bench.on_gpu else ()
    wanted = {name: figures.get(name) for name in ("peak_memory_bytes", *of_a_card)}
    detail = ", ".join(f"{name} {value}" for name, value in wanted.items())
    require(all(wanted.values()), detail)
    return detail


def check_quick_plan(bench):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        command = ("-m", "seatrial_cli", "run", "--plan", "quick", "--json")
        status, result = bench.json_of(240, *command, SEATRIAL_HOME=home)
    reasons = [f"{finding['subject']}: {finding['reason']}" for finding in result["findings"]]
    detail = "; ".join([f"verdict {result['verdict']}", *reasons])
    require(status == 0, detail)
    return detail


CHECKS = {
    "overhead of matmul": partial(check_overhead, "matmul_overhead.py"),
    "overhead of training": check_training_overhead,
    "recorder": check_recorder_overhead,
    "recorder's figures": check_recorded_job,
    "quick plan": check_quick_plan,
}
