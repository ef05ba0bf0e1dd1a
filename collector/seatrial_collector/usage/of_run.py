"""A run's telemetry, from the first measured iteration of each task to its last."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device
from seatrial_analysis.profile.usage import Usage
from seatrial_analysis.results import Judgement
from seatrial_collector.state import Run
from seatrial_collector.store.reader import Reader
from seatrial_collector.usage.sampling import Sampler, TaskReading
from seatrial_collector.usage.tally import Series, Tally, outline

_TRAINING = ("scaling", "train", "storage-train")
_Spans = dict[int, tuple[float, float]]  # by assignment, on its agent's clock


@dataclass(slots=True)
class _Measurement:
    series: Series
    reached_s: float
    until_s: float
    last: TaskReading | None = None

    def add(self, reading: TaskReading) -> None:
        at_s = reading.frame.monotonic_s
        if self.reached_s < at_s <= self.until_s:
            seconds = at_s - self.reached_s
            self.series.add(reading.frame, seconds if seconds <= reading.longest_s else 0.0)
            self.reached_s, self.last = at_s, reading

    def finish(self) -> None:
        """The last reading also stands for the moment that is left: the next is of an idle node."""
        if self.last and (seconds := self.until_s - self.reached_s) <= self.last.longest_s:
            self.series.add(self.last.frame, seconds)


def run_usage(reader: Reader, run: Run, judgement: Judgement, stage: str | None, interval_s: float) -> Usage:
    spans_by_stage = _choose_stages(reader, run, stage)
    tally, sampler = Tally(), Sampler(interval_s)
    measured_s: dict[str, float] = defaultdict(float)
    devices: dict[tuple[str, str], Device] = {}
    series_count = sum(map(len, spans_by_stage.values()))
    for index, spans in spans_by_stage.items():
        measurements = {}
        for each in (
            a for task in run.tasks if task.stage == index for a in task.assignments if a.id in spans
        ):
            inventory, uuids = run.nodes[each.node].inventory, {worker.device_uuid for worker in each.workers}
            used = [device for device in (inventory.devices if inventory else ()) if device.uuid in uuids]
            devices |= {(each.node, device.uuid): device for device in used}
            from_s, until_s = spans[each.id]
            measured_s[each.node] += until_s - from_s
            measurements[each.id] = _Measurement(Series(tally, each.node, used), from_s, until_s)
        for reading in sampler.task_readings(reader, run.id, index, measurements, series_count):
            measurements[reading.assignment].add(reading)
        for measurement in measurements.values():
            measurement.finish()
    names = [run.plan.stages[index].name for index in spans_by_stage]
    source = f"run {run.id}, stage{'s' * (len(names) > 1)} {', '.join(names)}"
    # Agents' clocks differ, so the node that was measured for longest gives the length.
    seconds = max(measured_s.values())
    covered = sum(tally.covered_s.values()) / sum(measured_s.values())
    results = tuple(
        replace(each, groups=(), next_round=(), next_trials=())
        for each in judgement.stages
        if (each.models or each.storage) and stage in (None, each.name)
    )
    usage = outline(source, len(measured_s), devices.values(), seconds, covered)
    usage = replace(usage, simulated=run.simulated, remarks=sampler.remarks, stages=results)
    return tally.fill(usage, {node: own_s / seconds for node, own_s in measured_s.items()})


def _choose_stages(reader: Reader, run: Run, name: str | None) -> dict[int, _Spans]:
    plans = run.plan.stages
    if name is None:
        training = [index for index, plan in enumerate(plans) if plan.workload in _TRAINING]
        choices = [training, list(range(len(plans)))]
    elif named := [index for index, plan in enumerate(plans) if plan.name == name]:
        choices = [named]
    else:
        raise InputError(
            f"run {run.id} has no stage {name[:128]!r}: it has {', '.join(p.name for p in plans)}"
        )
    for indices in choices:
        if chosen := {index: spans for index in indices if (spans := _measured_spans(reader, run, index))}:
            return chosen
    what = f"run {run.id}" if name is None else f"stage {name} of run {run.id}"
    raise InputError(f"{what} measured nothing: `seatrial show {run.id}` says why")


def _measured_spans(reader: Reader, run: Run, stage: int) -> _Spans:
    known = {each.id for task in run.tasks if task.stage == stage for each in task.assignments}
    spans: _Spans = {}
    for block in reader.iteration_blocks(run.id, stage):
        for assignment, records in block.by_assignment():
            records = records[np.isfinite(records["seconds"]) & (np.abs(records["ended_at_s"]) < 1e12)]
            if assignment in known and len(records):
                from_s, until_s = spans.get(assignment, (math.inf, -math.inf))
                ends_s = records["ended_at_s"]
                began_s = float((ends_s - records["seconds"]).min())
                spans[assignment] = min(from_s, began_s), max(until_s, float(ends_s.max()))
    return {assignment: span for assignment, span in spans.items() if span[1] > span[0]}
