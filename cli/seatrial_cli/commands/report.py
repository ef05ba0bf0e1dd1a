"""`seatrial report`."""

import sys
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_analysis.wording import count
from seatrial_cli.choices import RuleOption
from seatrial_cli.connecting import CollectorOption, RunArgument, connect
from seatrial_cli.output import print_json, tell
from seatrial_proto.versions import RELEASE

_STDOUT = "-"
_DEFAULT_NAME = "seatrial-run-{}.html"
_DEFAULT_ARCHIVE = "seatrial-rma-{}.zip"


class Format(StrEnum):
    """Each has its module, `seatrial_formats.reports.NAME_report`."""

    HTML = "html"
    MARKDOWN = "markdown"
    CSV = "csv"
    JSON = "json"
    JUNIT = "junit"


_ENDINGS = {
    ".html": Format.HTML,
    ".htm": Format.HTML,
    ".md": Format.MARKDOWN,
    ".csv": Format.CSV,
    ".json": Format.JSON,
    ".xml": Format.JUNIT,
}


def report(
    run: RunArgument = "last",
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Its ending picks the format: .html, .md, .csv, .json or .xml (JUnit). "
            "- is standard output. [default: seatrial-run-N.html]",
        ),
    ] = None,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="|".join(Format),
            autocompletion=lambda: [each.value for each in Format],
            help="With no --output, print this format on standard output.",
        ),
    ] = None,
    rma: Annotated[
        bool,
        typer.Option(
            "--rma",
            help="Write an archive of the accused parts for their vendor: .zip or .tar.gz. "
            "[default: seatrial-rma-N.zip]",
        ),
    ] = False,
    rule: RuleOption = None,
    collector: CollectorOption = None,
    json: Annotated[
        bool, typer.Option("--json", help="The same as --format json. With --rma, print the manifest.")
    ] = False,
) -> None:
    """Write a run's report, to send to a vendor or a manager.

    The exit status is 0 when the report was written, whatever its verdict.

    \b
    Example:
      seatrial report last --output acceptance.html
      seatrial report last --rma
    """
    from seatrial_formats.saving import check_writable, save

    if rma:
        if format_name is not None:
            raise InputError("--rma writes an archive, whose ending picks its format: leave out --format")
        _write_rma(run, output, rule, collector, json)
        return
    asked = _asked_format(format_name, json)
    if asked and output is None:
        output = _STDOUT
    chosen = _format_for(output, asked)
    if output != _STDOUT:
        check_writable(_DEFAULT_NAME.format("N") if output is None else output)

    with connect(collector) as client:
        detail = client.run(run, rule=rule)
    text: str = import_module(f"seatrial_formats.reports.{chosen}_report").render(detail, RELEASE)
    if output == _STDOUT:
        # HTML and XML declare UTF-8, whatever the locale is.
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    path = output or _DEFAULT_NAME.format(detail.run.id)
    save(path, text)
    so_far = "" if detail.run.state.ended else " so far: it has not ended"
    tell(f"Wrote {path}. Run {detail.run.id} is {detail.judgement.verdict}{so_far}.")


def _write_rma(run: str, output: str | None, rule: str | None, collector: str | None, json: bool) -> None:
    from seatrial_formats.rma.archive import check_ending, save_archive
    from seatrial_formats.rma.pages import manifest, pages
    from seatrial_formats.saving import check_writable

    path = _DEFAULT_ARCHIVE.format("N") if output is None else output
    check_ending(path)
    check_writable(path)
    with connect(collector) as client:
        accused = client.parts(run, rule=rule)
    summary, path = accused.run, output or _DEFAULT_ARCHIVE.format(accused.run.id)
    save_archive(path, pages(accused, RELEASE), summary.ended_at or summary.created_at)
    parts = count(len(accused.parts), "part") if accused.parts else "no part, so there is nothing to return"
    others = f" It lists apart {count(len(accused.others), 'other finding')}." if accused.others else ""
    tell(f"Wrote {path}. Run {summary.id}{' (simulated)' * summary.simulated} accuses {parts}.{others}")
    if json:
        print_json({"output": path} | manifest(accused, RELEASE))


def _asked_format(name: str | None, json: bool) -> Format | None:
    if name is None:
        return Format.JSON if json else None
    asked = {each.value: each for each in Format}.get(name.lower()) or _ENDINGS.get(f".{name.lower()}")
    if asked is None:
        raise InputError(f"{name!r} is no report format: choose from {', '.join(Format)}")
    if json and asked is not Format.JSON:
        raise InputError(f"--json and --format {name} ask for different formats: give one")
    return asked


def _format_for(output: str | None, asked: Format | None) -> Format:
    if output is None:
        return Format.HTML
    if output == _STDOUT:
        return asked or Format.MARKDOWN  # the one that reads well on a terminal
    by_ending = _ENDINGS.get(Path(output).suffix.lower())
    if asked and by_ending and asked is not by_ending:
        raise InputError(f"the ending of {output} means {by_ending}, not {asked}: change one of the two")
    if chosen := asked or by_ending:
        return chosen
    if output.lower().endswith((".zip", ".tar.gz", ".tgz")):
        raise InputError(f"the ending of {output!r} names an archive: add --rma, for the vendor's")
    raise InputError(f"the ending of {output!r} names no format: use {', '.join(_ENDINGS)}, or give --format")
