"""Evidence of made-up fleets of H100 cards, with telemetry, for the tests of causes and examiners."""

from dataclasses import replace

import numpy as np

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.evidence import Attempt, Group, NodeRecord, RunEvidence, StageEvidence, Unit
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.outcomes import Ending, Outcome, Scope
from seatrial_analysis.readings import (
    ANSWER,
    ANSWER_BASIS,
    CHECKED_SHARE,
    FREE_BYTES,
    NUMA_NODE,
    TESTED_BYTES,
)
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run

MODEL = "NVIDIA H100 80GB HBM3"
GIB = 1 << 30
ITERATIONS = 100
LOADED = Conditions(
    samples=100,
    power_cap_samples=100,
    max_temperature_c=70,
    mean_temperature_c=68,
    mean_power_w=690,
    mean_sm_clock_mhz=1500,
    mean_memory_clock_mhz=2619,
    pcie_generation=5,
    pcie_width=16,
)
HOT = {"thermal_samples": 94, "mean_temperature_c": 87, "mean_sm_clock_mhz": 1300, "power_cap_samples": 0}
DETAILS = {ANSWER: "right", ANSWER_BASIS: "cublas 12", NUMA_NODE: "0"}
FIGURES = {CHECKED_SHARE: 1.0, FREE_BYTES: 79.0 * GIB, TESTED_BYTES: 75.0 * GIB}


def ran(speed=100.0, *, details=DETAILS, figures=FIGURES, on="gpu0", iterations=ITERATIONS, **telemetry):
    values, seen = np.broadcast_to(speed, iterations).astype(np.float32), replace(LOADED, **telemetry)
    outcome = Outcome(0, Ending.FINISHED, details=details, figures=figures, conditions=seen)
    return Attempt(Ending.FINISHED, values, task=1, conditions=((on, seen),), outcomes=((on, outcome),))


def card(node, index, **rest):
    device = Device(f"GPU-{node}-{index}", DeviceKind.GPU, MODEL, f"gpu{index}", memory_bytes=80 * GIB)
    return replace(device, **{"power_limit_w": 700.0} | rest)


def stage(workload, tries=(), retests=(), *, usual=None, nodes=4, gpus=8, devices=(), name=None, **group):
    """`tries`, `retests` and `devices` are by subject. Without `gpus`, the unit is the node."""
    tries, retests, devices, usual = dict(tries), dict(retests), dict(devices), usual or ran()
    units = []
    for node in (f"n{n}" for n in range(nodes)):
        for index in range(gpus or 1):
            subject = f"{node}/gpu{index}" if gpus else node
            device = card(node, index, **devices.get(subject, {})) if gpus else None
            again = [retests[subject]] if subject in retests else []
            units.append(Unit(node, device, [tries.get(subject, usual)], again))
    whole = replace(Group("Work", MODEL, DeviceKind.GPU, None, "the plan's minimum", units), **group)
    scope = Scope.DEVICE if gpus else Scope.NODE
    return StageEvidence(name or workload, scope, "TFLOPS", groups=[whole], workload=workload)


def judge(*stages, rule=Rule.ROBUST, drivers=(), health=()):
    names = {unit.node for each in stages for unit in each.groups[0].units}
    nodes = {
        name: NodeRecord(
            name,
            Inventory(
                tuple(card(name, g) for g in range(8)), versions={"driver": dict(drivers).get(name, "580")}
            ),
        )
        for name in sorted(names)
    }
    return judge_run(RunEvidence(rule, nodes, stages, health=health))


def found(judgement):
    return [(each.subject, each.state, each.kind, each.action) for each in judgement.findings]


def facts(judgement):
    return judgement.stages[-1].groups[0].facts


def said(judgement):
    return "\n".join(note.text for note in judgement.notes)


def to_retest(judgement):
    return judgement.stages[-1].unconfirmed_nodes
