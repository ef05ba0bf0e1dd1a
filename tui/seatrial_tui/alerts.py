"""How a finding of the health checks is shown: with its age, its past, and who has it in hand."""

from collections.abc import Iterator

from rich.text import Text

from seatrial_analysis.findings import Finding, node_of
from seatrial_analysis.health.records import Alert
from seatrial_analysis.wording import count, duration
from seatrial_tui.feed import Picture
from seatrial_tui.look import cell, clock, finding_details, finding_line, identity_line, line, plain


def open_line(finding: Finding, picture: Picture) -> Text:
    alert = picture.alerts.get(finding)
    tags = _tags(alert) if alert else []
    if node_of(finding.subject) in picture.maintenance:
        tags.append("maintenance")
    return finding_line(finding, tags)


def open_details(finding: Finding, picture: Picture) -> list[Text]:
    alert = picture.alerts.get(finding)
    return [finding_line(finding), *finding_details(finding), *(_story(alert) if alert else ())]


def past_line(alert: Alert) -> Text:
    lasted = cell(plain(_lasted(alert), "bold" if alert.cleared_at is None else "dim"), 11)
    return line(clock(alert.opened_at), lasted, finding_line(alert.finding, _tags(alert)), gap=" ")


def past_details(alert: Alert) -> list[Text]:
    finding = alert.finding
    identity = identity_line(finding)
    return [finding_line(finding), *finding_details(finding), *filter(None, [identity]), *_story(alert)]


def _lasted(alert: Alert) -> str:
    return "open" if alert.cleared_at is None else duration(max(0, alert.cleared_at - alert.opened_at))


def _tags(alert: Alert) -> list[str]:
    return [*["acked"] * bool(alert.acknowledged_at), *[f"x{alert.earlier + 1}"] * bool(alert.earlier)]


def _story(alert: Alert) -> Iterator[Text]:
    cleared = "" if alert.cleared_at is None else f", cleared after {_lasted(alert)}"
    before = f"; {count(alert.earlier, 'time')} before" if alert.earlier else ""
    yield plain(f"Finding {alert.id}, opened {clock(alert.opened_at, seconds=True)}{cleared}{before}", "dim")
    if alert.acknowledged_at:
        comment = alert.comment and f": {alert.comment}"
        yield plain(
            f"Acknowledged by {alert.acknowledged_by}, {clock(alert.acknowledged_at)}{comment}", "dim"
        )
