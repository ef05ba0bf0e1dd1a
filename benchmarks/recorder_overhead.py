"""Does the recorder cost under 1% outside its window, both before and after it?

Two processes train the same small model in turns. One is a bare loop that never profiles, so whatever the
profiler leaves behind in the other shows. That one takes turns too: with the recorder's calls, and without.
Before the window, the ratio is of those two. After it, it is against the bare process, corrected for how
the two processes compared before. Exits with 1 when either is under 0.99 by more than twice its error,
or when the calls alone take over 1% of the step.
"""

import argparse
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch

from seatrial_formats.readers.kineto.trace import read_profiler_trace
from seatrial_recorder import Recorder

TARGET_RATIO = 0.99
STEPS_A_TURN = 10
WINDOW_STEPS = 5
# A normal median's standard error, from the median absolute deviation.
ERROR_PER_DEVIATION = 1.2533 * 1.4826


def train(link, device, folder, start):
    """Answers each request with a turn's quickest step, which other processes disturbed least."""
    torch.set_num_threads(1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # both on one core, since cores differ
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    batches = [torch.randn(64, 256, device=device)] * STEPS_A_TURN
    recorder = Recorder(folder, start=start, steps=WINDOW_STEPS, samples_per_step=64)
    while (recorded := link.recv()) is not None:
        times_s, last_s = [], time.perf_counter()
        for batch in recorder.batches(batches) if recorded else batches:
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            loss.item()
            if recorded:
                recorder.step()
            times_s.append((now_s := time.perf_counter()) - last_s)
            last_s = now_s
        link.send(min(times_s))


def turn(link, recorded):
    link.send(recorded)
    return link.recv()


def compare(base, other, rounds):
    """The median of the other's speed over the base's, its standard error, and the base's step."""
    pairs = []
    for number in range(rounds):
        order = 1 if number % 2 else -1
        pairs.append([turn(*each) for each in (base, other)[::order]][::order])
    ratios = [base_s / other_s for base_s, other_s in pairs]
    ratio = statistics.median(ratios)
    deviation = statistics.median(abs(each - ratio) for each in ratios)
    return ratio, ERROR_PER_DEVIATION * deviation / math.sqrt(rounds), statistics.median(s for s, _ in pairs)


def calls_s(folder):
    """What `batches` and `step` take together, in a loop that does nothing else."""
    recorder, times_s = Recorder(f"{folder}/unused", start=10**9), []
    for _ in range(200):
        began_s = time.perf_counter()
        for _ in recorder.batches(range(100)):
            recorder.step()
        times_s.append((time.perf_counter() - began_s) / 100)
    with warnings.catch_warnings(action="ignore"):  # it never reached its window
        recorder.close()
    return statistics.median(times_s)


def measure(device, rounds, folder):
    context, start = multiprocessing.get_context("spawn"), rounds * STEPS_A_TURN + 2
    links, processes = [], []
    for _ in range(2):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=train, args=(theirs, device, folder, start), daemon=True))
        processes[-1].start()
        theirs.close()
        links.append(ours)
    bare, recording = links
    compare((bare, False), (recording, False), 5)
    before, before_error, step_s = compare((recording, False), (recording, True), rounds)
    alike, alike_error, _ = compare((bare, False), (recording, False), rounds)
    turn(recording, True)
    trace = read_profiler_trace(str(next(Path(folder).glob("*.gz"))))
    after, after_error, _ = compare((bare, False), (recording, True), rounds)
    for link, process in zip(links, processes, strict=True):
        link.send(None)
        process.join()
    return {
        "device": trace.device_model or "one CPU core",
        "trace_on_gpu": trace.on_gpu,
        "step_s": step_s,
        "calls_s": calls_s(folder),
        "before": before,
        "before_error": before_error,
        "after": after / alike,
        "after_error": math.hypot(after_error, alike_error),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu", action="store_true", help="also where there is a GPU")
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = measure(
            "cpu" if options.cpu or not torch.cuda.is_available() else "cuda", options.rounds, folder
        )
    sides = [(side, result[side], 2 * result[f"{side}_error"]) for side in ("before", "after")]
    calls_share = result["calls_s"] / result["step_s"]
    if options.json:
        print(json.dumps(result))
    else:
        print(f"A step of {1000 * result['step_s']:.2f} ms on {result['device']}")
        print(f"its calls alone: {1e6 * result['calls_s']:.1f} µs, {calls_share:.2%} of the step")
        for side, ratio, margin in sides:
            print(f"{side} the window: {ratio:.4f} ± {margin:.4f} of a bare loop's speed")
    return int(
        calls_share > 1 - TARGET_RATIO or any(ratio + margin < TARGET_RATIO for _, ratio, margin in sides)
    )


if __name__ == "__main__":
    sys.exit(main())
