"""The workloads of one card, against its ratings."""

import statistics
from functools import partial

from gpu_checks.bench import ending_as_busy, require
from seatrial_analysis import readings
from seatrial_analysis.gpus import DTYPES, find_gpu
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import run_job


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
    if gpu is None or gpu.peak_tflops(dtype) is None:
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


def check_busy_worker(bench):
    with bench.full_card(), ending_as_busy(), bench.load(size=16_384):
        pass
    return "a worker on a full card ends as busy"


CHECKS = {
    **{f"matmul {dtype}": partial(check_matmul, dtype) for dtype in DTYPES},
    "answers": check_answers,
    "memory": check_memory,
    **{f"host-copy {way}": partial(check_host_copy, way) for way in ("to-device", "to-host")},
    "busy worker": check_busy_worker,
}
