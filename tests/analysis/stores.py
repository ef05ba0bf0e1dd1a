"""A pretend target, and a collector that runs a storage stage's trials on it until none is left."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from seatrial_analysis.evidence import NodeRecord, RunEvidence, StageEvidence
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.outcomes import Ending, Outcome, Scope
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.evidence import (
    CHECKPOINT,
    READ,
    TRAIN,
    Client,
    StorageEvidence,
    StorageSetup,
    Target,
    Tried,
)
from seatrial_analysis.storage.judge import judge_storage
from seatrial_analysis.storage.readings import Problem
from seatrial_analysis.storage.results import StorageTrial
from seatrial_analysis.verdict import judge_run

SHARED, NVME = Target("shared", "/mnt/shared"), Target("nvme", "/scratch", local=True)
HEADLINE = "direct/sequential/1048576/32/cold"
SWEPT = ("direct/random/131072/8/cold", "buffered/sequential/1048576/32/cached")
NODE_GB_S, RANKS, RANK_BYTES, IMAGES_PER_GB = 10.0, 2, 1e9, 1000
ITERATIONS = 12
_SETTINGS = {READ: {}, CHECKPOINT: {"repeats": 3}, TRAIN: {"modes": ["buffered", "mmap"], "loaders": 8}}

Failure = Problem | Ending


def node(number):
    return f"n{number:04}"


def card(name, rank=0):
    return Device(f"GPU-{name}-{rank}", DeviceKind.GPU, "H100", f"gpu{rank}")


def setup_of(nodes, workload=READ, targets=(SHARED,), **more):
    ranks = {node(number): RANKS for number in range(nodes)}
    return StorageSetup(workload, targets, ranks, "2 x H100", DeviceKind.GPU, _SETTINGS[workload], **more)


@dataclass
class Store:
    total_gb_s: float = 1e6
    slow: dict[str, float] = field(default_factory=dict)  # shares of a good node's rate
    unfairness: float = 0.0  # how unevenly it shares itself out when saturated
    fails: Callable[[StorageTrial, str], Failure | None] = lambda trial, name: None
    alter: Callable[[Client], Client] = lambda client: client
    together: Callable[[StorageTrial], bool] = lambda trial: True
    seed: int = 0

    def run(self, workload, trial, task):
        random = np.random.default_rng([self.seed, task])
        limits = np.array([NODE_GB_S * self.slow.get(name, 1) for name in trial.nodes])
        if workload == TRAIN:
            limits *= np.array(trial.ranks) / RANKS
        rates = limits
        if trial.target != NVME.name and limits.sum() > self.total_gb_s:
            weights = np.exp(random.normal(0, self.unfairness, len(limits)))
            low, high = 0.0, self.total_gb_s / weights.min()
            for _ in range(50):
                rates = np.minimum(limits, weights * (middle := (low + high) / 2))
                low, high = (middle, high) if rates.sum() < self.total_gb_s else (low, middle)
        clients = []
        for name, ranks, gb_s in zip(trial.nodes, trial.ranks, rates.tolist(), strict=True):
            noise = random.normal(1, 0.001 if workload == TRAIN else 0.03, ITERATIONS)
            values, outcome = _reported(workload, trial, gb_s, noise)
            if failure := self.fails(trial, name):
                values, outcome = values[:0], _failed(failure)
            values = values.astype(np.float32)
            clients.append(
                self.alter(Client(name, card(name), ranks, task, outcome, values, np.ones_like(values)))
            )
        return Tried(trial, clients, self.together(trial))


def _reported(workload, trial, gb_s, noise):
    details = {names.FILE_SYSTEM: "lustre"}
    if workload == CHECKPOINT:
        volume = RANKS * RANK_BYTES
        figures = {names.DATA_BYTES: volume, names.WRITE_S: volume / gb_s / 1e9, names.READ_S: 0.1}
        return np.array([gb_s]), Outcome(0, Ending.FINISHED, details=details, figures=figures)
    if workload == TRAIN:
        figures = {names.GB_S: gb_s, names.UTILIZATION: 0.99, names.WAITING_SHARE: 0.0}
        return IMAGES_PER_GB * gb_s * noise, Outcome(0, Ending.FINISHED, details=details, figures=figures)
    details |= {names.ENGINE: "python", names.HEADLINE: HEADLINE}
    figures = {names.DATA_BYTES: 2.0**33, names.LATENCY_P50_S: 0.001, names.LATENCY_P99_S: 0.004}
    if trial.sweep:
        figures |= {f"{key}/{names.GB_S}": gb_s / 2 for key in SWEPT}
    return gb_s * noise, Outcome(0, Ending.FINISHED, details=details, figures=figures)


def _failed(failure):
    if isinstance(failure, Problem):
        return Outcome(0, Ending.SETUP, f"it is {failure}", details={names.PROBLEM: failure.value})
    return Outcome(0, failure, "" if failure is Ending.FINISHED else f"it ended {failure}")


def with_outcome(client, details=(), figures=()):
    old = client.outcome
    return replace(
        client, outcome=replace(old, details=old.details | dict(details), figures=old.figures | dict(figures))
    )


def run_stage(setup, store, rule=Rule.ROBUST, at_most=400):
    """The trials that it took."""
    tried = []
    while len(tried) < at_most and (left := judge_storage(StorageEvidence(setup, tried), "io", rule).trials):
        tried.append(store.run(setup.workload, left[0], len(tried) + 1))
    return tried


def evidence_of(setup, tried, rule=Rule.ROBUST, **more):
    nodes = {
        name: NodeRecord(name, Inventory(tuple(card(name, rank) for rank in range(RANKS))))
        for name in setup.ranks_by_node
    }
    stage = StageEvidence(
        "io", Scope.CLUSTER, "GB/s", workload=setup.workload, storage=StorageEvidence(setup, tried)
    )
    return RunEvidence(rule, nodes, [stage], **more)


def judged(setup, store, rule=Rule.ROBUST):
    """The judgement of the whole run, and its trials."""
    tried = run_stage(setup, store, rule)
    judgement = judge_run(evidence_of(setup, tried, rule))
    assert not judgement.stages[0].next_trials, "the stage does not end"
    return judgement, [each.trial for each in tried]
