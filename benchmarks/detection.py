"""How often each rule finds bad cards and accuses healthy ones, on simulated fleets, and how fast it is.

Run: python -m benchmarks.detection. The exit status is 1 when `robust` misses a target.
"""

import argparse
import math
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from seatrial_analysis.stats.outliers import Rule, compare

FLEET_SIZES = (8, 16, 32, 64, 512, 4096)
CARD_SPREAD = 0.015
ITERATIONS = 50
MAX_ACCUSED = 0.001
SPEED_SHAPE = (16_384, 1_000)
MAX_TIME_RATIO = 4.0
MAX_EXTRA_COPIES = 2.0


@dataclass(frozen=True)
class Scenario:
    name: str
    slowdown: float = 0.0
    bad_share: float = 0.0  # at least one card, where there is a slowdown
    slow_iteration_share: float = 1.0
    noise: float = 0.005
    shared_dip: bool = False
    target: float | None = None
    target_from_cards: int = 8


SCENARIOS = (
    Scenario("healthy"),
    Scenario("healthy, 3% noise", noise=0.03),
    Scenario("healthy, all dip together", shared_dip=True),
    Scenario("one card 50% slow", 0.5, target=0.99),
    Scenario("one card 15% slow", 0.15, target=0.99),
    Scenario("10% of cards 15% slow", 0.15, 0.1, target=0.99),
    Scenario("40% of cards 15% slow", 0.15, 0.4, target=0.99),
    Scenario("one card 10% slow", 0.1, target=0.95, target_from_cards=64),
    Scenario("10% of cards 10% slow", 0.1, 0.1, target=0.95, target_from_cards=64),
    Scenario("one card 30% slow, 10% of the time", 0.3, 0.0, 0.1, target=0.99),
    Scenario("10% of cards 15% slow, 20% of the time", 0.15, 0.1, 0.2, target=0.99),
    Scenario("40% of cards 15% slow, 20% of the time", 0.15, 0.4, 0.2, target=0.95),
)


def make_fleet(rng: np.random.Generator, cards: int, scenario: Scenario) -> tuple[np.ndarray, int]:
    """TFLOPS by card and iteration, and how many of the first cards are bad."""
    tflops = 700 * rng.normal(1, CARD_SPREAD, (cards, 1)) * rng.normal(1, scenario.noise, (cards, ITERATIONS))
    if scenario.shared_dip:
        tflops[:, 10:20] *= 0.7
    bad = max(1, int(cards * scenario.bad_share)) if scenario.slowdown else 0
    slow = np.arange(ITERATIONS) < round(ITERATIONS * scenario.slow_iteration_share)
    tflops[:bad] *= 1 - scenario.slowdown * rng.permuted(np.tile(slow, (bad, 1)), axis=1)
    return tflops, bad


def measure(scenario: Scenario, cards: int, fleets: int, seed: int) -> dict[Rule, tuple[float, float]]:
    """By rule: the share of bad cards found (NaN with none), and the share of healthy cards accused."""
    rng = np.random.default_rng([seed, cards, SCENARIOS.index(scenario)])
    found, accused, bad = dict.fromkeys(Rule, 0), dict.fromkeys(Rule, 0), 0
    for _ in range(fleets):
        tflops, bad = make_fleet(rng, cards, scenario)
        for rule in Rule:
            for outlier in compare(tflops, rule).outliers:
                if outlier.slow or rule is Rule.SIGMA:
                    (found if outlier.index < bad else accused)[rule] += 1
    return {
        rule: (found[rule] / (bad * fleets) if bad else math.nan, accused[rule] / ((cards - bad) * fleets))
        for rule in Rule
    }


def report_detection(card_budget: int, seed: int) -> list[str]:
    print(f"SIMULATED fleets: cards differ by {CARD_SPREAD:.1%}, {ITERATIONS} iterations, seed {seed}\n")
    print("| Fleet | Cards | Fleets | robust finds | robust accuses | sigma finds | sigma accuses |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    misses = []
    for scenario in SCENARIOS:
        for cards in FLEET_SIZES:
            fleets = max(card_budget // cards, card_budget // 200, 1)
            results = measure(scenario, cards, fleets, seed)
            cells = [scenario.name, f"{cards:,}", f"{fleets:,}"]
            for found, accused in results.values():
                cells += ["-" if math.isnan(found) else f"{found:.1%}", f"{accused:.3%}"]
            print(f"| {' | '.join(cells)} |", flush=True)
            found, accused = results[Rule.ROBUST]
            if scenario.target and cards >= scenario.target_from_cards and found < scenario.target:
                misses.append(f"{scenario.name}, {cards} cards: found {found:.2%}, not {scenario.target:.0%}")
            if accused >= MAX_ACCUSED:
                misses.append(f"{scenario.name}, {cards} cards: accused {accused:.3%}")
    return misses


def best_times_s(calls: list[Callable[[], object]], rounds: int = 3) -> list[float]:
    """Interleaved, and in CPU time, so that a busy machine treats all alike."""
    best_s = [math.inf] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            start_s = time.process_time()
            call()
            best_s[index] = min(best_s[index], time.process_time() - start_s)
    return best_s


def report_speed(seed: int) -> list[str]:
    print(f"\nSIMULATED {SPEED_SHAPE[0]:,} x {SPEED_SHAPE[1]:,} values, a tenth of the cards slow\n")
    print("| Values | Rule | compare() | numpy.median | Ratio | Extra memory |")
    print("|---|---|--:|--:|--:|--:|")
    rng = np.random.default_rng(seed)
    misses = []
    for dtype, with_gaps in ((np.float32, False), (np.float64, False), (np.float32, True)):
        whole = 1 + 0.005 * rng.standard_normal(SPEED_SHAPE, dtype=dtype)
        whole *= rng.normal(700, 700 * CARD_SPREAD, (len(whole), 1)).astype(dtype)
        whole[::10] *= 0.85
        values = whole.copy() if with_gaps else whole
        if with_gaps:
            values[::7, 900:] = np.nan
        name = np.dtype(dtype).name + (" with gaps" if with_gaps else "")
        by_column_s, by_row_s, *rules_s = best_times_s(
            [partial(np.median, whole, axis=axis) for axis in (0, 1)]
            + [partial(compare, values, rule) for rule in Rule]
        )
        median_s = min(by_column_s, by_row_s)
        for rule, rule_s in zip(Rule, rules_s, strict=True):
            tracemalloc.start()
            compare(values, rule)
            copies = tracemalloc.get_traced_memory()[1] / values.nbytes
            tracemalloc.stop()
            ratio = rule_s / median_s
            print(
                f"| {name} | {rule} | {rule_s:.2f} s | {median_s:.2f} s | {ratio:.1f} | {copies:.2f} copies |"
            )
            if ratio > MAX_TIME_RATIO or copies > MAX_EXTRA_COPIES:
                misses.append(f"{rule} on {name}: {ratio:.1f} times a median, {copies:.2f} copies")
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, default=20_000, help="least number of cards behind each row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["detection", "speed"])
    options = parser.parse_args()
    misses = []
    if options.only != "speed":
        misses += report_detection(options.cards, options.seed)
    if options.only != "detection":
        misses += report_speed(options.seed)
    print("", *([f"MISSED: {miss}" for miss in misses] or ["Every target is met."]), sep="\n")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
