"""A run as one flat table. The `record` column says what a row is, and an unknown figure is empty."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator
from dataclasses import asdict

from seatrial_analysis.hostlists import fold
from seatrial_analysis.links.grid import link_state
from seatrial_analysis.models.results import ModelResult, ScalePoint
from seatrial_analysis.results import GroupResult, RunDetail, StageResult
from seatrial_formats.reports import content
from seatrial_formats.reports.storage_rows import STORAGE_COLUMNS, storage_rows
from seatrial_formats.reports.text import known, visible

_Row = dict[str, object]


def _with_bounds(*names: str) -> list[str]:
    return [f"{name}{end}" for name in names for end in ("", "_low", "_high")]


COLUMNS = (
    *("record", "run", "run_state", "simulated", "device_kind", "stage", "subject", "state", "kind", "text"),
    *("measured", "expected", "unit", "normal_low", "normal_high", "floor", "retest", "iterations"),
    *("action", "evidence", "serial", "uuid", "pci", "configuration", "hardware", "parameters"),
    *("gpus", "task", "nodes"),
    *_with_bounds("samples_per_s"),
    "tokens_per_s",
    *_with_bounds("score"),
    *("ideal", "efficiency"),
    *_with_bounds("latency_s"),
    *("latency_p95_s", "latency_p99_s"),
    *_with_bounds("mfu", "hfu"),
    "peak_memory_bytes",
    *_with_bounds("joules_per_sample"),
    *("joules_per_token", "currency"),
    *_with_bounds("cost_per_million_samples", "co2_kg_per_million_samples"),
    *("first_loss", "last_loss"),
    *("on_pareto_front", "transport", "straggler", "straggler_cost", "settings", "release"),
    *("cause", "figures", "retest_of", "resolution", "target", "round", "rails"),
    *("size_bytes", "seconds", "algbw_gb_s", "busbw_gb_s"),
    *STORAGE_COLUMNS,
)


def render(detail: RunDetail, release: str) -> str:
    run = detail.run
    kinds = "+".join(kind for kind, number in (("gpu", run.gpus), ("cpu", run.cpu_devices)) if number)
    # On every row, so that a row which is filtered or copied out keeps its marks.
    marks = {"run": run.id, "run_state": run.state, "simulated": run.simulated, "device_kind": kinds}
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for row in _rows(detail, release):
        row |= marks
        writer.writerow(spreadsheet_cell(row[column]) if column in row else "" for column in COLUMNS)
    return text.getvalue()


def _rows(detail: RunDetail, release: str) -> Iterator[_Row]:
    judgement = detail.judgement
    yield {
        "record": "run",
        "subject": detail.run.plan,
        "state": judgement.verdict,
        "text": judgement.summary,
        "release": release,
        "retest_of": judgement.retest_of,
    }
    for each in judgement.follow_ups:
        outcome = {"resolution": each.resolution, "retest_of": judgement.retest_of, "text": each.text}
        yield {"record": "follow_up", **asdict(each.earlier), "evidence": each.earlier.reason, **outcome}
    for finding in judgement.findings:
        words = {"text": finding.reason, "evidence": "\n".join(finding.evidence)}
        yield {"record": "finding", **asdict(finding), **words}
    for stage in judgement.stages:
        yield {"record": "stage", "stage": stage.name, "state": stage.verdict}
        yield from _unit_rows(stage)
        for group in stage.groups:
            where = {"stage": stage.name, "configuration": group.title, "hardware": group.hardware}
            yield from (where | row for row in _group_rows(group))
        yield from (_point_row(stage, model, point) for model in stage.models for point in model.points)
        yield from storage_rows(stage)
    for name in content.unjudged_stages(detail):
        yield {"record": "stage", "stage": name, "state": "incomplete", "text": "it has not begun"}
    for note in judgement.notes:
        yield {"record": "note", **asdict(note)}
    for task in content.failed_tasks(detail):
        yield {
            "record": "task",
            "stage": task.stage,
            "subject": task.title,
            "state": task.state,
            "text": task.message,
            "evidence": content.log_excerpt(task),
            "task": task.number,
            "nodes": fold(task.nodes),
        }


def _unit_rows(stage: StageResult) -> Iterator[_Row]:
    for group in stage.groups:
        for unit in group.units:
            yield {
                "record": "unit",
                "stage": stage.name,
                "subject": unit.subject,
                "state": content.unit_state(unit),
                "measured": unit.median,
                "expected": group.median,
                "unit": stage.unit,
                "normal_low": group.low,
                "normal_high": group.high,
                "floor": group.floor,
                "retest": unit.retest_median,
                "iterations": unit.iterations,
                "serial": unit.serial,
                "uuid": unit.uuid,
                "configuration": group.title,
                "hardware": group.hardware,
                "figures": json.dumps(unit.figures, sort_keys=True) if unit.figures else None,
            }


def _group_rows(group: GroupResult) -> Iterator[_Row]:
    for fact in group.facts:
        yield {"record": "fact", "text": fact}
    for point in group.sweep:
        yield {"record": "sweep", "subject": point.collective, **asdict(point)}
    for matrix in group.links:
        node = f"{matrix.node}/" if matrix.node else ""
        for link in matrix.links:
            yield {
                "record": "link",
                "subject": node + link.source,
                "target": node + link.target,
                "state": link_state(link),
                "text": matrix.title,
                "measured": link.gb_s,
                "expected": link.expected_gb_s,
                "unit": "GB/s",
                "round": link.round or None,
                "rails": json.dumps(link.rails_gb_s) if link.rails_gb_s else None,
            }


def _point_row(stage: StageResult, model: ModelResult, point: ScalePoint) -> _Row:
    row: _Row = {
        "record": "point",
        "stage": stage.name,
        "subject": model.model,
        "configuration": model.configuration,
        "hardware": model.hardware,
        "parameters": model.parameters or None,
        "currency": model.currency,
    }
    fields = asdict(point) | {"settings": json.dumps(point.settings, sort_keys=True)}
    fields["samples_per_s"] = fields.pop("throughput")
    for name, value in fields.items():
        if isinstance(value, dict):
            row |= {name: value["value"], f"{name}_low": value["low"], f"{name}_high": value["high"]}
        else:
            row[name] = value
    return row


def spreadsheet_cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value) if known(value) else ""
    text = "" if value is None else visible(str(value))
    # Spreadsheets skip white space before a formula, and some take full-width signs for the plain ones.
    first = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if first.startswith(("=", "+", "-", "@")) or text.startswith("\t") else text
