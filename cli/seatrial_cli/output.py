"""Printing, for people and for programs. Text from users and nodes always stays text."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seatrial_analysis.findings import Finding, Note, State, Verdict
from seatrial_analysis.wording import printable

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]

EXIT_USAGE = 2
EXIT_INCOMPLETE = 3
EXIT_STATUS = {Verdict.PASS: 0, Verdict.ABNORMAL: 1, Verdict.INCOMPLETE: EXIT_INCOMPLETE}
VERDICT_STYLES = {Verdict.PASS: "green", Verdict.ABNORMAL: "red", Verdict.INCOMPLETE: "yellow"}
STATE_STYLES = {State.FAULTY: "bold red", State.WARNING: "bold yellow", State.UNTESTED: "bold cyan"}
_SHOWN_REMARKS = 50


def _console(*, stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width, and wrapped lines defeat grep.
    width = None if stream.isatty() else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


stdout = _console(stderr=False)
stderr = _console(stderr=True)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def moment(unix_s: float | None) -> str:
    return "" if unix_s is None else f"{datetime.fromtimestamp(unix_s):%Y-%m-%d %H:%M:%S}"


def say(text: str, style: str = "") -> None:
    stdout.print(plain(text, style), soft_wrap=True)


def tell(text: str, style: str = "") -> None:
    """Progress and errors, on standard error."""
    stderr.print(plain(text, style), soft_wrap=True)


def print_json(document: Any) -> None:
    def fields(value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return asdict(value)
        raise TypeError(f"{type(value).__name__} has no JSON form")

    print(json.dumps(document, default=fields, indent=2, allow_nan=False))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], console: Console = stdout
) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    console.print(table)


def print_finding(finding: Finding, *more: str) -> None:
    state = plain(f"{finding.state.upper():<9}", STATE_STYLES[finding.state])
    heading = Text.assemble(state, plain(finding.subject, "bold"), plain(f"  {finding.reason}"))
    stdout.print(heading, soft_wrap=True)
    facts = {
        "action": finding.action.replace("_", " "),
        "stage": finding.stage,
        "serial": finding.serial,
        "PCI": finding.pci,
        "UUID": finding.uuid,
    }
    for line in (*finding.evidence, ", ".join(f"{k}: {v}" for k, v in facts.items() if v), *more):
        say(f"{'':<9}{line}", "dim")


def print_remarks(findings: Sequence[Finding], notes: Sequence[Note], *, limit: int = _SHOWN_REMARKS) -> None:
    for finding in findings[:limit]:
        print_finding(finding)
    for note in notes[:limit]:
        say(f"{'note':<9}{note.subject}  {note.text}")
    for name, count in (("findings", len(findings)), ("notes", len(notes))):
        if count > limit:
            say(f"... and {count - limit:,} more {name}: --json lists them all")


def print_verdict(verdict: Verdict, summary: str) -> None:
    word = plain(verdict.upper(), f"bold {VERDICT_STYLES[verdict]}")
    stdout.print(Text.assemble("Verdict: ", word, plain(f". {summary}")), soft_wrap=True)
