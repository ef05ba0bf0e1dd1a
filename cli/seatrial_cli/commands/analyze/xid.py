"""`seatrial analyze xid`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from seatrial_analysis.findings import worst_first
from seatrial_analysis.wording import count
from seatrial_cli.commands.analyze.answer import answer
from seatrial_cli.commands.analyze.options import paths_argument, refuse_repeats
from seatrial_cli.output import (
    JsonOption,
    print_table,
    say,
)

if TYPE_CHECKING:
    from seatrial_analysis.xid.saved import SavedEvent

_SHOWN_ROWS = 50


def xid(
    paths: Annotated[list[str], paths_argument("Saved dmesg, journalctl or syslog text")],
    json: JsonOption = False,
) -> None:
    """Name the faulty GPUs and NVSwitches in a kernel log.

    An application's Xid is listed, and accuses nothing.
    Exit status: 0 pass, 1 abnormal, 2 wrong usage or input, 3 incomplete.

    \b
    Example:
      sudo dmesg | seatrial analyze xid -
    """
    from seatrial_analysis.xid.saved import judge_saved_logs
    from seatrial_formats.readers.kernel_log import read_kernel_logs

    refuse_repeats(paths)
    read = read_kernel_logs(paths)
    events, remarks = judge_saved_logs(read.logs)
    findings = worst_first(remarks.findings + read.remarks.findings)
    notes = remarks.notes + read.remarks.notes
    summary = (
        f"{count(len(events), 'Xid record')} in {count(read.lines, 'kernel line')} "
        f"of {count(len(read.logs), 'node')}."
    )
    if not json:
        _print_events(events)
    answer(summary, findings, notes, {"events": events}, json=json)


def _print_events(events: "list[SavedEvent]") -> None:
    if not events:
        return
    counts = Counter((e.host or "", e.pci, f"{e.kind} {e.code}", e.origin, e.meaning) for e in events)
    rows = [(*key[:3], f"{records:,}", *key[3:]) for key, records in counts.items()]
    first = 0 if any(row[0] for row in rows) else 1
    headers = ("host", "pci", "code", "records", "origin", "meaning")
    print_table(headers[first:], [row[first:] for row in rows[:_SHOWN_ROWS]])
    if len(rows) > _SHOWN_ROWS:
        say(f"... and {len(rows) - _SHOWN_ROWS:,} more rows: --json lists every record")
