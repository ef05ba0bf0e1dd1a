"""The node daemon: it makes what runs match what the collector wants, and streams telemetry."""

import asyncio
import contextlib
import logging
import uuid
from collections import deque
from collections.abc import Callable, Coroutine

from seatrial_agent import reach
from seatrial_agent.clock import Clock, RealClock, ring
from seatrial_agent.execution import Execution, Node
from seatrial_agent.hardware import Hardware
from seatrial_agent.health.checkup import Checkup
from seatrial_agent.health.watch import Watch
from seatrial_agent.idle_checks import IdleChecker
from seatrial_agent.launcher import Launcher
from seatrial_agent.lease import Lease
from seatrial_agent.link import Link
from seatrial_agent.membership import Membership
from seatrial_agent.spool import Spool
from seatrial_agent.storage.cleanup import Cleanup
from seatrial_analysis.outcomes import Ending
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import (
    AgentMessage,
    Assignment,
    CollectorMessage,
    Hello,
    IdleChecks,
    Processes,
    ReachAnswer,
    ReachQuestion,
    Work,
)
from seatrial_proto.versions import MIN_PROTOCOL_VERSION, PROTOCOL_VERSION, RELEASE

_INVENTORY_INTERVAL_S = 30.0
_LEAST_INVENTORY_INTERVAL_S = 2.0
_GOODBYE_TIMEOUT_S = 3.0
_REMEMBERED_ASSIGNMENTS = 256

log = logging.getLogger(__name__)


