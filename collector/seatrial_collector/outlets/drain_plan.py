"""Which nodes to drain and to resume: a pure step from the findings, Slurm's nodes and our own records."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import State
from seatrial_analysis.health.records import Alert

REASON_PREFIX = "seatrial"
# A mended fault's finding takes a while to clear, and whoever resumed the node should not be fought.
GRACE_S = 600.0
_MAX_REASON_CHARACTERS = 200
_OUT_OF_SERVICE = frozenset({"DRAIN", "DOWN", "FAIL", "FUTURE"})
_IN_OTHER_HANDS = frozenset({"DOWN", "FAIL", "FUTURE", "INVALID_REG", "REBOOT_REQUESTED", "REBOOT_ISSUED"})


@dataclass(frozen=True, slots=True)
class DrainLimit:
    amount: Fraction
    percent: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,3}(?:\.[0-9]{1,6})?) ?%", text.strip())
        if match is None or Fraction(match[2] or 0) > 100:
            raise InputError(
                f"--slurm-drain-limit takes a number of nodes or a share up to 100%, not {text[:40]!r}"
            )
        return cls(Fraction(match[1] or match[2]), percent=match[1] is None)

    def of(self, nodes: int) -> int:
        """A share is rounded down, but a small fleet may still lose one node."""
        if self.percent and self.amount:
            return max(1, math.floor(nodes * self.amount / 100))
        return int(self.amount)


@dataclass(frozen=True, slots=True)
class SlurmNode:
    name: str
    host: str
    states: frozenset[str]
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Drain:
    """Our record of one. It is written before Slurm is asked."""

    reason: str
    at: float
    nodes: list[str]  # as the collector knows them; a machine may have several agents
    alerts: list[int]
    confirmed: bool = False
    overruled_at: float | None = None  # when someone else was seen to have resumed the node


@dataclass(frozen=True, slots=True)
class Situation:
    alerts: Sequence[Alert]
    nodes: Collection[str]  # all that are not simulated
    online: Collection[str]
    maintenance: Collection[str]
    now: float


@dataclass(slots=True)
class DrainPlan:
    """Nodes have Slurm's names, but for those in `unmatched`."""

    limit: int
    drained: int = 0  # by Seatrial, before this plan is carried out
    records: dict[str, Drain] = field(default_factory=dict)  # those to keep
    drain: dict[str, Drain] = field(default_factory=dict)
    resume: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)


def is_fault(alert: Alert) -> bool:
    return alert.finding.state is State.FAULTY and not alert.simulated


def plan_drains(
    situation: Situation, slurm: Mapping[str, SlurmNode], records: Mapping[str, Drain], limit: DrainLimit
) -> DrainPlan:
    names = slurm_names(situation.nodes, slurm.values())
    plan = DrainPlan(limit.of(len(set(names.values()))))
    plan.drained = sum("DRAIN" in n.states and n.reason.startswith(REASON_PREFIX) for n in slurm.values())
    alerts: dict[str, list[Alert]] = defaultdict(list)
    for alert in sorted(situation.alerts, key=lambda alert: (alert.opened_at, alert.id)):
        if alert.node in names:
            alerts[names[alert.node]].append(alert)
    faulty = {each.node for each in situation.alerts if is_fault(each) and each.node in situation.nodes}
    plan.unmatched = sorted(faulty - {*names, *situation.maintenance})
    in_maintenance = {names[node] for node in situation.maintenance if node in names}

    for name, record in records.items():
        if name in slurm:
            _review(plan, situation, slurm[name], record, alerts.get(name, ()), name in in_maintenance)
    faults = {name: found for name, own in alerts.items() if (found := list(filter(is_fault, own)))}
    for name, found in sorted(faults.items(), key=lambda item: item[1][0].opened_at):
        if name in plan.records or name in in_maintenance or slurm[name].states & _OUT_OF_SERVICE:
            continue
        if plan.drained - len(plan.resume) + len(plan.drain) >= plan.limit:
            plan.held_back.append(name)
        else:
            nodes = sorted({alert.node for alert in found})
            plan.drain[name] = Drain(_reason(found), situation.now, nodes, [alert.id for alert in found])
    return plan


def slurm_names(nodes: Iterable[str], slurm: Iterable[SlurmNode]) -> dict[str, str]:
    """Each node's NodeName. One that could be either of two has none."""
    whole: dict[str, set[str]] = defaultdict(set)
    shortened: dict[str, set[str]] = defaultdict(set)
    for each in slurm:
        for name in (each.name.lower(), each.host.lower()):
            whole[name].add(each.name)
            shortened[name.partition(".")[0]].add(each.name)
    names = {}
    for node in nodes:
        name = node.lower()
        # Two full names that differ in their domains are two machines.
        found = whole.get(name) or shortened.get(name) or whole.get(name.partition(".")[0])
        if found and len(found) == 1:
            (names[node],) = found
    return names


def _review(
    plan: DrainPlan,
    situation: Situation,
    node: SlurmNode,
    record: Drain,
    alerts: Sequence[Alert],
    in_maintenance: bool,
) -> None:
    faults = [alert.id for alert in alerts if is_fault(alert)]
    if "DRAIN" in node.states and node.reason == record.reason and record.overruled_at is None:
        known = sorted({*record.nodes, *(alert.node for alert in alerts if is_fault(alert))})
        plan.records[node.name] = replace(record, confirmed=True, nodes=known, alerts=faults)
        if faults or in_maintenance:
            return
        if doubt := _doubt(situation, node, record, alerts):
            plan.remarks[node.name] = f"stays drained with no fault open: {doubt}"
        else:
            plan.resume.append(node.name)
    elif not record.confirmed:
        return  # Slurm never took it
    elif node.states & _OUT_OF_SERVICE:
        plan.remarks[node.name] = "has been given another reason or state, so it will not be resumed"
    elif faults and set(faults) <= set(record.alerts):
        since = situation.now if record.overruled_at is None else record.overruled_at
        if situation.now - since < GRACE_S:
            plan.records[node.name] = replace(record, overruled_at=since)
            plan.remarks[node.name] = (
                f"was resumed by someone else: it is drained again if its fault lasts {GRACE_S / 60:.0f} min"
            )


def _doubt(situation: Situation, node: SlurmNode, record: Drain, alerts: Sequence[Alert]) -> str | None:
    """A fault that can no longer be seen has not been mended."""
    if states := node.states & _IN_OTHER_HANDS:
        return f"it is {'+'.join(sorted(states))}"
    if not all(name in situation.online for name in record.nodes):
        return "its agent is offline"
    for alert in alerts:
        # Those that opened with the fault were already there when it was found.
        if alert.finding.state is State.UNTESTED and alert.opened_at > record.at:
            return f"a check no longer works (finding {alert.id})"
    return None


def _reason(faults: Sequence[Alert]) -> str:
    """Plain ASCII on one line, so that scontrol gives back just what it was given."""
    first = faults[0]
    more = f" and {len(faults) - 1} more" if len(faults) > 1 else ""
    subject = first.finding.subject.removeprefix(first.node).lstrip("/")
    words = f"{subject} {first.finding.kind}: {first.finding.reason}"
    plain = " ".join(re.sub(r'[^ -~]|["|\\]', " ", words).split())[:_MAX_REASON_CHARACTERS]
    return f"{REASON_PREFIX}: {plain} (finding {first.id}{more})"
