"""Does a profile tell the truth about real jobs?

Two gloo ranks train under DDP, bound in turn by compute, their link and their data. Each job must get the
right first bottleneck, and the step predicted for a doubled link must be within 20% of the one then measured.
A slowed rank must be named, and one with a larger batch must not. It takes root, for network namespaces.
A job and its twin on the doubled link take turns for several rounds, and the median error counts. As a
control, the odd rounds' median step is held against the even ones'. Exits with 1 on a miss, and with 3 when a
control moved by over 10%, which leaves its prediction unjudged.
"""

import argparse
import os
import statistics
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from seatrial_analysis.profile.conclusions.catalogue import conclude
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions
from seatrial_cli.trace_files import read_steps
from tests.faults.network import Namespaces
from tests.gloo_job import MACHINES, Job, run_jobs

TOLERANCE, STEADY = 0.2, 0.1
# Else glibc gives freed tensors back to the kernel, or keeps them, by what the process has done before.
KEEP_MEMORY = (f"MALLOC_MMAP_THRESHOLD_={32 << 20}", f"MALLOC_TRIM_THRESHOLD_={1 << 30}")


@dataclass(frozen=True)
class Case:
    job: Job
    first_bottleneck: str | None = None  # where one is clear
    culprits: tuple[str, ...] = ()
    rounds: int = 1

    def name(self, turn, doubled=False):
        return f"{self.job.name} {turn}" + " x2" * doubled


CASES = (
    Case(Job("compute-bound", batches=(4096, 4096)), "compute"),
    Case(Job("link-bound", batches=(256, 256), link_mbit_s=20), "interconnect", rounds=2),
    Case(Job("link and compute", batches=(4096, 4096), link_mbit_s=30), rounds=9),
    Case(
        Job("link and data", batches=(256, 256), loading_s=(0.2, 0.2), link_mbit_s=20),
        "interconnect",
        rounds=2,
    ),
    Case(Job("data-bound", batches=(256, 256), loading_s=(0.2, 0.2), link_mbit_s=200), "data", rounds=2),
    Case(Job("slowed rank", batches=(4096, 4096), running_share=1 / 3), culprits=("rank1",)),
    Case(Job("uneven batches", batches=(2048, 4096))),
)


class SteadyMachines(Namespaces):
    """Each has its own half of the cores."""

    def prefix(self, machine):
        cores = sorted(os.sched_getaffinity(0))
        own = np.array_split(cores, len(MACHINES))[MACHINES.index(machine)]
        pinning = ("taskset", "--cpu-list", ",".join(map(str, own)))
        return (*super().prefix(machine), "env", *KEEP_MEMORY, *pinning)


def jobs_of(case, steps):
    for turn in range(case.rounds):
        job = replace(case.job, name=case.name(turn), steps=steps)
        yield job
        if job.link_mbit_s:
            yield replace(job, name=case.name(turn, doubled=True), link_mbit_s=2 * job.link_mbit_s)


def drift(steps_s):
    return statistics.median(steps_s[1::2]) / statistics.median(steps_s[::2]) - 1


def concluded(steps):
    """The first bottleneck, and the step on a doubled link."""
    sections = {section.key: section for section in conclude(Inputs(Questions(), steps=steps))}
    (table,) = (table for table in sections["bottlenecks"].tables if table.key == "bottlenecks")
    figures = {figure.key: figure.value for figure in sections["sensitivity"].figures}
    return table.rows[0][0], figures["interconnect_step_s"]


def report(case, folder, measured_s):
    rounds = [read_steps([str(folder / case.name(turn))]) for turn in range(case.rounds)]
    firsts, predicted_s = zip(*map(concluded, rounds), strict=True)
    accused = sorted({finding.subject for steps in rounds for finding in steps.findings})
    is_right = tuple(accused) == case.culprits and all(case.first_bottleneck in (None, it) for it in firsts)
    outcome, steps_s = "ok" if is_right else "MISS", [steps.step_s for steps in rounds]
    line = (
        f"{case.job.name:<17} step {statistics.median(steps_s) * 1000:4.0f} ms, "
        f"first {' or '.join(sorted(set(firsts)))}, accused {accused or 'none'}"
    )
    if case.job.link_mbit_s:
        then_s = [statistics.mean(measured_s[case.name(turn, doubled=True)]) for turn in range(case.rounds)]
        errors = np.divide(predicted_s, then_s) - 1
        error, control = np.median(errors), max(drift(steps_s), drift(then_s), key=abs)
        if is_right:
            outcome = "noisy" if abs(control) > STEADY else "MISS" if abs(error) > TOLERANCE else "ok"
        line += (
            f"; doubled link: {statistics.median(predicted_s) * 1000:.0f} ms predicted, "
            f"{statistics.median(then_s) * 1000:.0f} measured, {error:+.1%} "
            f"({errors.min():+.1%} to {errors.max():+.1%} in {case.rounds} rounds; control {control:+.1%})"
        )
    print(f"{outcome:<5} {line}. {rounds[0].imbalance}")
    return outcome


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--only", choices=[case.job.name for case in CASES])
    asked = parser.parse_args()
    cases = [case for case in CASES if asked.only in (None, case.job.name)]
    if len(os.sched_getaffinity(0)) < len(MACHINES):
        sys.exit("each of the two ranks needs a core of its own")
    with tempfile.TemporaryDirectory() as folder, closing(SteadyMachines(MACHINES)) as network:
        if not network.real:
            sys.exit("limiting a link takes root and network namespaces")
        jobs = [job for case in cases for job in jobs_of(case, asked.steps)]
        measured_s = run_jobs(jobs, Path(folder), network)
        outcomes = [report(case, Path(folder), measured_s) for case in cases]
    sys.exit(1 if "MISS" in outcomes else 3 if "noisy" in outcomes else 0)


if __name__ == "__main__":
    main()
