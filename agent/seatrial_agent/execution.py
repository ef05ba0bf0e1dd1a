"""One assignment on this node: check the cards, start the workers, report, and clean up."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from seatrial_agent.clock import Clock, ring
from seatrial_agent.hardware import Hardware
from seatrial_agent.launcher import Exit, Launcher, Refusal
from seatrial_agent.lease import Lease
from seatrial_agent.supervisor import TICK_S, News, Supervisor
from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem, Inventory
from seatrial_analysis.outcomes import Ending, Outcome
from seatrial_analysis.telemetry import Frame
from seatrial_proto.convert import to_message
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import Assignment, Report, Worker
from seatrial_workloads.network import check_environment, check_interface
from seatrial_workloads.protocol import MANY_NODES, Event, Spec

# The driver lists a process for a moment after it has gone.
_BUSY_CHECKS = 4
# A collector that renews leases but never says go, as on a full disk, must not hold the load for ever.
_LONGEST_HOLD_S = 2 * 3600.0
_FRAMELESS_TICKS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    """What an execution works with."""

    hardware: Hardware
    launcher: Launcher
    clock: Clock
    lease: Lease
    report: Callable[[Report], None]


class Execution:
    def __init__(self, assignment: Assignment, node: Node) -> None:
        self.assignment = assignment
        self._node = node
        self._supervisor: Supervisor | None = None
        self._news = News()
        self._settled: set[int] = set()
        self._interruption: tuple[Ending, str] | None = None
        self._waiting: asyncio.Future[None] | None = None
        self._frameless_ticks = 0
        self._on_storage = False

    @property
    def loading(self) -> bool:
        """Whether its workers have started, so that telemetry is evidence."""
        return self._supervisor is not None

    @property
    def pids(self) -> list[int]:
        return self._supervisor.crew.pids() if self._supervisor and self._supervisor.crew else []

    def update(self, assignment: Assignment) -> None:
        self.assignment, supervisor = assignment, self._supervisor
        if supervisor:
            supervisor.hold(assignment.hold)
        if assignment.stop:
            self.interrupt(Ending.STOPPED, "an operator stopped it")
        elif assignment.abort:
            self.interrupt(Ending.STOPPED, "a rank on another node failed", keep_failures=True)
        elif supervisor and assignment.go and supervisor.waiting_for_go:
            supervisor.go({worker.rank: worker.steps_per_iteration for worker in assignment.workers})
            if self._on_storage:
                self._news.began_at = time.time()
                self._flush()
        elif supervisor and assignment.HasField("meeting"):
            supervisor.meet(assignment.meeting.host, assignment.meeting.port)

    def interrupt(self, ending: Ending, message: str, *, keep_failures: bool = False) -> None:
        if self._interruption is None:
            self._interruption = (ending, message)
            if self._supervisor:
                self._supervisor.interrupt(ending, message, keep_failures=keep_failures)
            if self._waiting:
                ring(self._waiting)

    def extend(self, until_s: float) -> None:
        if self._supervisor and self._supervisor.crew:
            self._supervisor.crew.extend(until_s)

    def on_frame(self, frame: Frame) -> None:
        assert self._supervisor
        self._supervisor.on_frame(frame)
        self._flush(frame=to_message(frame, types_pb2.Frame))

    def on_event(self, rank: int, event: Event) -> None:
        assert self._supervisor
        self._supervisor.on_event(rank, event)
        self._react()

    def on_exit(self, rank: int, exit: Exit) -> None:
        assert self._supervisor
        self._supervisor.on_exit(rank, exit)
        self._react()

    async def run(self, predecessors: Sequence[asyncio.Task[None]]) -> None:
        """Always ends with a last report. `predecessors` still hold some of its devices."""
        try:
            if predecessors:
                await asyncio.wait(predecessors)
            await self._pause(self.assignment.start_delay_s)
            if self._interruption is None:
                await self._start_and_supervise()
        except InputError as error:
            self.interrupt(Ending.SETUP, f"the agent refuses the assignment: {error}")
        except OSError as error:
            self.interrupt(Ending.SETUP, f"the workers could not be started: {error}")
        except Exception as error:
            log.exception("assignment %d failed in the agent", self.assignment.id)
            self.interrupt(Ending.SETUP, f"an error in the agent: {error!r}")
        supervisor, self._waiting = self._supervisor, None
        if supervisor and supervisor.crew:
            await supervisor.crew.close()
        self._flush()
        if self._interruption:
            for worker in self.assignment.workers:
                if worker.rank not in self._settled:
                    self._news.outcomes.append(Outcome(worker.rank, *self._interruption))
        self._flush(ended=True)

    async def _start_and_supervise(self) -> None:
        # Loaded on first use: an idle agent has no need of its weight.
        from seatrial_workloads.catalogue import STORAGE, WORKLOADS

        workload = WORKLOADS.get(self.assignment.workload)
        if workload is None:
            raise InputError(f"its release has no workload {self.assignment.workload[:80]!r}")
        together, storage = workload.together, STORAGE.get(workload.name)
        self._on_storage = storage is not None
        settings_by_rank = {each.rank: json.loads(each.settings_json) for each in self.assignment.workers}
        if storage and not any(map(storage.uses_devices, settings_by_rank.values())):
            cleared = await self._nominal_devices()
        else:
            cleared = await self._clear_devices(together)
        idle = await self._node.hardware.sample()
        if not cleared or self._interruption:
            return
        specs, many_ranks = [], self.assignment.world_size
        local_uuids = [device.uuid for _, device in cleared] if together else []
        for local_rank, (worker, device) in enumerate(cleared):
            settings = settings_by_rank[worker.rank]
            workload.check(settings)
            spec = Spec(
                workload.name,
                settings,
                device.kind,
                device.uuid,
                list(device.cores),
                rank=worker.rank,
                world_size=many_ranks or len(local_uuids) or 1,
                local_rank=local_rank if together else 0,
                local_world_size=len(cleared) if together or storage else 1,
                rendezvous=MANY_NODES if many_ranks else "",
                stall_timeout_s=self.assignment.hang_timeout_s,
                interface=check_interface(self.assignment.interface),
                environment=check_environment(self.assignment.environment),
                local_uuids=local_uuids,
            )
            specs.append(spec)
        self._flush()
        self._supervisor = supervisor = Supervisor(specs, idle, together=together)
        self._news = supervisor.news
        try:
            supervisor.crew = await self._node.launcher.launch(specs, self, self._node.lease.until_s)
        except Refusal as refusal:
            for spec in specs:
                supervisor.on_event(spec.rank, refusal.failure)
            return
        self.extend(self._node.lease.until_s)
        held_s = 0.0
        while not supervisor.done:
            await self._pause(TICK_S)
            supervisor.tick()
            self._frameless_ticks += 1
            if self._news.outcomes or (self._news.iterations and self._frameless_ticks > _FRAMELESS_TICKS):
                self._flush()
            self._react()
            held_s += TICK_S * (supervisor.waiting_for_go or supervisor.waiting_to_meet)
            if held_s > _LONGEST_HOLD_S:
                self.interrupt(Ending.INTERRUPTED, "the collector never started the measurement")

    async def _nominal_devices(self) -> list[tuple[Worker, Device]]:
        """For workers that use none: their cards may be busy, faulty or gone."""
        devices = {device.uuid: device for device in (await self._node.hardware.inventory()).devices}
        return [
            (each, devices.get(each.device_uuid) or Device(each.device_uuid, DeviceKind.GPU, ""))
            for each in self.assignment.workers
        ]

    async def _clear_devices(self, together: bool) -> list[tuple[Worker, Device]]:
        """The workers whose cards can take work now. The others get their outcome."""
        hardware, workers = self._node.hardware, self.assignment.workers
        inventory = await hardware.inventory()
        devices = {device.uuid: device for device in inventory.devices}
        busy: dict[str, str] = {}
        for check in range(_BUSY_CHECKS):
            await self._pause(TICK_S if check else 0)
            busy = await hardware.busy_devices()
            if not any(worker.device_uuid in busy for worker in workers):
                break
        obstacles = {
            worker.rank: obstacle
            for worker in workers
            if (obstacle := _obstacle(inventory, devices.get(worker.device_uuid), busy))
        }
        if obstacles and together:
            obstacles = {
                w.rank: (Ending.PEER_FAILED, "another card is not ready") for w in workers
            } | obstacles
        self._news.outcomes += [Outcome(rank, *obstacle) for rank, obstacle in obstacles.items()]
        return [(worker, devices[worker.device_uuid]) for worker in workers if worker.rank not in obstacles]

    def _react(self) -> None:
        assert self._supervisor
        if self._news.warm is not None or self._news.ready:
            self._flush()
            self.update(self.assignment)
        elif self._news.outcomes and (
            self.assignment.hold or self._news.outcomes[-1].ending is not Ending.FINISHED
        ):
            self._flush()
        if self._waiting and self._supervisor.done:
            ring(self._waiting)

    async def _pause(self, seconds: float) -> None:
        """Sleep, but no longer than there is a reason to."""
        if seconds and self._interruption is None:
            self._waiting = self._node.clock.alarm(seconds)
            await self._waiting

    def _flush(self, frame: types_pb2.Frame | None = None, *, ended: bool = False) -> None:
        news = self._news
        moved_on = news.ready or news.warm is not None or news.began_at
        if not (frame or ended or news.iterations or news.outcomes or moved_on):
            return
        report = Report(
            assignment=self.assignment.id,
            frame=frame,
            iterations=bytes(news.iterations),
            ended=ended,
            began_at=news.began_at,
        )
        report.outcomes.extend(to_message(outcome, types_pb2.Outcome) for outcome in news.outcomes)
        if news.warm is not None:
            report.warm.SetInParent()
            report.warm.step_seconds_by_rank.update(news.warm)
        if news.ready:
            report.ready.SetInParent()
            report.ready.host, report.ready.port = news.ready.address, news.ready.port
        self._settled.update(outcome.rank for outcome in news.outcomes)
        news.iterations, news.outcomes, news.warm, news.ready = bytearray(), [], None, None
        news.began_at, self._frameless_ticks = None, 0
        self._node.report(report)


def _obstacle(inventory: Inventory, device: Device | None, busy: dict[str, str]) -> tuple[Ending, str] | None:
    if inventory.driver_problem:
        broken = inventory.driver_problem in (DriverProblem.HUNG, DriverProblem.FAILED)
        message = f"the driver has stopped working: {inventory.driver_problem_detail}"
        return (Ending.DEVICE_ERROR if broken else Ending.SETUP), message
    if device is None:
        return Ending.DEVICE_ERROR, "the driver no longer lists the card"
    if device.problem:
        ending = Ending.DEVICE_ERROR if device.problem is DeviceProblem.FAULT else Ending.UNSUPPORTED
        return ending, device.problem_detail or device.problem
    return (Ending.BUSY, busy[device.uuid]) if device.uuid in busy else None
