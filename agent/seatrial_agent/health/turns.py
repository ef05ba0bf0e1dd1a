"""Gives one probe its turns, so that neither its hang nor its error stops the others."""

import logging
import math
import queue
import threading
from dataclasses import asdict, replace
from typing import Any

from seatrial_agent.health.host_rules import unchecked
from seatrial_agent.health.probe import Look, Memory, Probe, Sight
from seatrial_analysis.findings import Action, Finding, Kind, State

# Looks come about a second apart, a little sooner or later.
_SLACK_S = 0.2

log = logging.getLogger(__name__)


class Turns:
    def __init__(self, probe: Probe, said: Memory) -> None:
        """`said` keeps its last findings, which stand after a restart until it has looked again."""
        self.probe, self._said = probe, said
        self._sight = self._told = Sight([_finding(each) for each in said.of_boot.get("findings", ())])
        self.has_looked = False
        self._error: str | None = None
        self._began_s = -math.inf
        self._looks: queue.SimpleQueue[Look | None] | None = None
        self._idle = threading.Event()
        self._idle.set()

    @property
    def busy(self) -> bool:
        return not self._idle.is_set()

    def offer(self, look: Look) -> None:
        if look.now_s - self._began_s < self.probe.period_s - _SLACK_S or self.busy:
            return
        self._began_s = look.now_s
        if not self.probe.blocks:
            self._look(look)
            return
        if self._looks is None:
            self._looks = queue.SimpleQueue()
            # A daemon: one that is stuck in the kernel must not keep the process from ending.
            threading.Thread(
                target=self._serve, args=[self._looks], name=self.probe.name, daemon=True
            ).start()
        self._idle.clear()
        self._looks.put(replace(look, log=()))

    def wait(self, timeout_s: float) -> None:
        self._idle.wait(timeout_s)

    def sight(self, now_s: float, patience_s: float) -> Sight:
        """The last one, whose events and traffic are told once. What cannot be seen to end goes on."""
        sight, trouble = self._sight, self._error
        if sight is self._told and (sight.events or sight.traffic):
            sight = Sight(sight.findings, sight.notes, sight.ports)
        else:
            self._told = sight
        if self.busy and now_s - self._began_s >= patience_s:
            trouble = f"it has not answered within {patience_s:g} s"
        if trouble is None:
            return sight
        reason = f"the {self.probe.name} check is not working: {trouble}"
        return replace(sight, findings=[*sight.findings, unchecked(self.probe.name, reason)])

    def note_findings(self) -> None:
        findings = self._sight.findings
        self._said.of_boot["findings"] = [
            asdict(each) for each in findings if each.kind is not Kind.UNCHECKED
        ]

    def close(self) -> None:
        if self._looks:
            self._looks.put(None)

    def _serve(self, looks: queue.SimpleQueue[Look | None]) -> None:
        while look := looks.get():
            self._look(look)
            self._idle.set()

    def _look(self, look: Look) -> None:
        try:
            sight = self.probe.look(look)
            self._sight, self._error = self._with_unseen(sight) if sight.findings else sight, None
            self.has_looked = True
        except Exception as error:
            if self._error is None:
                log.exception("the %s check failed", self.probe.name)
            self._error = f"it failed with {type(error).__name__}"

    def _with_unseen(self, sight: Sight) -> Sight:
        """What it can no longer read has not mended."""
        unread = {
            (each.subject, each.uuid)
            for each in sight.findings
            if each.kind is Kind.UNCHECKED and each.part == self.probe.name
        }
        if not unread:
            return sight
        seen = set(map(_identity, sight.findings))
        unseen = [
            each
            for each in self._sight.findings
            if (each.subject, each.uuid) in unread and _identity(each) not in seen
        ]
        return replace(sight, findings=[*sight.findings, *unseen])


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.subject, finding.uuid, finding.pci, finding.kind, finding.part


def _finding(fields: dict[str, Any]) -> Finding:
    readers: dict[str, Any] = {"state": State, "kind": Kind, "action": Action, "evidence": tuple}
    return Finding(**fields | {name: read(fields[name]) for name, read in readers.items()})
