"""Reads a stored run as the record that baselines and comparisons are made of."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from seatrial_analysis.comparison.records import GroupSetup, RecordedNode, RunRecord, StageSetup
from seatrial_analysis.evidence import StageEvidence, Unit, first_finished
from seatrial_analysis.results import Judgement, RunSummary
from seatrial_collector.evidence.run import gather
from seatrial_collector.state import Run
from seatrial_collector.store.reader import Reader

# A normal median's standard error, from the median absolute deviation.
_ERROR_PER_DEVIATION = 1.2533 * 1.4826
# Neighbouring iterations share their temperature and their luck, so more of them tell no more.
_MOST_INDEPENDENT_ITERATIONS = 8
_SAMPLED_ITERATIONS = 256


def record_of(reader: Reader, run: Run, summary: RunSummary, judgement: Judgement) -> RunRecord:
    evidence = gather(reader, run, run.plan.rule, in_progress=False)
    nodes = [RecordedNode(n, run.nodes[n].inventory if n in run.nodes else None) for n in run.node_names]
    stages = [_setup(run, index, stage) for index, stage in enumerate(evidence.stages)]
    network = run.plan.network.environment | {"interface": run.plan.network.interface or None}
    return RunRecord(summary, judgement, tuple(nodes), tuple(stages), _as_text(network))


def _setup(run: Run, index: int, evidence: StageEvidence) -> StageSetup:
    plan = run.plan.stages[index]
    jobs = [task for task in run.tasks if task.stage == index and task.group is not None]
    groups = [
        GroupSetup(
            group.title,
            group.hardware,
            group.device_kind,
            _as_text(group.settings),
            tuple(task.number for task in jobs if task.group == number),
        )
        for number, group in enumerate(run.stages[index].groups if evidence.begun else ())
    ]
    options = plan.model_dump(exclude={"name", "workload", "parameters"}, exclude_defaults=True)
    if evidence.storage:  # whose groups are trials, and differ from run to run
        setup = evidence.storage.setup
        groups = [GroupSetup(plan.name, setup.hardware, setup.device_kind, _as_text(setup.settings))]
        options |= {f"target {t.name}": t.location for t in (*setup.targets, setup.reference) if t}
    noise = {unit.subject: _noise(unit) for group in evidence.groups for unit in group.units}
    return StageSetup(plan.name, plan.workload, _as_text(options), tuple(groups), noise)


def _noise(unit: Unit) -> float:
    first, again = first_finished(unit.attempts), first_finished(unit.retests)
    if first is None:
        return 0.0
    values = first.values[:: math.ceil(len(first.values) / _SAMPLED_ITERATIONS)]
    median = float(np.median(values))
    error = _ERROR_PER_DEVIATION * float(np.median(np.abs(values - median)))
    error /= math.sqrt(min(len(values), _MOST_INDEPENDENT_ITERATIONS))
    if again:  # a result that its own retest did not bear out says little
        error = max(error, abs(float(np.median(again.values)) - median) / 2)
    return round(error / median, 5)


def _as_text(settings: Mapping[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

    return {name: text(value) for name, value in settings.items() if value is not None}
