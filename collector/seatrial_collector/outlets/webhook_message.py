"""One message for any number of changes: Slack's `text`, and fields for programs. Its size is bounded."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from seatrial_analysis.findings import State
from seatrial_analysis.health.records import Alert
from seatrial_analysis.hostlists import fold
from seatrial_analysis.wording import count, printable

MAX_TEXT_CHARACTERS = 3500  # Slack advises under 4,000
MAX_EVENTS = 50
MAX_GROUPS = 20
_MAX_LISTED_IN_GROUP = 3
_MAX_NAME_CHARACTERS = 200
_MAX_REASON_CHARACTERS = 300
_MAX_EVIDENCE = 3
_STATES = list(State)
# Where a chat would see a mention, an address or a Markdown link.
_LIVE_SPOTS = re.compile(r"(?<=@)|(?<=:)(?=/)|(?<=\w\.)(?=[^\W\d]{2})|(?<=\])(?=\()")
_ZERO_WIDTH_SPACE = "\u200b"

Fields = dict[str, Any]


class Event(StrEnum):
    OPENED = "opened"
    WORSENED = "worsened"
    CAME_AND_WENT = "opened_and_cleared"  # before the receiver could be told
    CLEARED = "cleared"


@dataclass(frozen=True, slots=True)
class Change:
    event: Event
    alert: Fields


def fields_of(alert: Alert) -> Fields:
    finding = alert.finding
    texts = ("subject", "state", "kind", "action", "part", "unit", "uuid", "serial", "pci")
    numbers = {"measured": finding.measured, "expected": finding.expected}
    return {
        "id": alert.id,
        "node": alert.node,
        **{
            name: (text := getattr(finding, name)) and _cut(str(text), _MAX_NAME_CHARACTERS) for name in texts
        },
        "reason": _cut(finding.reason, _MAX_REASON_CHARACTERS),
        # JSON has no NaN.
        **{name: n if n is not None and math.isfinite(n) else None for name, n in numbers.items()},
        "evidence": [_cut(line, _MAX_REASON_CHARACTERS) for line in finding.evidence[:_MAX_EVIDENCE]],
        "opened_at": alert.opened_at,
        "earlier": alert.earlier,
        "simulated": alert.simulated,
    }


def compose(changes: Sequence[Change]) -> Fields:
    ordered = sorted(changes, key=_urgency)
    grouped: dict[tuple[Event, str, str, bool], list[Change]] = defaultdict(list)
    for change in ordered:
        alert = change.alert
        grouped[change.event, alert["state"], alert["kind"], alert["simulated"]].append(change)
    groups, lines = [], []
    for (event, state, kind, simulated), members in list(grouped.items())[:MAX_GROUPS]:
        nodes = {member.alert["node"] for member in members}
        folded = _cut(fold(sorted(nodes)), _MAX_NAME_CHARACTERS)
        groups.append(
            {"event": event, "state": state, "kind": kind, "simulated": simulated}
            | {"findings": len(members), "nodes": folded}
        )
        if len(members) <= _MAX_LISTED_IN_GROUP:
            lines += [(1, f"{_tag(each)} {_describe(each)}") for each in members]
        else:
            many = f"{count(len(members), f'{kind} finding')} on {count(len(nodes), 'node')}, {folded}"
            lines.append((len(members), f"{_tag(members[0])} {many}. One of them: {_describe(members[0])}"))
    return {
        "text": _text(ordered, lines),
        "mrkdwn": False,
        "unfurl_links": False,
        "seatrial": {
            "counts": dict(Counter(change.event for change in ordered)),
            "groups": groups,
            "events": [{"event": change.event, **change.alert} for change in ordered[:MAX_EVENTS]],
            "omitted_events": max(0, len(ordered) - MAX_EVENTS),
        },
    }


def inert(text: str) -> str:
    """It reads the same in a chat, but pings nobody and links nowhere."""
    broken = _LIVE_SPOTS.sub(_ZERO_WIDTH_SPACE, printable(text))
    return broken.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _text(changes: Sequence[Change], lines: Sequence[tuple[int, str]]) -> str:
    """Each line comes with the number of changes that it stands for."""
    counts = Counter(change.event for change in changes)
    summary = ", ".join(f"{count(n, 'finding')} {event.replace('_', ' ')}" for event, n in counts.items())
    simulated = " (simulated)" if all(change.alert["simulated"] for change in changes) else ""
    text, left = f"Seatrial{simulated}: {summary}", len(changes)
    for covered, line in lines:
        # Cut before it is escaped, which can make it five times as long.
        line = inert(_cut(printable(line), MAX_TEXT_CHARACTERS // 6))
        if len(text) + len(line) > MAX_TEXT_CHARACTERS - 100:
            break
        text, left = f"{text}\n{line}", left - covered
    return f"{text}\n{left:,} more: see seatrial findings --history" if left else text


def _tag(change: Change) -> str:
    state = change.alert["state"]
    words = {
        Event.OPENED: state.upper(),
        Event.WORSENED: f"NOW {state.upper()}",
        Event.CAME_AND_WENT: f"BRIEFLY {state.upper()}",
        Event.CLEARED: "CLEARED",
    }[change.event]
    return f"[SIMULATED] {words}" if change.alert["simulated"] else words


def _describe(change: Change) -> str:
    alert = change.alert
    details = [f"finding {alert['id']}"]
    if alert["serial"]:
        details.append(f"serial {alert['serial']}")
    if change.event is not Event.CLEARED:
        if alert["earlier"]:
            details.append(f"seen {count(alert['earlier'], 'time')} before")
        details.append(f"action: {alert['action'].replace('_', ' ')}")
    return f"{alert['subject']} {alert['kind']}: {alert['reason']} ({'; '.join(details)})"


def _urgency(change: Change) -> tuple[bool, bool, int, int]:
    alert = change.alert
    return alert["simulated"], change.event is Event.CLEARED, _STATES.index(alert["state"]), alert["id"]


def _cut(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 3]}..."
