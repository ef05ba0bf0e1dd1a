"""Runs what needs a real GPU, for eight minutes at most, and prints a table.

Needs the dependencies, but no install of Seatrial. The checks are in `gpu_checks/`.
Exit status: 0 all passed, 1 a check failed, 2 wrong usage, 3 no GPU, or out of time.
"""

import argparse
import asyncio
import os
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
ROOTS = sorted({str(package.parents[1]) for package in CHECKOUT.glob("*/seatrial_*/__init__.py")})
sys.path[:0] = ROOTS
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*ROOTS, os.environ.get("PYTHONPATH")]))

from gpu_checks import (  # noqa: E402
    cards,
    counters,
    discovery,
    flips,
    links,
    node,
    older_forms,
    programs,
    readings,
    training,
)
from gpu_checks.bench import Bench, CheckFailed  # noqa: E402

from seatrial_agent.probes.machine import Machine  # noqa: E402
from seatrial_analysis.inventory import DeviceKind  # noqa: E402
from seatrial_workloads.catalogue import Unsupported  # noqa: E402
from seatrial_workloads.direct import WorkerFailed  # noqa: E402

BUDGET_S = 450
# Each is meant to fit the budget, which all together do not.
PARTS = {
    "devices": readings.CHECKS | cards.CHECKS | flips.CHECKS | links.ON_ONE_CARD,
    "agent": older_forms.CHECKS | counters.OF_ONE_CARD | discovery.CHECKS | node.CHECKS,
    "links": links.CHECKS | counters.OF_TWO_CARDS,
    "plan": programs.CHECKS,
    "training": training.CHECKS,
    "options": training.OPTIONS,
}


def attempt(check, bench):
    if time.monotonic() >= bench.ends_at_s:
        return "untested", "out of time"
    try:
        return "ok", check(bench)
    except Unsupported as error:
        return "skipped", str(error)
    except Exception as error:
        if time.monotonic() >= bench.ends_at_s:
            return "untested", "out of time"
        expected = isinstance(error, CheckFailed | WorkerFailed)
        return "FAILED", str(error) if expected else f"{type(error).__name__}: {error}"


def run_checks(bench, checks):
    results = set()
    print(f"{'check':<24}{'result':<9}{'time':>5}  detail")
    for name, check in checks:
        started_s = time.monotonic()
        result, detail = attempt(check, bench)
        results.add(result)
        print(f"{name:<24}{result:<9}{time.monotonic() - started_s:>4.0f}s  {detail}", flush=True)
    if "untested" in results:
        print(f"Time ran out. --part ({', '.join(PARTS)}) and --only run fewer checks.")
    return 1 if "FAILED" in results else 3 if "untested" in results else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu", action="store_true", help="with no GPU, run the checks on CPU devices")
    parser.add_argument("--only", default="", metavar="TEXT", help="only checks whose name holds this")
    parser.add_argument("--part", choices=PARTS, help="only this part, with all the time to itself")
    options = parser.parse_args()
    offered = [
        check for part, checks in PARTS.items() if options.part in (None, part) for check in checks.items()
    ]
    checks = [(name, check) for name, check in offered if options.only in name]
    if not checks:
        parser.error(f"no such check; there are: {', '.join(name for name, _ in offered)}")
    ends_at_s = time.monotonic() + BUDGET_S
    with asyncio.Runner() as runner:
        machine = Machine()
        try:
            inventory = runner.run(machine.inventory())
            devices = [device for device in inventory.devices if device.problem is None]
            has_gpu = any(device.kind is DeviceKind.GPU for device in devices)
            if options.cpu and has_gpu:
                parser.error("a machine with GPUs has no CPU devices: leave out --cpu")
            if not devices:
                problems = [inventory.driver_problem_detail, *(d.problem_detail for d in inventory.devices)]
                print(f"No usable GPU: {'; '.join(filter(None, problems)) or 'none is visible'}")
                return 3
            if not has_gpu and not options.cpu:
                print("No GPU on this machine. --cpu runs the same checks on CPU devices.")
                return 3
            if options.cpu:
                print("On CPU devices: this says nothing of the CUDA path.")
            return run_checks(Bench(runner, machine, inventory, devices, ends_at_s), checks)
        finally:
            runner.run(machine.close())


if __name__ == "__main__":
    sys.exit(main())