class Agent:
    def __init__(
        self,
        name: str,
        membership: Membership,
        *,
        hardware: Hardware,
        launcher: Launcher,
        clock: Clock,
        spool: Spool,
        checkup: Checkup,
        cleanup: Cleanup | None = None,
        cluster: str | None = None,
        automatic: bool = False,
    ) -> None:
        self._hello = Hello(
            protocol_version=PROTOCOL_VERSION,
            min_protocol_version=MIN_PROTOCOL_VERSION,
            agent_version=RELEASE,
            node=name,
            session=uuid.uuid4().hex,
            spool=spool.id,
            cluster=cluster,
            automatic=automatic,
        )
        self.link = Link(membership, self._hello, spool, self._on_message)
        self._lease = Lease(self._on_lapse, self._on_renewal)
        self._node = Node(hardware, launcher, clock, self._lease, self.link.report)
        self._spool = spool
        self._cleanup = cleanup
        self._watch = Watch(checkup, hardware, self.link, cleanup.notes if cleanup else tuple)
        self._idle = IdleChecker(self._node, lambda: bool(self._running) or self._stopping.is_set())
        self._running: dict[int, tuple[Execution, asyncio.Task[None]]] = {}
        # The collector goes on asking for an assignment until it has committed its end.
        self._started: deque[int] = deque(maxlen=_REMEMBERED_ASSIGNMENTS)
        self._interval_s = 1.0
        self._stopping = asyncio.Event()
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._next_reading: asyncio.Future[None] | None = None

    def stop(self) -> None:
        if not self._stopping.is_set():
            self._stopping.set()
            self._interrupt_all("the agent was shut down")
            if self._cleanup:
                self._cleanup.hurry()

    async def run(self) -> None:
        """Until `stop`. Raises InputError when the collector refuses this agent."""
        tasks: list[asyncio.Task[object]] = []
        try:
            await self._refresh_inventory()
            jobs = (self.link.run(), self._stream_telemetry(), self._watch_inventory(), self._stopping.wait())
            tasks = [asyncio.create_task(job) for job in jobs]
            if self._cleanup:
                tasks.append(asyncio.create_task(self._cleanup.run()))
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            self.stop()
            if working := [*(task for _, task in self._running.values()), *filter(None, [self._idle.task])]:
                await asyncio.wait(working)
            self.link.leave()
            if self.link.connected.is_set():
                await asyncio.wait(tasks[:1], timeout=_GOODBYE_TIMEOUT_S)
            for task in ended:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._lease.close()
            if self._cleanup:
                await self._cleanup.close()
            self._watch.close()
            await self._node.hardware.close()
            self._spool.close()

    def _on_message(self, message: CollectorMessage) -> None:
        if message.HasField("welcome"):
            self._lease.duration_s = message.welcome.lease_s
            self._interval_s = message.welcome.telemetry_interval_s
            self._idle.order(IdleChecks())
        self._lease.renew()
        if message.HasField("idle_checks"):
            self._idle.order(message.idle_checks)
        if message.HasField("work") and not self._stopping.is_set():
            self._reconcile(message.work)
        if message.HasField("reach"):
            self._answer_later("reach", lambda: self._answer(message.reach))
        if message.wants_processes and "processes" not in self._answering:
            self._answer_later("processes", self._tell_processes)

    def _answer_later(self, topic: str, answer: Callable[[], Coroutine[None, None, None]]) -> None:
        self._answering[topic] = task = asyncio.create_task(answer())
        task.add_done_callback(lambda _: self._answering.pop(topic, None))

    async def _tell_processes(self) -> None:
        self.link.tell(AgentMessage(processes=Processes(by_uuid=await self._node.hardware.busy_devices())))

    async def _answer(self, question: ReachQuestion) -> None:
        # Pretend nodes open no ports.
        answer = (
            ReachAnswer(id=question.id) if self._hello.inventory.simulated else await reach.answer(question)
        )
        self.link.tell(AgentMessage(reach=answer))

    def _reconcile(self, work: Work) -> None:
        wanted = {assignment.id: assignment for assignment in work.assignments}
        for number, (execution, _) in self._running.items():
            if number in wanted:
                execution.update(wanted[number])
            else:
                execution.interrupt(Ending.STOPPED, "the collector withdrew it")
        for number, assignment in wanted.items():
            if number not in self._started:
                self._start(assignment)

    def _start(self, assignment: Assignment) -> None:
        devices = {worker.device_uuid for worker in assignment.workers}
        predecessors = [
            task
            for other, task in self._running.values()
            if any(worker.device_uuid in devices for worker in other.assignment.workers)
        ]
        if self._idle.task:
            self._idle.give_way("a run needs the node")
            predecessors.append(self._idle.task)
        execution = Execution(assignment, self._node)
        if assignment.session != self._hello.session:
            execution.interrupt(Ending.INTERRUPTED, "the agent restarted")
        else:
            log.info("starting %s on %d devices", ascii(assignment.workload[:80]), len(devices))
        execution.update(assignment)
        self._started.append(assignment.id)
        self._running[assignment.id] = (
            execution,
            asyncio.create_task(self._execute(execution, predecessors)),
        )
        if self._next_reading:
            ring(self._next_reading)

    async def _execute(self, execution: Execution, predecessors: list[asyncio.Task[None]]) -> None:
        try:
            await execution.run(predecessors)
        finally:
            del self._running[execution.assignment.id]

    def _on_lapse(self) -> None:
        self._interrupt_all(f"the agent lost the collector for over {self._lease.duration_s:.0f} s")

    def _on_renewal(self, until_s: float) -> None:
        self._idle.extend(until_s)
        for execution, _ in self._running.values():
            execution.extend(until_s)

    def _interrupt_all(self, why: str) -> None:
        self._idle.give_way(why)
        for execution, _ in self._running.values():
            log.warning("stopping the load: %s", why)
            execution.interrupt(Ending.INTERRUPTED, why)

    async def _stream_telemetry(self) -> None:
        while True:
            frame = self._watch.on_frame(await self._node.hardware.sample())
            self._idle.on_frame(frame)
            loading = [execution for execution, _ in self._running.values() if execution.loading]
            for execution in loading:
                execution.on_frame(frame)
            if not loading:
                self.link.offer_frame(to_message(frame, types_pb2.Frame))
            # An idle node keeps real time, whatever the clock of its work.
            clock = self._node.clock if self._running else RealClock()
            self._next_reading = clock.alarm(self._interval_s)
            await self._next_reading

    async def _watch_inventory(self) -> None:
        in_doubt = self._watch.inventory_in_doubt
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_INVENTORY_INTERVAL_S):
                    await in_doubt.wait()
            in_doubt.clear()
            await self._refresh_inventory()
            await asyncio.sleep(_LEAST_INVENTORY_INTERVAL_S)

    async def _refresh_inventory(self) -> None:
        inventory = await self._node.hardware.inventory()
        self._watch.on_inventory(inventory)
        self.link.update_inventory(to_message(inventory, types_pb2.Inventory))
