"""Does a profile tell the truth about real jobs?

Two gloo ranks train under DDP, bound in turn by compute, their link and their data. Each job must get the
right first bottleneck, and the step predicted for a doubled link must be within 20% of the one then measured.
A slowed rank must be named, and one with a larger batch must not. It takes root, for network namespaces.
The job runs again at its first rate, as a control. Exits with 1 on a miss, and with 3 when a control moved by
over 10%, which leaves its prediction unjudged.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from seatrial_analysis.profile.conclusions.catalogue import conclude
from seatrial_analysis.profile.inputs import Inputs
from seatrial_analysis.profile.questions import Questions
from seatrial_cli.trace_files import read_steps
from tests.faults.network import Namespaces
from tests.gloo_job import MACHINES, Job, run_jobs

TOLERANCE, STEADY = 0.2, 0.1
# The job, its first bottleneck where one is clear, and whom it should accuse.
CASES = (
    (Job("compute-bound", batches=(4096, 4096)), "compute", []),
    (Job("link-bound", batches=(256, 256), link_mbit_s=20), "interconnect", []),
    (Job("link and compute", batches=(4096, 4096), link_mbit_s=30), None, []),
    (Job("link and data", batches=(256, 256), loading_s=(0.2, 0.2), link_mbit_s=20), "interconnect", []),
    (Job("data-bound", batches=(256, 256), loading_s=(0.2, 0.2), link_mbit_s=200), "data", []),
    (Job("slowed rank", batches=(4096, 4096), running_share=1 / 3), None, ["rank1"]),
    (Job("uneven batches", batches=(2048, 4096)), None, []),
)


def report(job, bound, culprits, folder, measured_s):
    steps = read_steps([str(folder / job.name)])
    sections = {section.key: section for section in conclude(Inputs(Questions(), steps=steps))}
    (table,) = (table for table in sections["bottlenecks"].tables if table.key == "bottlenecks")
    first, accused = table.rows[0][0], [finding.subject for finding in steps.findings]
    outcome = "ok" if bound in (None, first) and accused == culprits else "MISS"
    line = f"{job.name:<17} step {steps.step_s * 1000:4.0f} ms, first {first}, accused {accused or 'none'}"
    if job.link_mbit_s:
        figures = {figure.key: figure.value for figure in sections["sensitivity"].figures}
        predicted_s, then_s = figures["interconnect_step_s"], statistics.mean(measured_s[f"{job.name} x2"])
        error = predicted_s / then_s - 1
        drift = statistics.mean(measured_s[f"{job.name} again"]) / steps.step_s - 1
        if outcome == "ok":
            outcome = "noisy" if abs(drift) > STEADY else "MISS" if abs(error) > TOLERANCE else "ok"
        line += f"; doubled link: {predicted_s * 1000:.0f} ms predicted, "
        line += f"{then_s * 1000:.0f} measured, {error:+.1%} (control {drift:+.1%})"
    print(f"{outcome:<5} {line}. {steps.imbalance}")
    return outcome


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=12)
    steps = parser.parse_args().steps
    jobs = []
    for job, _, _ in CASES:
        jobs.append(replace(job, steps=steps))
        if job.link_mbit_s:
            jobs.append(replace(jobs[-1], name=f"{job.name} x2", link_mbit_s=2 * job.link_mbit_s))
            jobs.append(replace(jobs[-2], name=f"{job.name} again"))
    with tempfile.TemporaryDirectory() as folder, closing(Namespaces(MACHINES)) as network:
        if not network.real:
            sys.exit("limiting a link takes root and network namespaces")
        measured_s = run_jobs(jobs, Path(folder), network)
        outcomes = [report(*case, Path(folder), measured_s) for case in CASES]
    sys.exit(1 if "MISS" in outcomes else 3 if "noisy" in outcomes else 0)


if __name__ == "__main__":
    main()
