"""Stands in for a card that computes: a real process that speaks the workers' protocol.

`pretend_worker.py seatrial ...` is the real command, with this file as its worker.
PRETEND_SLOW lists the UUIDs of cards that compute 30% slower. Each iteration's value carries its number.
PRETEND_CLOCK names a file with the seconds by which the command's wall clock is off.
PRETEND_CARD names a folder: a worker waits there for a file named by its id, which holds its share of speed.
"""

import os
import sys
import threading
import time
from pathlib import Path

from seatrial_analysis import readings
from seatrial_analysis.links.bus_bandwidth import bus_gb
from seatrial_workloads import protocol

TYPICAL_VALUE = 700.0
VALUE_PER_ITERATION = 0.001
# Of the workloads that compute nothing.
TYPICAL_GB_S = {"memory": 2700.0, "host-copy": 52.0, "collectives": 360.0, "links": 360.0}
RAIL_GB_S = 46.0
FREE_BYTES = 79 << 30


def finished(spec):
    details, figures = {}, {}
    if spec.workload in ("matmul", "soak"):
        details = {readings.ANSWER: "pretended", readings.ANSWER_BASIS: "pretended"}
        figures = {readings.CHECKED_SHARE: 1.0}
    elif spec.workload == "memory":
        figures = {
            readings.FREE_BYTES: FREE_BYTES,
            readings.TESTED_BYTES: int(FREE_BYTES * spec.settings["share"]),
            readings.PATTERN_PASSES: spec.settings["passes"],
        }
    elif spec.workload == "links":
        figures = {readings.RAIL_GB_S: RAIL_GB_S}
    elif spec.workload == "collectives":
        from seatrial_workloads.collectives import WORKLOAD

        gb_s, ranks = TYPICAL_GB_S[spec.workload], spec.world_size
        figures = {readings.copy_gb_s(rank): gb_s for rank in range(ranks) if rank != spec.rank}
        for collective, size in WORKLOAD.sweep_sizes(spec.settings, ranks) if spec.rank == 0 else ():
            figures[readings.sweep_seconds(collective, size)] = bus_gb(collective, size, ranks) / gb_s
    return protocol.Finished(details, figures)


def work():
    spec = protocol.decode(sys.stdin.buffer.readline())
    met, go = threading.Event(), threading.Event()

    def listen():
        for line in sys.stdin.buffer:
            match protocol.decode(line):
                case protocol.Meet():
                    met.set()
                case protocol.Go():
                    go.set()
                case _:
                    break
        os._exit(0)

    def say(event):
        os.write(1, protocol.encode(event))

    threading.Thread(target=listen, daemon=True).start()
    value = TYPICAL_VALUE * (0.7 if spec.device_uuid in os.environ.get("PRETEND_SLOW", "") else 1)
    value = TYPICAL_GB_S.get(spec.workload, value)
    if "PRETEND_CARD" in os.environ:
        admission = Path(os.environ["PRETEND_CARD"], str(os.getpid()))
        while not (admission.exists() and admission.read_text()):
            time.sleep(0.02)
        value *= float(admission.read_text())
    seconds = spec.settings["iteration_seconds"]
    print("pretending", file=sys.stderr)
    if spec.rendezvous == protocol.MANY_NODES:
        say(protocol.Imported())
        if spec.rank == 0:
            say(protocol.Hosting(1, ""))  # nobody connects to it
        met.wait()
    say(protocol.Loaded())
    say(protocol.Warm(seconds))
    while not go.wait(0.5):
        say(protocol.Alive())
    for index in range(spec.settings["iterations"]):
        time.sleep(seconds)
        say(protocol.Iteration(value + VALUE_PER_ITERATION * index, seconds, time.monotonic()))
    say(finished(spec))
    while True:
        time.sleep(0.5)
        say(protocol.Alive())


if __name__ == "__main__":
    if sys.argv.pop(1) == "worker":
        work()
    else:
        from seatrial_agent import processes
        from seatrial_cli.main import main

        if "PRETEND_CLOCK" in os.environ:
            true_time, offset = time.time, Path(os.environ["PRETEND_CLOCK"])
            time.time = lambda: true_time() + float(offset.read_text() or 0)
        processes.WORKER_COMMAND = (sys.executable, __file__, "worker")
        main()
