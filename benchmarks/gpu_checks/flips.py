"""Real workers in which one bit is flipped: each comparison on the device must see it."""

import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from functools import partial

from gpu_checks.bench import CheckFailed, require
from seatrial_analysis import readings
from seatrial_analysis.findings import Kind
from seatrial_workloads.direct import WorkerFailed, WorkerProcess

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


class FlippingWorker(WorkerProcess):
    def __init__(self, flip, spec, deadline_s):
        self._code = FLIPPING_WORKER.format_map(asdict(flip))
        super().__init__(spec, deadline_s)

    def start(self, log, env):
        pipe = subprocess.PIPE
        return subprocess.Popen([sys.executable, "-c", self._code], stdin=pipe, stdout=pipe, stderr=log)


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


CHECKS = {
    **{f"flip in {name}": partial(check_flip, flip) for name, flip in FLIPS.items()},
    "unsteady kernel": check_unsteady_kernel,
}
