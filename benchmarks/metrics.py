"""What one scrape of /metrics costs the collector's event loop, with every reading supported.

python -m benchmarks.metrics [NODES]
"""

import asyncio
import gzip
import sys
import time

from seatrial_cli.daemon import collect_garbage_less_often
from seatrial_collector.outlets.metrics import Metrics
from tests.collector.outlets.stand_ins import NO_RUNS, Findings, alert, fleet_of, report_everything


async def measure(nodes: int) -> None:
    fleet = fleet_of(
        *(f"gpu{n:04}" for n in range(nodes)), gpus=8, power_limit_w=700.0, memory_bytes=80 << 30
    )
    for name in fleet.nodes:
        report_everything(fleet, name)
    findings = Findings(*(alert(number, name) for number, name in enumerate(fleet.nodes)))
    task, turns_s = asyncio.create_task(Metrics(findings, fleet, NO_RUNS).page()), []
    while not task.done():
        began_s = time.thread_time()
        await asyncio.sleep(0.003)  # shorter than a rest, so that each slice is timed alone
        turns_s.append(time.thread_time() - began_s)
    page = b"".join(task.result())
    series = sum(not line.startswith(b"#") for line in page.splitlines())
    size = f"{len(page) / 1e6:.1f} MB, {len(gzip.compress(page, compresslevel=1)) / 1e6:.1f} MB gzipped"
    print(f"{8 * nodes:,} GPUs: {series:,} series, {size}")
    print(f"CPU {sum(turns_s):.2f} s; the longest slice {1e3 * max(turns_s):.1f} ms")


if __name__ == "__main__":
    collect_garbage_less_often()
    asyncio.run(measure(int(sys.argv[1]) if sys.argv[1:] else 2048))
