"""Keeps each card's baseline, and orders the idle checks that are due."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace

from seatrial_analysis.findings import Finding
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import Judgement
from seatrial_collector.connection import Connection
from seatrial_collector.health.baseline import Baseline
from seatrial_collector.state import Node, Run
from seatrial_collector.store.health import HealthJournal
from seatrial_proto.v1 import agent_pb2

_WORKLOAD = "matmul"
# The run's own shape and type, for a few seconds.
_LONGEST = {"iterations": 10, "iteration_seconds": 0.5, "warmup_seconds": 3.0}


class IdleChecks:
    def __init__(
        self, journal: HealthJournal, baselines: dict[str, Baseline], period_s: float | None, idle_s: float
    ) -> None:
        """With no `period_s` there are no checks. Baselines are kept all the same, for when there are."""
        self._journal, self._baselines = journal, baselines
        self.enabled = period_s is not None
        self._period_s, self._idle_s = period_s or 0.0, idle_s

    def learn(self, run: Run, judgement: Judgement) -> None:
        """From a run that has ended: the first MatMul of each card that it found nothing wrong with."""
        accused = {finding.uuid for finding in judgement.findings}
        learned: dict[str, Baseline] = {}
        for plan, stage, result in zip(run.plan.stages, run.stages, judgement.stages, strict=False):
            if plan.workload != _WORKLOAD:
                continue
            for group, measured in zip(stage.groups, result.groups, strict=True):
                settings = group.settings | {
                    name: min(group.settings[name], n) for name, n in _LONGEST.items()
                }
                for unit in measured.units:
                    if unit.uuid and unit.median and unit.state is None and unit.uuid not in accused:
                        baseline = Baseline(run.id, unit.median, result.unit, settings, time.time())
                        learned.setdefault(unit.uuid, baseline)
        self._baselines |= learned
        for uuid, baseline in learned.items():
            self._journal.save_baseline(uuid, baseline)

    def order(self, connection: Connection, *, wanted: bool) -> None:
        now_at = time.time()
        due = [
            (card.uuid, baseline)
            for card in (connection.node.inventory.devices if wanted else ())
            # A job that came during the test could not open a card in exclusive mode.
            if (baseline := self._baselines.get(card.uuid)) and not (card.problem or card.exclusive)
            if baseline.suspicion or abs(now_at - baseline.checked_at) >= self._period_s
        ]
        if (ids := [baseline.order for _, baseline in due]) != connection.idle_orders:
            orders = [
                agent_pb2.IdleOrder(id=each.order, device_uuid=uuid, settings_json=json.dumps(each.settings))
                for uuid, each in due
            ]
            connection.idle_orders = ids
            connection.idle_checks = agent_pb2.IdleChecks(
                workload=_WORKLOAD, idle_s=self._idle_s, orders=orders
            )
            connection.wake.set()

    def take(self, result: agent_pb2.IdleResult, ending: Ending) -> Baseline | None:
        """Only the node that was sent an order knows its number."""
        baseline = self._baselines.get(result.device_uuid)
        if baseline is None or baseline.order != result.order:
            return None
        baseline.take(ending, result.message[:300], result.value, time.time())
        self._journal.save_baseline(result.device_uuid, baseline)
        return baseline

    def findings(self, node: Node) -> Iterator[Finding]:
        for card in node.inventory.devices if self.enabled else ():
            if (baseline := self._baselines.get(card.uuid)) and baseline.finding:
                yield replace(baseline.finding, uuid=card.uuid)

    def forget(self, node: Node) -> None:
        """A real card's baseline is of use wherever it goes next."""
        for card in node.inventory.devices if node.inventory.simulated else ():
            if self._baselines.pop(card.uuid, None):
                self._journal.delete_baseline(card.uuid)
