"""Reads each accused part's evidence from the store, within a size that does not grow with the run."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.findings import SWITCH, Finding, Kind, node_of
from seatrial_analysis.health.records import Alert, LogEvent
from seatrial_analysis.inventory import Device, Inventory
from seatrial_analysis.parts import Part, PartList, Trial, findings_by_part, why_no_part
from seatrial_analysis.results import Judgement, RunSummary
from seatrial_analysis.retests.choice import members_of
from seatrial_analysis.telemetry import DeviceSample, Frame
from seatrial_collector.reproduction import Reproducer
from seatrial_collector.state import Assignment, Run, Task, Worker
from seatrial_collector.store.health import MAX_LOG_EVENTS_PER_NODE
from seatrial_collector.store.iterations import Records
from seatrial_collector.store.reader import Reader
from seatrial_collector.topology import switches_of
from seatrial_proto.convert import from_message
from seatrial_proto.v1 import types_pb2
from seatrial_workloads.catalogue import WORKLOADS

MAX_PARTS_WITH_EVIDENCE = 2000
# A part's limit, and then one that all parts share.
_ROWS, _ALL_ROWS = 4000, 200_000  # of iterations, and again of readings
_LOG_CHARS, _ALL_LOG_CHARS = 256 << 10, 16 << 20
_EVENTS, _ALL_EVENTS = 200, 20_000  # of the kernel's log, and again of alerts
_OF_THE_ORDER = (Kind.MISSING, Kind.WRONG_MODEL)
_MOST_TASKS = 6
_MOST_TRIALS = 72


@dataclass(slots=True)
class _Wanted:
    """A trial, while its rows are being read."""

    task: Task
    assignment: Assignment
    worker: Worker
    rows: int
    log_chars: int
    iterations: int = 0
    kept: dict[int, tuple[float, float]] = field(default_factory=dict)  # value and end, by index
    readings: int = 0
    frames: list[Frame] = field(default_factory=list)


def parts_of(reader: Reader, run: Run, summary: RunSummary, judgement: Judgement) -> PartList:
    reproducer, accused = Reproducer(run, judgement), findings_by_part(judgement.findings)
    parts = [_identified(run, findings) for findings in accused]
    sharing = max(1, min(len(parts), MAX_PARTS_WITH_EVIDENCE))
    wanted = [_wanted(part, reproducer, sharing) for part in parts[:MAX_PARTS_WITH_EVIDENCE]]
    by_stage: dict[int, dict[int, list[_Wanted]]] = defaultdict(lambda: defaultdict(list))
    for each in (each for own in wanted for each in own):
        by_stage[each.task.stage][each.assignment.id].append(each)
    for stage, by_assignment in by_stage.items():
        _read_iterations(reader, run, stage, by_assignment)
        _read_frames(reader, run, stage, by_assignment)
    events = min(_EVENTS, _ALL_EVENTS // sharing)
    logs: dict[str, list[LogEvent]] = {}
    for index, own in enumerate(wanted):
        part, node = parts[index], node_of(parts[index].subject)
        if node not in logs:
            logs = {node: reader.health.log_events(node, MAX_LOG_EVENTS_PER_NODE)}
        first = part.findings[0]
        plan_text, nodes = reproducer.plan_and_nodes(first)
        parts[index] = replace(
            part,
            plan_text=plan_text,
            nodes=tuple(nodes),
            # Where what was ordered decides.
            cluster=run.nodes[node].declared_by if first.kind in _OF_THE_ORDER and nodes == [node] else None,
            topology=switches_of({name: run.nodes[name].switches for name in nodes}) if part.hosts else (),
            trials=tuple(_trial(run, each) for each in own),
            log_events=tuple(each for each in logs[node] if _concerns(each, first.pci))[-events:],
            alerts=tuple(_alerts(reader, run, first, events)),
            seen=tuple(each for each in run.health if _is_about(each, first))[:events],
        )
    return PartList(summary, tuple(parts), tuple(each for each in judgement.findings if why_no_part(each)))


def _identified(run: Run, findings: tuple[Finding, ...]) -> Part:
    first, node = findings[0], node_of(findings[0].subject)
    if first.subject.startswith(SWITCH):
        hosts = members_of(first.subject.removeprefix(SWITCH), run.nodes)
        return Part(first.subject, findings, hosts=tuple(sorted(hosts)))
    record = run.nodes.get(node)
    inventory = (record and record.inventory) or Inventory()
    devices: Sequence[Device] = inventory.devices
    if first.uuid or "/" in first.subject:
        known = (*inventory.devices, *(record.former_devices if record else ()))
        devices = [
            d
            for d in known
            if d.uuid == first.uuid or (not first.uuid and f"{node}/{d.label}" == first.subject)
        ]
    subject = f"{node}/{devices[0].label}" if first.uuid and devices else first.subject
    # A port is named `mlx5_0`, or `mlx5_0:2`. Names shift when an adapter is lost, and addresses do not.
    port = subject.partition("/")[2].partition(":")[0]
    adapters = [
        each
        for each in inventory.rdma_adapters
        if subject == node or (each.pci == first.pci if each.pci and first.pci else each.name == port)
    ]
    return Part(subject, findings, tuple(devices), inventory.versions, adapters=tuple(adapters))


def _wanted(part: Part, reproducer: Reproducer, sharing: int) -> list[_Wanted]:
    uuids = {device.uuid for device in part.devices}
    tasks = {t.number: t for finding in part.findings for t in reproducer.tasks_of(finding)[:_MOST_TASKS]}
    nodes = set(reproducer.nodes_of(part.findings[0]))
    shares = [
        (task, assignment, worker)
        for task in tasks.values()
        for assignment in task.assignments
        if assignment.node in nodes
        # A port or a switch has no device of its own: one speaks for the job.
        for worker in (assignment.workers if uuids else assignment.workers[:1])
        if not uuids or worker.device_uuid in uuids
    ]
    rows, log_chars = min(_ROWS, _ALL_ROWS // sharing), min(_LOG_CHARS, _ALL_LOG_CHARS // sharing)
    shares = shares[: min(_MOST_TRIALS, rows // 10)]
    return [_Wanted(*each, rows // len(shares), log_chars // len(shares)) for each in shares]


def _selection(indices: NDArray[Any], total: int, rows: int) -> NDArray[np.bool_]:
    """Evenly spread, and the very last ones, where a failure would show."""
    if total <= rows:
        return np.ones(len(indices), bool)
    tail = max(1, rows // 10)
    return np.asarray((indices % math.ceil(total / (rows - tail)) == 0) | (indices >= total - tail))


def _records(reader: Reader, run: Run, stage: int, ids: list[int]) -> Iterator[tuple[int, Records]]:
    for block in reader.iteration_blocks(run.id, stage, ids):
        for assignment, records in block.by_assignment():
            yield assignment, records[np.isfinite(records["value"]) & np.isfinite(records["ended_at_s"])]


def _read_iterations(reader: Reader, run: Run, stage: int, wanted: dict[int, list[_Wanted]]) -> None:
    for assignment, records in _records(reader, run, stage, list(wanted)):
        for each in wanted[assignment]:
            if len(indices := records["index"][records["rank"] == each.worker.rank]):
                each.iterations = max(each.iterations, min(int(indices.max()) + 1, 2**32 - 1))
    for assignment, records in _records(reader, run, stage, list(wanted)):
        for each in wanted[assignment]:
            own = records[records["rank"] == each.worker.rank]
            own = own[_selection(own["index"], each.iterations, each.rows)]
            figures = zip(own["value"].tolist(), own["ended_at_s"].tolist(), strict=True)
            each.kept.update(zip(own["index"].tolist(), figures, strict=True))


def _read_frames(reader: Reader, run: Run, stage: int, wanted: dict[int, list[_Wanted]]) -> None:
    totals = reader.frame_counts(run.id, stage, list(wanted))
    chosen = {
        id(each): _selection(np.arange(total), total, each.rows)
        for assignment, total in totals.items()
        for each in wanted[assignment]
    }
    for assignment, blob in reader.task_frames(run.id, stage, list(wanted)):
        message = None
        for each in wanted[assignment]:
            each.readings += 1
            if chosen[id(each)][each.readings - 1]:
                message = message or types_pb2.Frame.FromString(blob)
                own = [
                    from_message(s, DeviceSample)
                    for s in message.devices
                    if s.uuid == each.worker.device_uuid
                ]
                at_s = message.monotonic_s if math.isfinite(message.monotonic_s) else 0.0
                each.frames.append(Frame(at_s, None, tuple(own[:1]), message.error[:500] or None))


def _trial(run: Run, wanted: _Wanted) -> Trial:
    task, plan = wanted.task, run.plan.stages[wanted.task.stage]
    if outcome := wanted.assignment.outcomes.get(wanted.worker.rank):
        outcome = replace(outcome, log=outcome.log[-wanted.log_chars :])
    indices = sorted(wanted.kept)
    return Trial(
        plan.name,
        task.number,
        task.purpose,
        run.subject(wanted.assignment.node, wanted.worker.device_uuid),
        WORKLOADS[plan.workload].unit,
        outcome,
        wanted.iterations,
        tuple(indices),
        tuple(wanted.kept[index][0] for index in indices),
        tuple(wanted.kept[index][1] for index in indices),
        wanted.readings,
        tuple(wanted.frames),
    )


def _concerns(event: LogEvent, pci: str | None) -> bool:
    """The kernel names a card without its function. An NVSwitch's events bear on every card."""
    return not (pci and event.pci) or event.kind == "sxid" or event.pci.split(".")[0] == pci.split(".")[0]


def _is_about(other: Finding, finding: Finding) -> bool:
    if finding.uuid:
        return other.uuid == finding.uuid
    return finding.subject in (other.subject, node_of(other.subject))


def _alerts(reader: Reader, run: Run, finding: Finding, limit: int) -> list[Alert]:
    """A card's are from whichever node it was in."""
    if finding.uuid:
        alerts = reader.health.alerts(None, finding.uuid, limit)
    else:
        alerts = reader.health.alerts(json.dumps([node_of(finding.subject)]), None, limit)
    return [each for each in alerts if each.simulated == run.simulated and _is_about(each.finding, finding)]
