"""`seatrial findings` and `seatrial ack`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from seatrial_analysis.findings import Verdict, tally, verdict_of
from seatrial_analysis.health.records import Alert, AlertList
from seatrial_analysis.wording import count, duration
from seatrial_cli.connecting import CollectorOption, connect
from seatrial_cli.output import (
    EXIT_STATUS,
    STATE_STYLES,
    JsonOption,
    moment,
    plain,
    print_finding,
    print_json,
    print_table,
    print_verdict,
    say,
)


def findings(
    history: Annotated[bool, typer.Option("--history", help="Cleared ones too, the newest first.")] = False,
    nodes: Annotated[str | None, typer.Option(metavar="LIST", help="Only of these nodes.")] = None,
    card: Annotated[
        str, typer.Option(metavar="SERIAL|UUID", help="Only of this card, in whichever node it was.")
    ] = "",
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="List at most this many.")
    ] = 1000,
    collector: CollectorOption = None,
    json: JsonOption = False,
) -> None:
    """List what the fleet's health checks have found. The exit status is the verdict's, but with --history.

    \b
    Example:
      seatrial findings --history --card 1650923058132
    """
    from seatrial_analysis.hostlists import expand

    with connect(collector) as client:
        names = () if nodes is None else expand(nodes)
        listed = client.alerts(history=history, nodes=names, card=card, limit=limit)
    document = {"findings": list(map(_entry, listed.alerts)), "more": listed.more}
    if history:
        print_json(document) if json else _print_history(listed)
        return
    found = [alert.finding for alert in listed.alerts]
    verdict = verdict_of(found)
    if verdict is Verdict.PASS and not 0 < listed.watched_nodes == listed.known_nodes:
        verdict = Verdict.INCOMPLETE
    summary = f"{tally(found)}: {listed.watched_nodes:,} of {count(listed.known_nodes, 'node')} watched."
    if not listed.watched_nodes:
        remedy = (
            "`seatrial collector` is not running here: start it, and" if client.info.automatic else "Start"
        )
        summary += f" {remedy} `seatrial agent` on each node, or look at this one with `seatrial check`."
    if json:
        print_json({"verdict": verdict, "summary": summary, **document, "maintenance": listed.maintenance})
    else:
        in_maintenance = {each.node for each in listed.maintenance}
        for alert in listed.alerts:
            print_finding(alert.finding, _standing(alert, alert.node in in_maintenance))
        _mention_more(listed)
        print_verdict(verdict, summary)
    raise typer.Exit(EXIT_STATUS[verdict])


def ack(
    numbers: Annotated[list[int], typer.Argument(metavar="FINDING", min=1, max=10**9, help="By number.")],
    comment: Annotated[str, typer.Option(metavar="TEXT", help="Such as a ticket.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take the acknowledgement back.")] = False,
    collector: CollectorOption = None,
) -> None:
    """Acknowledge findings: someone has them in hand. They stay open until the fault has gone.

    \b
    Example:
      seatrial ack 12 --comment 'RMA 4471'
    """
    with connect(collector) as client:
        client.acknowledge(numbers, comment, undo=undo)
    say(f"{count(len(set(numbers)), 'finding')} {'no longer ' * undo}acknowledged.")


def _entry(alert: Alert) -> dict[str, Any]:
    entry = asdict(alert)
    return {**entry.pop("finding"), **entry}


def _standing(alert: Alert, in_maintenance: bool) -> str:
    parts = [f"finding {alert.id}, open since {moment(alert.opened_at)}"]
    if alert.earlier:
        parts.append(f"{count(alert.earlier, 'time')} before")
    if alert.acknowledged_at:
        parts.append(f"acknowledged by {alert.acknowledged_by}{alert.comment and f': {alert.comment}'}")
    return "; ".join([*parts, *["in maintenance"] * in_maintenance, *["simulated"] * alert.simulated])


def _print_history(listed: AlertList) -> None:
    if not listed.alerts:
        say("There has been no such finding.")
        return
    rows = [
        (
            str(alert.id),
            moment(alert.opened_at),
            "open" if alert.cleared_at is None else duration(max(0, alert.cleared_at - alert.opened_at)),
            plain(alert.finding.state, STATE_STYLES[alert.finding.state]),
            alert.finding.subject + " (simulated)" * alert.simulated,
            alert.finding.serial or "",
            str(alert.earlier or ""),
            alert.finding.reason + (alert.comment and f" [{alert.comment}]"),
        )
        for alert in listed.alerts
    ]
    print_table(("finding", "opened", "lasted", "state", "subject", "serial", "before", "reason"), rows)
    _mention_more(listed)


def _mention_more(listed: AlertList) -> None:
    if listed.more:
        say("... and more: raise --limit, or narrow with --nodes")
