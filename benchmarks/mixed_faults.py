"""Runs `acceptance` on a simulated fleet with switches and a seeded mix of every fault.

    python -m benchmarks.mixed_faults --nodes 512 --seed 0

Exits with 1 unless each culprit is named once, with the right kind and cause, and nobody else is.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.mixed_faults import LEAST_NODES, Mix
from tests.rig import Rig


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=512)
    parser.add_argument("--gpus", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--soak-minutes", type=float, help="in place of the plan's own")
    parser.add_argument("--output", type=Path, help="keep the run's JSON in this file")
    options = parser.parse_args()
    if options.nodes < LEAST_NODES or options.gpus < 4:
        parser.error(f"the faults need at least {LEAST_NODES} nodes of 4 cards")
    mix = Mix(options.nodes, options.gpus, options.seed)
    with tempfile.TemporaryDirectory() as folder, closing(Rig(folder)) as rig:
        started_s = time.monotonic()
        process = rig.start(*mix.command(rig, options.soak_minutes), "--json")
        process.wait()
        wall_s, text = time.monotonic() - started_s, process.out.read_text()
        if not text:
            print(rig.logs(), file=sys.stderr)
            return 1
    if options.output:
        options.output.write_text(text)
    misses, accusations = mix.mistakes(json.loads(text)["findings"])
    print(f"{mix.nodes} simulated nodes of {mix.gpus} cards, seed {mix.seed}: {len(mix.culprits)} culprits")
    for title, lines in (("misses", misses), ("false accusations", accusations)):
        print(f"{title}: {len(lines)}", *lines, sep="\n  ")
    print(f"wall time: {wall_s:.0f} s")
    return int(bool(misses or accusations))


if __name__ == "__main__":
    sys.exit(main())
