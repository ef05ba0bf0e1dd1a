"""Whom does the link search name, on random simulated fabrics whose bad parts are known?

    python -m benchmarks.link_search --fabrics 1000 --seed 0

Each has 3 to 48 nodes under one or two levels of switches. Up to an eighth of the nodes are slow or dead,
and with mixed faults one or two uplinks are too.
"""

import argparse
import random
import re
from collections import Counter

from seatrial_analysis.findings import FLEET, SWITCH, Finding, State
from seatrial_analysis.hostlists import expand
from tests.analysis.test_links import Fabric

ROWS = FABRICS, NAMED, MENTIONED, SILENT, DOUBTED, FIRM, CAVEAT, LONG = (
    "Fabrics",
    "Bad parts named",
    "Bad parts left to a note or another's finding",
    "Bad parts that pass in silence",
    "Of the bad parts named, those with a caveat",
    "Sound parts firmly accused",
    "Sound parts named with a caveat",
    "Fabrics with over three rounds of node tests",
)
CAVEATS = ("may be the cause", "not confirmed", "could not be told apart")
PARTS = re.compile(r"\b(?:n|leaf|pod)(?:\[[\d,-]+\]|\d+)")


def random_fabric(seed: int, *, bad_uplinks: bool) -> Fabric:
    rng = random.Random(seed)

    def speed(most: float) -> float:
        """One in six is dead."""
        return rng.choice([0, *[round(rng.uniform(0.1, most), 2)] * 5])

    per_switch = rng.choice([2, 3, 4, 5, 8])
    fabric = Fabric(rng.randint(per_switch + 1, 48), per_switch, rng.choice([0, 0, 2, 3]), noise=0.01)
    sizes = Counter(switch for node in fabric.nodes.values() for switch in node.switches)
    switches = sorted(switch for switch, size in sizes.items() if size < fabric.size)
    chosen = rng.sample(switches, min(len(switches), rng.choice([1, 1, 2])))
    uplinks = {switch: speed(0.6) for switch in chosen}
    nodes = rng.sample(list(fabric.nodes), rng.randint(1, max(1, fabric.size // 8)))
    fabric.speeds = {node: speed(0.8) for node in nodes} | (uplinks if bad_uplinks else {})
    return fabric


def has_caveat(finding: Finding) -> bool:
    return any(words in text for words in CAVEATS for text in (finding.reason, *finding.evidence))


def score(fabric: Fabric) -> Counter[str]:
    findings = fabric.search()
    accused = {
        each.subject.removeprefix(SWITCH): each
        for each in findings
        if each.subject != FLEET and each.state is not State.UNTESTED
    }
    # A partner that the evidence merely lists is not pointed to.
    texts = [*fabric.notes, *(f"{each.subject} {each.reason}" for each in findings)]
    texts += [line for each in findings for line in each.evidence if CAVEATS[0] in line]
    mentioned = {name for text in texts for folded in PARTS.findall(text) for name in expand(folded)}
    tally = Counter({FABRICS: 1, LONG: int(len({t.round for t in fabric.tests if not t.level}) > 3)})
    for part in fabric.speeds:
        tally[NAMED if part in accused else MENTIONED if part in mentioned else SILENT] += 1
    for part, finding in accused.items():
        if part in fabric.speeds:
            tally[DOUBTED] += has_caveat(finding)
        else:
            tally[CAVEAT if has_caveat(finding) else FIRM] += 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fabrics", type=int, default=1000, help="of each kind")
    parser.add_argument("--seed", type=int, default=0, help="of the first fabric")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.fabrics)
    alone, mixed = (
        sum((score(random_fabric(seed, bad_uplinks=bad_uplinks)) for seed in seeds), Counter())
        for bad_uplinks in (False, True)
    )
    print("| Simulated | Node faults alone | Mixed faults |\n|---|--:|--:|")
    for row in ROWS:
        print(f"| {row} | {alone[row]:,} | {mixed[row]:,} |")


if __name__ == "__main__":
    main()
