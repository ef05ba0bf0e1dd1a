"""Training steps of each model, and with each option."""

import statistics
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gpu_checks.bench import BENCHMARKS, ending_as_busy, require
from seatrial_analysis.gpus import find_gpu
from seatrial_analysis.storage import readings as storage_readings
from seatrial_workloads.catalogue import SCALING, WORKLOADS, Unsupported
from seatrial_workloads.direct import WorkerProcess, job_specs, run_job
from seatrial_workloads.models import MODELS
from seatrial_workloads.protocol import Finished, Go, Warm

# All that one card can train of LLaMA-7B: its full width, and four of its layers.
LLAMA_LAYERS = {"config": MODELS["llama-7b"].full.model_dump() | {"num_hidden_layers": 4}}
# Small enough for any card. fp16 is the default before Ampere, and scales the loss.
IN_FP16 = {"model": "bert-base", "dtype": "fp16", "batch_size": 8}


def check_model(parameters, bench):
    """As a job of many nodes starts, so that NCCL, DDP and FSDP run even on a single card."""
    deadline_s = bench.allow_s(240 if parameters.get("compile") else 90)
    settings = SCALING.resolve(bench.timing | parameters, bench.devices)
    results = run_job("scaling", settings, bench.devices, deadline_s, over_tcp=True)
    (iterations, finished), facts = results[0], SCALING.describe(settings)
    figures, rate = finished.figures, statistics.median(iteration.value for iteration in iterations)
    computing = sum(it.compute_seconds for it in iterations) / sum(it.seconds for it in iterations)
    detail = (
        f"{rate:.4g} samples/s on {len(results)} x ({facts.configuration}), {computing:.0%} computing, "
        f"{losses(figures)}"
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
    # With one rank FSDP calls no collective, so NCCL never starts.
    require(network or (len(results) == 1 and settings["parallelism"] == "fsdp"), detail)
    # A plan may fill nine tenths of a card by the estimate, and the CUDA context needs some of the rest.
    require(peak_bytes <= 1.05 * facts.estimated_memory_bytes, detail)
    return detail


def check_llama(parameters, bench):
    try:
        return check_model({"model": "llama-7b"} | parameters, bench)
    except Unsupported:
        return "4 layers: " + check_model(LLAMA_LAYERS | {"parallelism": "fsdp"} | parameters, bench)


def check_lone_training(bench):
    """With no process group, as `train` runs on a node of one card."""
    parameters = {"model": "swin-t", "dtype": "fp32", "activation_checkpointing": True, "batch_size": 8}
    settings, rate, (finished,) = bench.run("train", parameters)
    return f"{rate:.4g} samples/s ({SCALING.describe(settings).configuration}), {losses(finished.figures)}"


def losses(figures):
    return f"loss {figures['first_loss']:.2f} to {figures['last_loss']:.2f}"


@contextmanager
def fed_worker(bench):
    """A warm worker that trains on images from a temporary folder."""
    settings = WORKLOADS["storage-train"].resolve(bench.timing | {"images": 256}, [bench.device])
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"location": folder, "ranks": 1, "mode": "buffered"}
        (spec,) = job_specs("storage-train", settings, [bench.device], BENCHMARKS)
        spec = replace(spec, storage_root=folder, storage_place=f"{folder}/own")
        with WorkerProcess(spec, bench.allow_s(90)) as worker:
            worker.until(Warm)
            yield worker


def check_fed_training(bench):
    with fed_worker(bench) as worker:
        worker.send(Go(1))
        figures = worker.until(Finished).figures
    rate = statistics.mean(iteration.value for iteration in worker.iterations())
    working, waiting = figures[storage_readings.UTILIZATION], figures[storage_readings.WAITING_SHARE]
    detail = f"{rate:.4g} images/s, {working:.0%} working, {waiting:.0%} waiting for data"
    # A slow disk is no error of ours, but time that is neither work nor a wait for data is.
    require(working > 0 and (0.95 if bench.on_gpu else 0) <= working + waiting <= 1.001, detail)
    return detail


def check_busy_fed_training(bench):
    with bench.full_card(), ending_as_busy(), fed_worker(bench):
        pass
    return "a worker on a full card ends as busy"


CHECKS = {
    **{
        f"model {model}": partial(check_model, {"model": model})
        for model in ("bert-base", "resnet-50", "swin", "stable-diffusion")
    },
    "model llama-7b": partial(check_llama, {}),
    "training from storage": check_fed_training,
    "busy storage worker": check_busy_fed_training,
}
OPTIONS = {
    **{f"fp16 with {way}": partial(check_model, IN_FP16 | {"parallelism": way}) for way in ("ddp", "fsdp")},
    "fp32 with no group": check_lone_training,
    # Last, because compiling may take what time is left.
    "compiled llama-7b": partial(check_llama, {"compile": True, "activation_checkpointing": True}),
}
