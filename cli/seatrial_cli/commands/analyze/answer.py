"""How every `analyze` command ends."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

import typer

from seatrial_analysis.findings import Finding, Note, verdict_of
from seatrial_cli.output import EXIT_STATUS, print_json, print_remarks, print_verdict


def answer(
    summary: str,
    findings: Sequence[Finding],
    notes: Sequence[Note],
    figures: Mapping[str, object],
    *,
    json: bool,
) -> NoReturn:
    """Prints the verdict, and exits with its status. `figures` are the command's own fields of the JSON."""
    verdict = verdict_of(findings)
    if json:
        print_json({"verdict": verdict, "summary": summary, **figures, "findings": findings, "notes": notes})
    else:
        print_remarks(findings, notes)
        print_verdict(verdict, summary)
    raise typer.Exit(EXIT_STATUS[verdict])
