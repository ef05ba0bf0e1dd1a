"""`seatrial top` on a real pseudo-terminal, over 64 and over 16,384 simulated GPUs.

    python -m benchmarks.dashboard

Times each key from its write to the end of the paint that answers it, and counts what is written while no
key is pressed. Every node sends telemetry each second, and one in sixteen is offline. Simulated cards at rest
soon read the same every second, so the bytes are counted again while a run heats them. Exits with 1 on a
missed target.
"""

import contextlib
import fcntl
import os
import pty
import random
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import numpy as np

from tests.rig import SEATRIAL, Rig, plan_text, wait_for

COLUMNS, ROWS = 200, 50
ROUNDS = 20
IDLE_S = 6
_PAINT_ENDS_AFTER_S = 0.015
METRICS = [(b"m", name.encode()) for name in ("utilisation", "temperature", "power", "health")]
# Each key, and text that only its paint holds: down and up the map, the four metrics, to the runs and back.
KEYS = [(b"j", b"/gpu"), (b"k", b"/gpu"), *METRICS, (b"2", b"No runs yet"), (b"1", b"findings")]


def read_for(terminal: int, seconds: float) -> int:
    size, deadline_s = 0, time.monotonic() + seconds
    while select.select([terminal], [], [], max(0, deadline_s - time.monotonic()))[0]:
        size += len(os.read(terminal, 1 << 16))
    return size


def key_to_paint_s(terminal: int, key: bytes, sign: bytes) -> float:
    seen, began_s = b"", time.monotonic()
    os.write(terminal, key)
    while select.select([terminal], [], [], _PAINT_ENDS_AFTER_S if sign in seen else 60)[0]:
        seen += os.read(terminal, 1 << 16)
        ended_s = time.monotonic()
    assert sign in seen, f"{key!r} painted nothing with {sign!r}"
    return ended_s - began_s


def idle_kb_s(terminal: int) -> float:
    """On the busiest of the four maps."""
    sizes = []
    for key, sign in METRICS:
        key_to_paint_s(terminal, key, sign)
        sizes.append(read_for(terminal, IDLE_S))
    return max(sizes) / IDLE_S / 1000


def measure(folder: Path, nodes: int) -> tuple[float, float, float]:
    """The 95th percentile in ms, and the idle KB/s at rest and in a run."""
    with contextlib.closing(Rig(folder)) as rig:
        rig.collector()
        offline = ",".join(f"sim{number:04}" for number in range(1, nodes, 16))
        fleet = rig.start("simulate", "--nodes", nodes, "--fault", f"offline:{offline}")
        wait_for(lambda: "Simulating" in fleet.log.read_text(), "the fleet", 300)
        terminal, far_end = pty.openpty()
        fcntl.ioctl(far_end, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        environment = rig.environment | {
            "TERM": "xterm-256color",
            "COLUMNS": str(COLUMNS),
            "LINES": str(ROWS),
        }
        subprocess.Popen([*SEATRIAL, "top"], stdin=far_end, stdout=far_end, stderr=far_end, env=environment)
        key_to_paint_s(terminal, b"", b"goes unchecked")
        key_to_paint_s(terminal, b"\t", b"/gpu")
        pauses, times_s = random.Random(0), []
        for key, sign in KEYS * ROUNDS:
            read_for(terminal, pauses.uniform(0.05, 0.25))
            times_s.append(key_to_paint_s(terminal, key, sign))
        key_to_paint_s(terminal, b"j", b"/gpu")  # to a card that has readings: the first is offline
        at_rest_kb_s = idle_kb_s(terminal)
        client = rig.client()
        client.start_run(plan_text("matmul", iterations=300, iteration_seconds=1), cluster="sim")

        def measuring() -> bool:
            read_for(terminal, 1)  # or its backlog would be counted
            return client.runs()[0].stages[0].activity == "measuring"

        wait_for(measuring, "the run", 300)
        return 1000 * float(np.percentile(times_s, 95)), at_rest_kb_s, idle_kb_s(terminal)


def main() -> int:
    results = []
    for nodes in (8, 2048):
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(Path(folder), nodes))
        figures = "p95 {:.0f} ms; idle {:.1f} KB/s at rest, {:.1f} KB/s in a run".format(*results[-1])
        print(f"{8 * nodes:>6,} simulated GPUs: {figures}", flush=True)
    (small_ms, *_), (large_ms, *large_kb_s) = results
    targets = [
        ("p95, ms", large_ms, 100),
        ("p95 over that at 64 GPUs", large_ms / small_ms, 2),
        ("Idle, KB/s", max(large_kb_s), 20),
    ]
    for name, value, limit in targets:
        print(f"{name:<26}{value:>7.1f}  at most {limit:<4}{'' if value <= limit else 'MISSED'}")
    return int(any(value > limit for _, value, limit in targets))


if __name__ == "__main__":
    sys.exit(main())
