"""The long fault test: many seeded faults, each in the middle of a run, with real processes.

    python -m benchmarks.faults --count 220

As root, each machine has a network namespace and a small disk of its own. Exits with 1 on any violation.
"""

import argparse
import random
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.faults.faults import FAULTS, is_possible, try_fault
from tests.faults.site import Site

OUTCOMES = ("all tested", "some untested", "VIOLATION", "skipped")


def run_site(seed: int, numbers: list[int]) -> Counter[tuple[str, str]]:
    """A violation leaves the site in an unknown state, so the rest get a new one."""
    tally: Counter[tuple[str, str]] = Counter()
    while numbers:
        with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
            site.open()
            outcome = ""
            while numbers and outcome != "VIOLATION":
                number = numbers.pop(0)
                fault = FAULTS[number % len(FAULTS)]
                outcome = "skipped"
                try:
                    if is_possible(site, fault):
                        outcome = OUTCOMES[not try_fault(site, fault, random.Random(f"{seed}/{number}"))]
                        assert "Traceback" not in site.rig.logs()
                except Exception:
                    outcome = "VIOLATION"
                    statuses = {machine: process.poll() for machine, process in site.processes.items()}
                    print(
                        f"fault {number}: exit statuses {statuses}", traceback.format_exc(), file=sys.stderr
                    )
                    print(site.rig.logs(), file=sys.stderr)
                tally[fault.__name__, outcome] += 1
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=220)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sites", type=int, default=3, help="how many work side by side")
    options = parser.parse_args()
    numbers = random.Random(options.seed).sample(range(options.count), options.count)
    shares = [numbers[index :: options.sites] for index in range(options.sites)]
    with ProcessPoolExecutor(options.sites) as pool:
        tally = sum(pool.map(run_site, [options.seed] * options.sites, shares), Counter())
    print(f"{'fault':<22}", *(f"{outcome:>14}" for outcome in OUTCOMES))
    for fault in FAULTS:
        print(f"{fault.__name__:<22}", *(f"{tally[fault.__name__, outcome]:>14}" for outcome in OUTCOMES))
    return int(any(outcome == "VIOLATION" for _, outcome in tally))


if __name__ == "__main__":
    sys.exit(main())
