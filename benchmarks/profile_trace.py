"""Time and memory to read a large profiler trace, beside what `json.loads` alone takes for its events.

python -m benchmarks.profile_trace [GIGABYTES]

The traces are generated, on one line, which packs the most events into a size. The target for 1 GB is a
minute and 1 GB of memory.
"""

import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from seatrial_formats.readers.kineto.trace import read_profiler_trace
from tests.formats.trace_events import host, launched, nccl_arguments, shaped

LAYERS = 200
STEP_US = 100 * LAYERS + 2000


def step_events(step: int, on_gpu: bool) -> Iterator[dict[str, Any]]:
    """Each step has its own sequence length, and so new shapes."""
    began_us, tokens = 4.4e12 + step * STEP_US, random.Random(step).randrange(512, 8192)
    yield host(f"ProfilerStep#{step}", began_us, STEP_US, cat="user_annotation")
    for layer in range(LAYERS):
        at_us, width = began_us + 100.125 * layer, 1024 * (1 + layer % 4)
        link = 3 * (step * LAYERS + layer) + 1
        ids = {"External id": link, "Ev Idx": link}
        rows, weight = [tokens, width], [width, width]
        yield host("aten::linear", at_us, 50.5, **ids, **shaped(rows, weight, [width]))
        yield host("aten::t", at_us + 1, 5.5, **ids, **shaped(weight))
        yield host("aten::as_strided", at_us + 2, 1.5, **ids, **shaped(weight))
        yield host("aten::addmm", at_us + 10, 35.5, **ids, **shaped([width], rows, weight))
        yield host("aten::gelu", at_us + 55, 20.5, **ids, **shaped(rows))
        if on_gpu:
            yield from launched("ampere_sgemm_128x64_tn", at_us + 20, at_us + 500, 70, link)
            yield from launched("vectorized_elementwise_kernel<4>", at_us + 60, at_us + 575, 20, link + 1)
            yield {"ph": "f", "id": link, "pid": 0, "tid": 7, "ts": at_us, "cat": "ac2g", "name": "ac2g"}
        if layer % 20 == 0 and on_gpu:
            message = nccl_arguments("allreduce", width * width)
            yield from launched("ncclDevKernel_AllReduce", at_us + 80, at_us + 600, 900, link + 2, **message)
        elif layer % 20 == 0:
            yield host("gloo:all_reduce", at_us + 80, 900, cat="user_annotation", tid=2, **shaped(weight))


def write_trace(path: Path, size_bytes: float, on_gpu: bool) -> tuple[int, int, float]:
    """The steps, the events, and the seconds of `json.loads`, scaled from every tenth step."""
    steps, events, loads_s = 0, 0, 0.0
    with path.open("w") as file:
        file.write('{"traceEvents":[')
        while file.tell() < size_bytes:
            batch = list(step_events(steps, on_gpu))
            text = json.dumps(batch, separators=(",", ":"))
            file.write("," * (steps > 0) + text[1:-1])
            if steps % 10 == 0:
                began_s = time.process_time()
                json.loads(text)
                loads_s += 10 * (time.process_time() - began_s)
            steps, events = steps + 1, events + len(batch)
        file.write('],"distributedInfo":{"rank":0,"world_size":2}}')
    return steps, events, loads_s


def read(path: str) -> tuple[int, float, float, int]:
    began_s, began_cpu_s = time.monotonic(), time.process_time()
    trace = read_profiler_trace(path)
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return len(trace.step_numbers), time.monotonic() - began_s, time.process_time() - began_cpu_s, peak_bytes


def main(size_bytes: float) -> None:
    for job, on_gpu in (("GPU", True), ("CPU", False)):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as child:
            path = Path(folder, "trace.json")
            steps, events, loads_s = write_trace(path, size_bytes, on_gpu)
            found, wall_s, cpu_s, peak_bytes = child.submit(read, str(path)).result()
        assert found == steps
        print(
            f"{job} job, {size_bytes / 1e9:g} GB, {events:,} events: {wall_s:.1f} s, of CPU {cpu_s:.1f} s "
            f"({cpu_s / loads_s:.1f} times json.loads); peak {peak_bytes / 1e6:.0f} MB "
            f"({peak_bytes / size_bytes:.2f} times the file)"
        )


if __name__ == "__main__":
    main(1e9 * float(sys.argv[1]) if sys.argv[1:] else 1e9)
