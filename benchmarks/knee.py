"""How often the knee finder reports a knee that is not there, or misses one, on simulated noisy curves.

Run: python -m benchmarks.knee. The exit status is 1 when it misses a target.
"""

import sys
from dataclasses import dataclass

import numpy as np

from seatrial_analysis.knee.finder import Sample, find_knee

COUNTS = np.arange(1, 17)
KNEES = (2, 13)  # the lowest and the highest
CURVES = 2_000
NOISES = (0.005, 0.01, 0.02)
TARGET_NOISE, MOST_FALSE, MOST_MISSED, LEAST_NEAR = 0.01, 0.02, 0.005, 0.98


@dataclass(frozen=True)
class Rates:
    false: float  # of curves with no knee
    missed: float  # of those with one, as are the rest
    exact: float
    near: float  # within one GPU


def _found(generator: np.random.Generator, fed: int, noise: float, with_reference: bool) -> int | None:
    rates = 100 * np.minimum(COUNTS, fed) * generator.normal(1, noise, len(COUNTS))
    references = 100 * COUNTS * generator.normal(1, noise, len(COUNTS))
    answer = find_knee(
        Sample(gpus, rate, reference if with_reference else None)
        for gpus, rate, reference in zip(COUNTS.tolist(), rates.tolist(), references.tolist(), strict=True)
    )
    return answer.knee.max_gpus if answer else None


def measure(noise: float, *, with_reference: bool, curves: int = CURVES) -> Rates:
    generator = np.random.default_rng(8)
    false = [_found(generator, len(COUNTS), noise, with_reference) is not None for _ in range(curves)]
    knees = generator.integers(*KNEES, curves, endpoint=True).tolist()
    found = [_found(generator, knee, noise, with_reference) for knee in knees]
    errors = [abs(each - knee) for each, knee in zip(found, knees, strict=True) if each is not None]
    return Rates(
        sum(false) / curves,
        found.count(None) / curves,
        errors.count(0) / curves,
        sum(error <= 1 for error in errors) / curves,
    )


def meets_targets(rates: Rates) -> bool:
    return rates.false <= MOST_FALSE and rates.missed <= MOST_MISSED and rates.near >= LEAST_NEAR


def main() -> int:
    met = True
    print("| Noise | Against | False knee | Missed | Exact | Within one GPU |\n|--:|---|--:|--:|--:|--:|")
    for noise in NOISES:
        for against in ("linear scaling", "a reference"):
            rates = measure(noise, with_reference=against == "a reference")
            figures = (rates.false, rates.missed, rates.exact, rates.near)
            print(f"| {noise:.1%} | {against} | {' | '.join(f'{each:.1%}' for each in figures)} |")
            met &= noise > TARGET_NOISE or meets_targets(rates)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
