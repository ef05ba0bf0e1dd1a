"""The archive's files: a summary, a manifest, and a folder for each part."""

import csv
import io
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from seatrial_analysis.findings import SWITCH, Action, Finding, node_of
from seatrial_analysis.hostlists import fold
from seatrial_analysis.parts import Part, PartList, Trial, why_no_part
from seatrial_analysis.telemetry import CLOCK_EVENT_NAMES, DeviceSample
from seatrial_analysis.wording import count, figure, printable
from seatrial_formats.reports.csv_report import spreadsheet_cell
from seatrial_formats.reports.text import UNKNOWN, shown, utc_moment, visible
from seatrial_formats.rma.identity import identity_lines, topology_lines

FORMAT_VERSION = 1
SIMULATED = "SIMULATED: this is pretend hardware. Return nothing on its word."
_PLAN, _TOPOLOGY = "reproduce.toml", "topology.conf"
_MOST_LISTED = 500
_READINGS = [each.name for each in fields(DeviceSample) if each.name != "uuid"]
_IDENTITY = ("subject", "node", "model", "serial", "uuid", "pci", "vbios", "driver")
_OF_FINDING = ("state", "kind", "stage", "measured", "expected", "unit", "cause", "action", "reason")
_COLUMNS = (*_IDENTITY, "part", *_OF_FINDING, "folder", "command")
# A worker's log is whatever its libraries printed.
_SECRET = re.compile(
    r"""((?:token|secret|password|passwd|api_?key|access_key)["']?\s*[=:]\s*["']?|\bBearer\s+"""
    r"""|://[^/\s:@]{1,200}:(?=[^/\s@]{1,500}@))[^\s"'@]+""",
    re.IGNORECASE,
)


def pages(accused: PartList, release: str) -> Iterator[tuple[str, str]]:
    """Each file's name and text."""
    book = _Book(accused, release)
    top = f"seatrial-rma-run-{accused.run.id}{'-simulated' if accused.run.simulated else ''}"
    yield f"{top}/README.txt", book.text(book.summary())
    yield f"{top}/manifest.json", json.dumps(manifest(accused, release), indent=2, allow_nan=False) + "\n"
    rows = (entry | finding for entry in book.entries for finding in entry["findings"])
    yield f"{top}/manifest.csv", book.table(_COLUMNS, ([row[name] for name in _COLUMNS] for row in rows))
    for part, entry in zip(accused.parts, book.entries, strict=True):
        if entry["folder"]:
            yield from ((f"{top}/{entry['folder']}/{name}", text) for name, text in book.folder(part, entry))


def manifest(accused: PartList, release: str) -> dict[str, Any]:
    return {
        "format": FORMAT_VERSION,
        "kind": "rma",
        "release": release,
        "simulated": accused.run.simulated,
        "run": asdict(accused.run),
        "parts": [_entry(number, part) for number, part in enumerate(accused.parts, 1)],
        "not_parts": [_finding(each) | {"why": why_no_part(each)} for each in accused.others],
    }


def _redacted(text: str) -> str:
    return _SECRET.sub(r"\1[removed]", text)


def _finding(finding: Finding) -> dict[str, Any]:
    words = {"reason": _redacted(finding.reason), "evidence": [_redacted(each) for each in finding.evidence]}
    return asdict(finding) | words


def _entry(number: int, part: Part) -> dict[str, Any]:
    first, node = part.findings[0], node_of(part.subject)
    card = part.devices[0] if part.devices and part.subject != node else None
    name = re.sub(r"[^A-Za-z0-9]+", "-", part.subject)[:80].strip("-")
    command = ["seatrial", "run", "--plan", _PLAN, "--nodes", fold(part.nodes)]
    command += ["--cluster", part.cluster] if part.cluster else []
    return {
        "subject": part.subject,
        "node": None if part.subject.startswith(SWITCH) else node,
        "model": card.model if card else None,
        "serial": first.serial,
        "uuid": first.uuid,
        "pci": first.pci,
        "vbios": card.vbios if card else None,
        "driver": part.versions.get("driver"),
        "adapters": [asdict(each) for each in part.adapters],
        "hosts": list(part.hosts),
        "folder": f"parts/{number:04}-{name}" if part.plan_text else None,
        "command": shlex.join(command) if part.plan_text else None,
        "findings": [_finding(each) for each in part.findings],
    }


