"""`seatrial baseline` and `seatrial compare`."""

import gzip
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from seatrial_analysis.errors import InputError
from seatrial_cli.connecting import CollectorOption, RunArgument, connect
from seatrial_cli.output import EXIT_STATUS, JsonOption, print_json, tell
from seatrial_proto.versions import RELEASE

_STANDARD_STREAM = "-"
_DEFAULT_NAME = "seatrial-baseline-{}.json"


def baseline(
    run: RunArgument = "last",
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="- is standard output, and .gz is gzipped. [default: seatrial-baseline-N.json]",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is already there.")] = False,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Save a run as a file, to compare with later.

    `seatrial compare` reads it anywhere, with no collector.

    \b
    Example:
      seatrial baseline last --output accepted.json
    """
    from seatrial_formats.baselines import render_baseline
    from seatrial_formats.saving import check_writable, save

    if output != _STANDARD_STREAM:
        check_writable(_DEFAULT_NAME.format("N") if output is None else output)
    with connect(collector) as client:
        record = client.run_record(run)
    text = render_baseline(record, RELEASE)
    if output == _STANDARD_STREAM:
        sys.stdout.write(text)
        return
    path = output or _DEFAULT_NAME.format(record.run.id)
    if not force and Path(path).is_file() and Path(path).stat().st_size:
        raise InputError(
            f"{path} is already there: name another file, or give --force to replace it "
            f"with run {record.run.id}, which is {record.judgement.verdict}"
        )
    save(path, gzip.compress(text.encode(), mtime=0) if path.lower().endswith(".gz") else text)
    simulated = " and simulated" if record.run.simulated else ""
    tell(f"Wrote {path}. Run {record.run.id} is {record.judgement.verdict}{simulated}.")
    if json:
        print_json({"output": path, "run": record.run})


def compare(
    before: Annotated[str, typer.Argument(metavar="A", help="The earlier: a run, a baseline or a profile.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The later, which is judged.")] = "last",
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """Compare two runs, baselines or profiles.

    It shows what got slower or faster from A to B, what is newly found, and what was changed.
    Exit status: 0 pass, 1 a regression or a new fault, 2 wrong usage or input, 3 not all could be compared.

    \b
    Example:
      seatrial compare accepted.json last
      seatrial compare profile-may.json profile-june.json
    """
    from seatrial_analysis.comparison.judge import compare_runs
    from seatrial_analysis.profile.comparison import compare_profiles
    from seatrial_analysis.profile.report import Profile
    from seatrial_cli.comparison_view import conclude_comparison
    from seatrial_cli.profile_view import print_profile_comparison
    from seatrial_formats.baselines import read_baseline

    names = dict.fromkeys((before, after))
    if before == after == _STANDARD_STREAM:
        raise InputError("standard input can hold only one of the two")
    saved = {name: read_baseline(name) for name in names if not _is_run(name)}
    if profiles := [each for name in (before, after) if isinstance(each := saved.get(name), Profile)]:
        if len(profiles) == 1:
            raise InputError("a profile is compared with another profile, not with a run: name two")
        comparison = compare_profiles(*profiles)
        if json:
            print_json(asdict(comparison) | {"simulated": any(each.simulated for each in profiles)})
        else:
            print_profile_comparison(comparison, profiles)
        raise typer.Exit(EXIT_STATUS[comparison.verdict])
    records = {name: each for name, each in saved.items() if not isinstance(each, Profile)}
    if runs := [name for name in names if name not in records]:
        with connect(collector) as client:
            records |= {name: client.run_record(name) for name in runs}
    old, new = records[before], records[after]
    files = [None if name in runs else Path(name).name for name in (before, after)]
    conclude_comparison(compare_runs(old, new), (old.run, new.run), files, json=json)


def _is_run(name: str) -> bool:
    """A file of such a name is given as ./NAME."""
    return name.strip().lower() == "last" or name.strip().isdigit()
