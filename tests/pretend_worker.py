"""Stands in for a card that computes: a real process that speaks the workers' protocol.

`pretend_worker.py seatrial ...` is the real command, with this file as its worker.
PRETEND_SLOW lists the UUIDs of cards that are 30% slow. Each iteration's value carries its number.
PRETEND_CLOCK names a file with the seconds by which the command's wall clock is off.
PRETEND_CARD names a folder: a worker waits there for a file named by its id, which holds its share of speed.
"""

import os
import sys
import threading
import time
from pathlib import Path

from seatrial_workloads import protocol

TYPICAL_VALUE = 700.0
VALUE_PER_ITERATION = 0.001


def work():
    spec = protocol.decode(sys.stdin.buffer.readline())
    go = threading.Event()

    def listen():
        for line in sys.stdin.buffer:
            if not isinstance(protocol.decode(line), protocol.Go):
                break
            go.set()
        os._exit(0)

    def say(event):
        os.write(1, protocol.encode(event))

    threading.Thread(target=listen, daemon=True).start()
    value = TYPICAL_VALUE * (0.7 if spec.device_uuid in os.environ.get("PRETEND_SLOW", "") else 1)
    if "PRETEND_CARD" in os.environ:
        admission = Path(os.environ["PRETEND_CARD"], str(os.getpid()))
        while not (admission.exists() and admission.read_text()):
            time.sleep(0.02)
        value *= float(admission.read_text())
    seconds = spec.settings["iteration_seconds"]
    print("pretending", file=sys.stderr)
    say(protocol.Loaded())
    say(protocol.Warm(seconds))
    while not go.wait(0.5):
        say(protocol.Alive())
    for index in range(spec.settings["iterations"]):
        time.sleep(seconds)
        say(protocol.Iteration(value + VALUE_PER_ITERATION * index, seconds, time.monotonic()))
    say(protocol.Finished())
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