def _facts(facts: Mapping[str, object], indent: str = "  ") -> list[str]:
    return [
        f"{indent}{f'{name}:':<13} {UNKNOWN if value is None else value}" for name, value in facts.items()
    ]


class _Book:
    def __init__(self, accused: PartList, release: str) -> None:
        self._accused, self._run, self._release = accused, accused.run, release
        self.entries = [_entry(number, part) for number, part in enumerate(accused.parts, 1)]

    def text(self, lines: Iterable[str], comment: str = "") -> str:
        head = [f"{comment}{SIMULATED}", ""] if self._run.simulated else []
        return "".join(f"{_redacted(printable(line.expandtabs()))}\n" for line in (*head, *lines))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
        writer = csv.writer(buffer := io.StringIO())
        writer.writerow([*headers, "simulated"])
        writer.writerows([spreadsheet_cell(each) for each in (*row, self._run.simulated)] for row in rows)
        return buffer.getvalue()

    def summary(self) -> Iterator[str]:
        run, parts, others = self._run, self._accused.parts, self._accused.others
        yield f"Hardware that Seatrial's run {run.id} found at fault"
        yield ""
        facts = {"plan": run.plan, "nodes": f"{run.nodes:,}", "started": shown(run.started_at, utc_moment)}
        yield from _facts(
            facts | {"ended": f"{shown(run.ended_at, utc_moment)} ({run.state})", "Seatrial": self._release}
        )
        yield ""
        if not parts:
            yield "There is nothing to return: no finding accuses a part."
        else:
            yield f"{count(len(parts), 'part')}, the worst first. The manifest lists them all."
            yield "Each has the action that its evidence supports, and not every action is a replacement."
            if without := sum(not entry["folder"] for entry in self.entries):
                yield f"The last {without:,} have no folder, to keep this archive small."
        for part, entry in zip(parts[:_MOST_LISTED], self.entries, strict=False):
            yield ""
            yield "  ".join(
                filter(None, (part.subject, entry["model"], entry["serial"] and f"serial {entry['serial']}"))
            )
            for each in part.findings:
                yield f"  {each.state}: {each.reason}. Action: {each.action.replace('_', ' ')}."
            if entry["folder"]:
                yield f"  See {entry['folder']}/"
        if len(parts) > _MOST_LISTED:
            yield f"... and {len(parts) - _MOST_LISTED:,} more."
        if others:
            yield ""
            yield "Findings that accuse no part"
            yield from (
                f"  {each.subject} ({why_no_part(each)}): {each.reason}" for each in others[:_MOST_LISTED]
            )
        if len(others) > _MOST_LISTED:
            yield f"  ... and {len(others) - _MOST_LISTED:,} more, in manifest.json."

    def folder(self, part: Part, entry: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        yield "README.txt", self.text(self._about(part, entry))
        yield _PLAN, (f"# {SIMULATED}\n" if self._run.simulated else "") + part.plan_text
        if part.topology:
            yield _TOPOLOGY, self.text(topology_lines(part.topology), "# ")
        head = ("stage", "task", "purpose", "device")
        iterations = [
            (each.stage, each.task, each.purpose, each.subject, *row, each.unit)
            for each in part.trials
            for row in zip(each.indices, each.ended_at_s, each.values, strict=True)
        ]
        yield "iterations.csv", self.table((*head, "iteration", "monotonic_s", "value", "unit"), iterations)
        headers = (*head, "monotonic_s", *_READINGS, "clock_event_names", "poll_error")
        yield "telemetry.csv", self.table(headers, (row for each in part.trials for row in _readings(each)))
        yield "events.txt", self.text(_events(part))
        yield (
            "worker.log",
            self.text([line for each in part.trials for line in _log(each)] or ["No worker ran on it."]),
        )

    def _about(self, part: Part, entry: Mapping[str, Any]) -> Iterator[str]:
        yield f"{part.subject}, in run {self._run.id} of {shown(self._run.started_at, utc_moment)}"
        yield ""
        if entry["model"] or entry["uuid"] or (entry["pci"] and not part.adapters):
            names = ("node", "model", "serial", "UUID", "PCI", "VBIOS")
            yield from _facts({name: entry[name.lower()] for name in names})
        else:
            yield from _facts({"PCI": entry["pci"]} if entry["pci"] else {})
            yield from identity_lines(part)
        yield from _facts(part.versions)
        for finding in part.findings:
            yield ""
            yield f"{finding.state.upper()} ({finding.kind}): {finding.reason}"
            figures = {"measured": finding.measured, "expected": finding.expected}
            facts = {
                name: f"{figure(v)} {finding.unit or ''}".strip()
                for name, v in figures.items()
                if v is not None
            }
            more = {
                "part": finding.part,
                "stage": finding.stage,
                "cause": finding.cause,
                "action": finding.action,
            }
            yield from _facts(
                facts
                | {
                    name: each.replace("_", " ") if name in ("cause", "action") else each
                    for name, each in more.items()
                    if each
                }
            )
            yield from (f"  - {each}" for each in finding.evidence)
            if finding.action is Action.CHECK_COOLING:
                yield "  The heat may be the room's or the chassis's: rule that out before returning a part."
        yield from ("", "To reproduce it, from this folder:", f"  {entry['command']}")
        if part.subject.startswith(SWITCH):
            declare = ["seatrial", "cluster", "set", f"reproduce-run-{self._run.id}"]
            declare += ["--hosts", fold(part.nodes), "--topology", _TOPOLOGY]
            yield "These are its own nodes and its siblings'. If their switches are not declared yet, first:"
            yield f"  {shlex.join(declare)}"
        elif len(part.nodes) > 1:
            yield "The other nodes are its partners or peers. Any sound nodes of the same kind will do."
        elif not self._run.simulated:
            yield f"On the machine itself, with no collector: seatrial run --plan {_PLAN}"
        yield from ("", "Beside this file:")
        iterations = (
            sum(len(each.indices) for each in part.trials),
            sum(each.iterations for each in part.trials),
        )
        readings = sum(len(each.frames) for each in part.trials), sum(each.readings for each in part.trials)
        yield "  iterations.csv  {:,} of its {:,} iterations".format(*iterations)
        yield "  telemetry.csv   {:,} of its {:,} readings. An empty cell is unknown".format(*readings)
        yield "  events.txt      the kernel log's Xid records, and the findings of the health checks"
        yield "  worker.log      how each of its workers ended, and the end of its log"
        if part.topology:
            yield f"  {_TOPOLOGY}   the switches above those nodes"
        if iterations[0] < iterations[1] or readings[0] < readings[1]:
            yield "Where rows are left out, the rest are evenly spread, and the very last ones are all kept."


def _readings(trial: Trial) -> Iterator[Sequence[object]]:
    for frame in trial.frames:
        sample = frame.devices[0] if frame.devices else DeviceSample("")
        events = "; ".join(
            name for bit, name in CLOCK_EVENT_NAMES.items() if bit & (sample.clock_events or 0)
        )
        values = (getattr(sample, name) for name in _READINGS)
        yield (
            trial.stage,
            trial.task,
            trial.purpose,
            trial.subject,
            frame.monotonic_s,
            *values,
            events,
            frame.error,
        )


def _events(part: Part) -> Iterator[str]:
    sections = {
        "Kernel log": [f"{utc_moment(each.at)}  {each.text}" for each in part.log_events],
        "Health checks, during the run": [
            line
            for each in part.seen
            for line in (f"{each.subject} {each.state}: {each.reason}", *(f"  {e}" for e in each.evidence))
        ],
        "Findings of the health checks, the newest first": [
            f"{utc_moment(each.opened_at)} to {utc_moment(each.cleared_at) if each.cleared_at else 'now'}  "
            f"{each.finding.subject} {each.finding.state}: {each.finding.reason}"
            for each in part.alerts
        ],
    }
    for title, lines in sections.items():
        yield title
        yield from (f"  {line}" for line in lines or ["The collector holds none."])
        yield ""


def _log(trial: Trial) -> Iterator[str]:
    outcome = trial.outcome
    ending = outcome.ending if outcome else "no ending is known"
    yield f"--- {trial.subject}, task {trial.task} ({trial.stage}): {ending}"
    if outcome:
        yield from outcome.message.splitlines()
        yield from (f"{name} = {value}" for name, value in (outcome.details | outcome.figures).items())
        yield from visible(outcome.log.replace("\r\n", "\n")).splitlines()
