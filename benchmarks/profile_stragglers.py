"""How often simulated healthy jobs have a rank accused, and how often a slow rank or node is found."""

from itertools import product

import numpy as np

from seatrial_analysis.profile.timeline.typical_step import steps_from_traces
from tests.analysis.rank_traces import job

RANKS, STEPS, SCATTERS, SEEDS = (2, 4, 16, 128), (3, 5, 20), (0.03, 0.12), 25
SLOWER = 1.2


def accused(compute_s: np.ndarray) -> set[str]:
    return {finding.subject for finding in steps_from_traces(job(compute_s, steps=len(compute_s))).findings}


def main() -> None:
    random = np.random.default_rng(0)
    print(f"Of {SEEDS} simulated jobs each")
    print("scatter steps ranks  healthy accused  slow rank found  slow half found")
    for scatter, steps, ranks in product(SCATTERS, STEPS, RANKS):
        wrong, found = 0, [0, 0]
        for _ in range(SEEDS):
            compute_s = random.lognormal(0, scatter, (steps, ranks))
            wrong += bool(accused(compute_s))
            for case, slow in enumerate((1, ranks // 2) if ranks == 16 else ()):
                named = accused(compute_s * np.where(np.arange(ranks) < slow, SLOWER, 1))
                found[case] += bool(named) and named <= {f"rank{rank}" for rank in range(slow)}
        shown = f"{found[0]:16} {found[1]:16}" if ranks == 16 else ""
        print(f"{scatter:7.0%} {steps:5} {ranks:5} {wrong:16} {shown}")


if __name__ == "__main__":
    main()
