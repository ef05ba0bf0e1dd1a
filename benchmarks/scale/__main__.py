"""One collector under 2,048 simulated nodes of 8 GPUs, against a bare server and a tenth of the fleet.

    python -m benchmarks.scale

Each node has its own TLS connection on loopback and sends telemetry every second, a run of 1,000
iterations is under way, and a client watches it. It takes half an hour, and exits with 1 on a missed target.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

from benchmarks.scale.trial import try_bare, try_collector

_SHORT_S = 180
_ITERATION_S = 1.26


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2048)
    parser.add_argument("--minutes", type=float, default=21, help="the length of the large run")
    options = parser.parse_args()
    nodes, seconds = options.nodes, options.minutes * 60
    results = {}
    try_run = partial(try_collector, iterations=round(seconds / _ITERATION_S))
    for name, trial, size, length_s in (
        ("bare", try_bare, nodes, min(seconds, _SHORT_S) / 3),
        ("collector", try_run, nodes, seconds),
        ("a tenth", try_run, round(nodes / 10), min(seconds, _SHORT_S)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            results[name] = trial(Path(folder), size, length_s)
        print(
            f"{name}:", ", ".join(f"{k} {v:.3g}" for k, v in asdict(results[name]).items() if v), flush=True
        )
    bare, full, tenth = results.values()
    targets = [
        ("CPU, over the bare server's", full.cores / bare.cores, 2),
        ("Peak memory, MB", full.peak_mb, 600),
        ("Memory at the run's end, over that at its start", full.late_mb / full.early_mb, 1.05),
        ("From a crash to the watcher, p99, s", full.event_p99_s, 2),
        ("Judging, over one numpy.median", full.judge_s / full.median_s, 6),
        ("Longest gap in the streams while judging, s", full.longest_gap_s, 1),
        ("Growth of CPU, for ten times the fleet", full.cores / tenth.cores, 10),
        ("Growth of peak memory", full.peak_mb / tenth.peak_mb, 10),
        ("Growth of judging time", full.judge_s / tenth.judge_s, 10),
    ]
    print(f"\n{'Simulated fleet':<56}{'measured':>9}{'at most':>9}")
    for name, value, limit in targets:
        print(f"{name:<56}{value:>9.3g}{limit:>9g}  {'' if value <= limit else 'MISSED'}")
    whole = (full.read_s + full.judge_s) / full.median_s
    print(f"{'Reading the store and judging, over one numpy.median':<56}{whole:>9.3g}")
    return int(any(value > limit for _, value, limit in targets))


if __name__ == "__main__":
    sys.exit(main())
