"""Short tests of idle cards, one at a time, as the collector orders them. Any other work comes first."""

import asyncio
import json
import logging
import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from seatrial_agent.execution import Execution, Node
from seatrial_agent.supervisor import KILLED_BY, SHUTDOWN_SIGNALS
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending
from seatrial_analysis.telemetry import Frame
from seatrial_proto import iterations
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import Assignment, IdleChecks, IdleOrder, IdleResult, Report, Worker

_GUARD_INTERVAL_S = 0.25
# With a slow driver, nobody knows whether a job has come.
_GUARD_PATIENCE_S = 1.0
_HANG_TIMEOUT_S = 60.0
_REMEMBERED_ORDERS = 1024
# As by a scheduler's epilog, which clears a node of strangers.
_KILLED_FROM_OUTSIDE = tuple(f"{KILLED_BY} {number:d} " for number in SHUTDOWN_SIGNALS)
_CONCLUSIVE = {Ending.FINISHED, Ending.SETUP, *HARDWARE_ENDINGS}

log = logging.getLogger(__name__)


class IdleChecker:
    def __init__(self, node: Node, agent_is_busy: Callable[[], bool]) -> None:
        self.task: asyncio.Task[None] | None = None
        self._node, self._agent_is_busy = node, agent_is_busy
        self._checks = IdleChecks()
        self._idle_since_s: dict[str, float] = {}
        self._done: deque[int] = deque(maxlen=_REMEMBERED_ORDERS)
        self._trial: _Trial | None = None

    def order(self, checks: IdleChecks) -> None:
        self._checks = checks
        if self._trial and self._trial.order not in checks.orders:
            self.give_way("the collector withdrew it")

    def give_way(self, why: str) -> None:
        if self._trial:
            self._trial.give_way(why)

    def extend(self, until_s: float) -> None:
        if self._trial:
            self._trial.execution.extend(until_s)

    def on_frame(self, frame: Frame) -> None:
        if not self._checks.orders or self._agent_is_busy():
            self._idle_since_s = {}
            return
        now_s = time.monotonic()
        self._idle_since_s = {
            sample.uuid: self._idle_since_s.get(sample.uuid, now_s)
            for sample in frame.devices
            if sample.process_count == 0 and not sample.utilization_percent and not sample.error
        }
        if self.task or now_s > self._node.lease.until_s:
            return
        for order in self._checks.orders:
            idle_s = now_s - self._idle_since_s.get(order.device_uuid, now_s)
            if idle_s > self._checks.idle_s and order.id not in self._done:
                self._trial = _Trial(self._checks.workload, order, self._node)
                self.task = asyncio.create_task(self._run(self._trial))
                return

    async def _run(self, trial: "_Trial") -> None:
        try:
            if result := await trial.run():
                self._done.append(trial.order.id)
                self._node.report(Report(idle_results=[result]))
        finally:
            self._idle_since_s.pop(trial.order.device_uuid, None)
            self._trial = self.task = None


class _Trial:
    """An assignment of which this agent is the collector too."""

    def __init__(self, workload: str, order: IdleOrder, node: Node) -> None:
        self.order = order
        worker = Worker(device_uuid=order.device_uuid, settings_json=order.settings_json)
        assignment = Assignment(workload=workload, workers=[worker], hang_timeout_s=_HANG_TIMEOUT_S)
        self.execution = Execution(assignment, replace(node, report=self._on_report))
        self._hardware = node.hardware
        self._values: list[float] = []
        self._outcome = types_pb2.Outcome(ending=Ending.INTERRUPTED)
        self._gave_way = False

    async def run(self) -> IdleResult | None:
        guard = asyncio.create_task(self._guard())
        try:
            await self.execution.run(())
        finally:
            guard.cancel()
        # A job that has only just come may be why it failed.
        if self._outcome.ending != Ending.FINISHED and await self._processes():
            return None
        killed = any(words in self._outcome.message for words in _KILLED_FROM_OUTSIDE)
        if self._gave_way or killed or self._outcome.ending not in _CONCLUSIVE:
            return None
        return IdleResult(
            order=self.order.id,
            device_uuid=self.order.device_uuid,
            ending=self._outcome.ending,
            message=self._outcome.message,
            value=statistics.median(self._values) if self._values else None,
        )

    def give_way(self, why: str) -> None:
        if not self._gave_way:
            self._gave_way = True
            log.info("the idle check of %s gives way: %s", self.order.device_uuid, why)
            self.execution.interrupt(Ending.STOPPED, why)

    async def _guard(self) -> None:
        seen_itself = False
        own: set[int] = set()  # the driver lists a process for a moment after it has gone
        while not self._gave_way:
            await asyncio.sleep(_GUARD_INTERVAL_S)
            was_warm = self.execution.assignment.go
            listed, own = await self._processes(), own | set(self.execution.pids)
            if listed is None:
                self.give_way("the card's processes cannot be listed")
            elif others := [pid for pid in listed if pid not in own]:
                self.give_way(f"process {others[0]} is on the card")
            elif listed:
                seen_itself = True
            elif was_warm and not seen_itself:
                # Where even our own process does not show, a job's would not either.
                self.give_way("the driver does not show this agent the card's processes")

    async def _processes(self) -> list[int] | None:
        # Never cancelled: that would hide a hang from the poll's own deadline.
        asking = asyncio.ensure_future(self._hardware.processes())
        await asyncio.wait([asking], timeout=_GUARD_PATIENCE_S)
        return asking.result().get(self.order.device_uuid) if asking.done() else None

    def _on_report(self, report: Report) -> None:
        self._values += iterations.values(report.iterations)
        if report.outcomes:
            self._outcome = report.outcomes[0]
        if step_s := report.warm.step_seconds_by_rank.get(0):
            assignment = self.execution.assignment
            iteration_s = json.loads(self.order.settings_json)["iteration_seconds"]
            assignment.go, assignment.workers[0].steps_per_iteration = True, round(iteration_s / step_s)
