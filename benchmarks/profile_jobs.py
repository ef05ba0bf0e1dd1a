"""The time and memory that `analyze jobs` takes for a million simulated jobs, sizing included.

Run: python -m benchmarks.profile_jobs [JOBS]. The exit status is 1 when it misses a target.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

JOBS = 1_000_000
MOST_S, MOST_BYTES = 60, 10**9
YEAR_S = 365 * 86_400
FIRST_S = 1_735_689_600
CHUNK = 50_000
STATES = ("COMPLETED", "COMPLETED", "FAILED", "CANCELLED by 1001", "TIMEOUT")


def simulated(jobs: int, span_s: int) -> Iterator[tuple[int, int, int, str, str, str]]:
    """Mostly small and short, with a heavy tail, and busier by day."""
    generator = np.random.default_rng(9)
    for first in range(0, jobs, CHUNK):
        size = min(CHUNK, jobs - first)
        even_s = np.sort(generator.uniform(first, first + size, size)) / jobs * span_s
        submit_s = (FIRST_S + even_s + 8_000 * np.sin(even_s * 2 * np.pi / 86_400)).astype(np.int64)
        gpus = generator.choice(
            [1, 2, 4, 8, 16, 64, 256], size, p=[0.5, 0.12, 0.12, 0.18, 0.05, 0.025, 0.005]
        )
        elapsed_s = np.clip(generator.lognormal(6, 2.3, size), 1, 7 * 86_400).astype(np.int64)
        start_s = submit_s + generator.exponential(120, size).astype(np.int64)
        moments = (
            s.astype("datetime64[s]").astype(str).tolist() for s in (submit_s, start_s, start_s + elapsed_s)
        )
        yield from zip(
            range(first + 1, first + size + 1), gpus.tolist(), elapsed_s.tolist(), *moments, strict=True
        )


def sacct(jobs: int, span_s: int) -> Iterator[str]:
    yield "JobID|JobName|AllocTRES|Submit|Eligible|Start|End|Elapsed|State\n"
    for job, gpus, seconds, submit, start, end in simulated(jobs, span_s):
        tres = (
            f"billing={8 * gpus},cpu={8 * gpus},gres/gpu:h100={gpus},gres/gpu={gpus},mem={64 * gpus}G,node=1"
        )
        elapsed = f"{seconds // 86_400}-{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        rest = f"{tres}|{submit}|{submit}|{start}|{end}|{elapsed.removeprefix('0-')}|{STATES[job % 5]}\n"
        yield f"{job}|train|{rest}{job}.batch|batch|{rest}{job}.extern|extern|{rest}"


def table(jobs: int, span_s: int) -> Iterator[str]:
    yield "job_id,gpus,duration_s,submit_time,start_time,end_time,state\n"
    for job, gpus, seconds, submit, start, end in simulated(jobs, span_s):
        yield f"{job},{gpus},{seconds},{submit},{start},{end},{STATES[job % 5]}\n"


def measure(name: str, lines: Iterator[str], jobs: int, *options: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path, answer = Path(folder, "jobs.txt"), Path(folder, "answer.json")
        with path.open("w") as file:
            file.writelines(lines)
        began_s = time.process_time()
        with path.open() as file:
            sum(len(line.replace(",", "|").split("|")) for line in file)
        split_s = time.process_time() - began_s
        command = [sys.executable, "-m", "seatrial_cli", "analyze", "jobs", str(path), "--json", *options]
        began_s = time.monotonic()
        with answer.open("w") as output:
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        wall_s, cpu_s = time.monotonic() - began_s, usage.ru_utime + usage.ru_stime
        document, peak_bytes = json.loads(answer.read_text()), usage.ru_maxrss * 1024
        print(
            f"{name:<11}{path.stat().st_size / 1e6:4.0f} MB  {cpu_s:5.1f} s of CPU "
            f"({cpu_s / split_s:.0f} times splitting its lines), {wall_s:5.1f} s in all, "
            f"{peak_bytes / 1e6:4.0f} MB at most\n  {document['summary']}"
        )
    # One thread does the work, so its CPU time is the time on an idle machine.
    return status == 0 and document["jobs"] == jobs and cpu_s < MOST_S and peak_bytes < MOST_BYTES


def main() -> int:
    jobs = int(sys.argv[1]) if len(sys.argv) > 1 else JOBS
    met = [
        measure("sacct", sacct(jobs, YEAR_S), jobs, "--target-wait", "30m"),
        measure("table", table(jobs, YEAR_S), jobs, "--target-wait", "30m"),
        # Hundreds of thousands wait at once, in every replay.
        measure(
            "overloaded", sacct(jobs, YEAR_S // 12), jobs, "--target-wait", "30d", "--cluster-gpus", "1024"
        ),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
