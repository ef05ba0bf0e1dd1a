"""Drains faulty nodes in Slurm, and resumes those that it drained once they are well."""

import asyncio
import json
import logging
import math
import time
from dataclasses import asdict, dataclass, replace

from seatrial_analysis.findings import State
from seatrial_analysis.wording import count
from seatrial_collector.fleet import Fleet
from seatrial_collector.outlets.drain_plan import (
    Drain,
    DrainLimit,
    DrainPlan,
    Situation,
    SlurmNode,
    is_fault,
    plan_drains,
)
from seatrial_collector.outlets.outlet import Figure, Findings, Notebook
from seatrial_collector.outlets.scontrol import Scontrol, SlurmError
from seatrial_collector.wording import brief

_MAX_NAMED = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Pace:
    """slurmctld is a busy daemon, so it is asked seldom unless a finding has changed."""

    look_s: float = 1.0
    retry_s: float = 10.0
    busy_s: float = 30.0  # while a node is faulty or drained
    idle_s: float = 300.0


class Drainer:
    def __init__(
        self,
        scontrol: Scontrol,
        limit: DrainLimit,
        findings: Findings,
        notebook: Notebook,
        fleet: Fleet,
        pace: Pace | None = None,
    ) -> None:
        self._scontrol, self._limit, self._findings = scontrol, limit, findings
        self._notebook, self._fleet, self._pace = notebook, fleet, pace or Pace()
        self._records = {name: Drain(**json.loads(text)) for name, text in notebook.entries.items()}
        self._plan: DrainPlan | None = None
        self._errors: list[str] | None = None
        self._warned: set[str] = set()

    async def run(self) -> None:
        pace, due_s, seen = self._pace, -math.inf, None
        while True:
            if (basis := self._basis()) != seen or time.monotonic() >= due_s:
                seen = basis
                await self.reconcile()
                at_stake = self._records or any(map(is_fault, self._findings.open_alerts()))
                due_s = time.monotonic() + (pace.busy_s if at_stake else pace.idle_s)
                if self._errors:
                    seen = None
                    await asyncio.sleep(pace.retry_s)
            await asyncio.sleep(pace.look_s)

    async def reconcile(self) -> None:
        errors: list[str] = []
        try:
            slurm = await self._scontrol.nodes()
            plan = await asyncio.to_thread(
                plan_drains, self._situation(), slurm, dict(self._records), self._limit
            )
            for name in {*self._records, *plan.records}:
                self._record(name, plan.records.get(name))
            for name in plan.resume:
                plan.drained -= await self._resume(slurm[name], errors)
            for name, drain in plan.drain.items():
                if plan.drained < plan.limit:
                    plan.drained += await self._drain(slurm[name], drain, errors)
                else:  # a resume that was to make room did not happen
                    plan.held_back.append(name)
            self._plan = plan
        except SlurmError as error:
            errors.append(f"cannot ask Slurm, and will try again: {error}")
        if self._errors and not errors:
            log.info("Slurm answers again")
        self._errors = errors
        self._warn([*errors, *_warnings(self._plan)])

    def figures(self) -> list[Figure]:
        if self._errors is None:
            return []
        rows: list[tuple[str, str, int]] = [
            ("up", "Whether Slurm answered, and did as asked, the last time.", not self._errors)
        ]
        if plan := self._plan:
            rows += [
                ("drained_nodes", "Nodes that Seatrial drained.", plan.drained),
                ("drain_limit_nodes", "The most that it may drain.", plan.limit),
                ("held_back_nodes", "Faulty nodes that the limit leaves in service.", len(plan.held_back)),
                ("unmatched_nodes", "Faulty nodes that fit no one node of Slurm's.", len(plan.unmatched)),
            ]
        return [Figure(f"seatrial_slurm_{name}", words, value) for name, words, value in rows]

    def _basis(self) -> object:
        """What calls for a look at Slurm when it changes."""
        ours = {node for record in self._records.values() for node in record.nodes}
        alerts = {
            alert.id: alert.finding.state
            for alert in self._findings.open_alerts()
            if is_fault(alert) or (alert.node in ours and alert.finding.state is State.UNTESTED)
        }
        return alerts, set(self._findings.maintenance), {n for n in ours if not self._fleet.is_watched(n)}

    def _situation(self) -> Situation:
        fleet, findings = self._fleet, self._findings
        nodes = {name for name, node in fleet.nodes.items() if not node.inventory.simulated}
        online = set(filter(fleet.is_watched, nodes))
        return Situation(tuple(findings.open_alerts()), nodes, online, set(findings.maintenance), time.time())

    async def _drain(self, node: SlurmNode, drain: Drain, errors: list[str]) -> bool:
        self._record(node.name, drain)
        # With a store that cannot be written it still drains: at worst, a restart leaves the node drained.
        await self._notebook.settle()
        if not await self._is_unchanged(node, errors) or self._findings.maintenance.keys() & drain.nodes:
            return False
        try:
            await self._scontrol.drain(node.name, drain.reason)
        except SlurmError as error:
            errors.append(f"cannot drain {node.name}, and will try again: {error}")
            return False
        log.warning("drained %s in Slurm: %s", node.name, drain.reason)
        self._record(node.name, replace(drain, confirmed=True))
        return True

    async def _resume(self, node: SlurmNode, errors: list[str]) -> bool:
        if not await self._is_unchanged(node, errors):
            return False
        ours, findings = self._records[node.name].nodes, self._findings
        faulty = {alert.node for alert in findings.open_alerts() if is_fault(alert)}
        if not faulty.isdisjoint(ours) or findings.maintenance.keys() & ours:
            return False
        try:
            await self._scontrol.undrain(node.name)
        except SlurmError as error:
            errors.append(f"cannot resume {node.name}, and will try again: {error}")
            return False
        log.info("resumed %s in Slurm: its faults have cleared", node.name)
        self._record(node.name, None)
        return True

    async def _is_unchanged(self, node: SlurmNode, errors: list[str]) -> bool:
        """Slurm has no conditional update, so the look comes as late as it can."""
        now = await self._scontrol.node(node.name)
        if now and now.reason == node.reason and ("DOWN" in now.states) == ("DOWN" in node.states):
            return True
        errors.append(f"{node.name} has just changed in Slurm, and will be looked at again")
        return False

    def _record(self, name: str, record: Drain | None) -> None:
        if record is None:
            del self._records[name]
            self._notebook.delete(name)
        elif record != self._records.get(name):
            self._records[name] = record
            self._notebook.put(name, json.dumps(asdict(record)))

    def _warn(self, warnings: list[str]) -> None:
        """Each once, for as long as it holds."""
        for warning in warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = set(warnings)


def _warnings(plan: DrainPlan | None) -> list[str]:
    if plan is None:
        return []
    warnings = [f"in Slurm, {name} {remark}" for name, remark in plan.remarks.items()]
    if held := sorted(plan.held_back):
        names = ", ".join(held[:_MAX_NAMED]) + (", ..." if len(held) > _MAX_NAMED else "")
        warnings.append(
            f"--slurm-drain-limit of {count(plan.limit, 'node')} is reached, "
            f"which leaves {count(len(held), 'faulty node')} in service: {names}"
        )
    if plan.unmatched:
        warnings.append(
            f"cannot drain {brief(plan.unmatched)}: no one NodeName or NodeHostName in Slurm fits; "
            "give the agent its NodeName as --name"
        )
    return warnings
