"""Judges the links inside nodes: which card, pair or collective is slow."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seatrial_analysis.cards.confirmation import not_confirmed
from seatrial_analysis.cards.examination import Examination
from seatrial_analysis.delivery import about
from seatrial_analysis.evidence import Unit, first_finished
from seatrial_analysis.findings import Action, Cause, Finding, Kind, Note, State
from seatrial_analysis.links.bus_bandwidth import COLLECTIVES
from seatrial_analysis.node_links.blame import Mask, blame_devices
from seatrial_analysis.node_links.fleet import judge_common_links
from seatrial_analysis.node_links.table import UNIT, RateTable
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.wording import count, figure, size_text

_MOST_LISTED = 4


def examine_node_links(examination: Examination) -> None:
    if not examination.measured:
        return
    table = RateTable(examination)
    by_speed = {finding.subject: finding for finding in examination.remarks.findings}
    doubtful = set(np.nonzero(table.slow | table.missing)[0].tolist())
    slow = np.zeros_like(table.slow)
    for index, (unit, _) in enumerate(examination.measured):
        if index in doubtful or unit.node in by_speed:
            slow[index] = _Node(examination, table, index).judge(by_speed.get(unit.node))
    common = judge_common_links(examination, table)
    examination.sweep += table.sweep()
    examination.facts += table.facts()
    examination.links += table.matrices(slow | common)


class _Node:
    def __init__(self, examination: Examination, table: RateTable, index: int) -> None:
        self._examination, self._table = examination, table
        self._unit: Unit = examination.measured[index][0]
        self._robust = examination.comparison.rule is Rule.ROBUST
        retest = first_finished(self._unit.retests) if self._robust else None
        self._attempt = retest or examination.measured[index][1]
        self._labels = table.labels(index)
        self._rates, self._expected = table.rates[index], table.normal.expected[index]
        self._again = table.read([retest])[0] if retest else None
        self._suspect, self._missing = table.slow[index], table.missing[index]
        self._slow: Mask = self._suspect
        if self._again is not None:
            # A figure that the retest lacks clears nothing.
            self._slow = self._suspect & ~(self._again >= table.normal.low[index])

    def judge(self, own: Finding | None) -> Mask:
        """Given what all-reduce alone showed. Revises the node's findings, and gives what stays slow."""
        remarks, node = self._examination.remarks, self._unit.node
        if own and own.state is State.UNTESTED:
            return self._slow  # another process used it
        if own and own.kind is Kind.FAST:
            own = None
        if self._missing.any():
            remarks.findings.append(self._untested())
        if self._suspect.any() and not self._slow.any():
            text = f"had slow links ({self._listed(self._suspect)}), but a retest was normal"
            remarks.notes.append(Note(node, text, self._examination.stage.name))

        explained = own is not None and own.cause not in (None, Cause.UNEXPLAINED)
        found = self._of_copies() or ([] if explained else self._of_collectives())
        if found and self._robust and self._again is None:
            self._examination.unconfirmed_nodes.add(node)
        if found and not explained and any(each.shared for _, each in self._attempt.conditions):
            reason = f"another process used it during the test, so this does not count: {found[0].reason}"
            found = [self._finding(Kind.BUSY, State.UNTESTED, reason, Action.RETEST)]
        if own and found:
            found = [_with_all_reduce(finding, own) for finding in found]
        elif own and own.kind is Kind.SLOW and not explained:
            reason = f"no single link stands out, but all-reduce is {own.reason}"
            found = [replace(own, kind=Kind.LINK, reason=reason, action=Action.CHECK_NODE, cause=None)]
        if own and found:
            remarks.findings.remove(own)
        remarks.findings += found
        return self._slow

    def _of_copies(self) -> list[Finding]:
        devices, labels, node = self._table.devices, self._labels, self._unit.node
        rest = self._slow.copy()
        rest[self._table.copies :] = False
        square = rest[: self._table.copies].reshape(devices, devices)  # a view
        findings, culprits = [], blame_devices(square)
        sources, targets = np.divmod(np.arange(len(rest)), devices)
        touched = [rest & ((sources == each) | (targets == each)) for each in culprits]
        for culprit, its in zip(culprits, touched, strict=True):
            what = f"{its.sum()} of the {2 * (devices - 1)} copies to and from it are"
            finding = replace(
                self._slow_finding(its, what, Action.RESEAT), subject=f"{node}/{labels[culprit]}"
            )
            card = next((each for each in self._table.cards(node) if each.label == labels[culprit]), None)
            findings.append(about(finding, card))
            rest &= ~its
        ends = [labels[each] for each in np.flatnonzero((square | square.T).any(axis=1))]
        if len(ends) == 2:
            finding = self._slow_finding(rest, f"copies between {' and '.join(ends)} are", Action.RESEAT)
            findings.append(replace(finding, part="-".join(ends)))
        elif ends:
            what = f"no one device stands out, but {rest.sum():,} of {devices * (devices - 1):,} copies are"
            findings.append(self._slow_finding(rest, what, Action.CHECK_NODE))
        return findings

    def _of_collectives(self) -> list[Finding]:
        names = [
            name for name, slow in zip(COLLECTIVES, self._slow[self._table.copies :], strict=True) if slow
        ]
        if not names:
            return []
        part = ", ".join(names)
        what = f"no copy is slow, but at the largest size {part} {'is' if len(names) == 1 else 'are'}"
        return [replace(self._slow_finding(self._slow, what, Action.CHECK_NODE), part=part)]

    def _slow_finding(self, which: Mask, what: str, action: Action) -> Finding:
        rates, expected = self._rates[which], self._expected[which]
        middle = np.argsort(rates / expected)[len(rates) // 2]
        measured, normal = float(rates[middle]), float(expected[middle])
        peers = f"the same on {count(len(self._table.rates) - 1, 'peer')}"
        against = "the node's other pairs" if self._table.by_own_pairs else peers
        evidence = [self._listed(which)]
        if self._again is not None and (again := self._again[which][middle]) > 0:
            evidence.append(f"confirmed by a retest: {figure(float(again))} {UNIT}")
        elif self._robust:
            evidence.append(not_confirmed(self._unit))
        reason = f"{what} {1 - measured / normal:.1%} below {against}"
        finding = self._finding(Kind.LINK, State.WARNING, reason, action)
        return replace(finding, measured=measured, expected=normal, unit=UNIT, evidence=tuple(evidence))

    def _untested(self) -> Finding:
        places = np.flatnonzero(self._missing).tolist()
        names = [self._name(each) for each in places[:_MOST_LISTED]]
        reason = f"it reported no usable figure for {_some(names, len(places))}"
        return self._finding(Kind.NO_DATA, State.UNTESTED, reason, Action.RETEST)

    def _finding(self, kind: Kind, state: State, reason: str, action: Action) -> Finding:
        return Finding(self._unit.node, state, kind, reason, action, self._examination.stage.name)

    def _listed(self, which: Mask) -> str:
        """The slowest first."""
        places = np.flatnonzero(which)
        worst = places[np.argsort(self._rates[places] / self._expected[places])[:_MOST_LISTED]].tolist()
        texts = [
            f"{self._name(each)}: {figure(self._rates[each])} {UNIT} against {figure(self._expected[each])}"
            for each in worst
        ]
        return _some(texts, len(places))

    def _name(self, place: int) -> str:
        if place < self._table.copies:
            return " to ".join(self._labels[each] for each in divmod(place, self._table.devices))
        name = COLLECTIVES[place - self._table.copies]
        return f"{name} of {size_text(size)}" if (size := self._table.largest[name]) else name


def _with_all_reduce(finding: Finding, all_reduce: Finding) -> Finding:
    """Where telemetry blames the same card, it knows best what to do."""
    reason = all_reduce.reason.partition(f": {Cause.UNEXPLAINED}")[0]  # the link explains it
    finding = replace(finding, evidence=(*finding.evidence, f"the node's all-reduce is {reason}"))
    if finding.subject != f"{all_reduce.subject}/{all_reduce.part}" or all_reduce.cause is Cause.UNEXPLAINED:
        return finding
    return replace(finding, cause=all_reduce.cause, action=all_reduce.action)


def _some(texts: Sequence[str], total: int) -> str:
    return "; ".join(texts) + (f"; and {total - len(texts):,} more" if total > len(texts) else "")
