"""Pretend workers. They speak the real workers' protocol, and compute nothing."""

import asyncio
import logging
import random
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_agent.launcher import Exit, Listener
from seatrial_agent.supervisor import TICK_S
from seatrial_analysis.outcomes import Ending, Scope
from seatrial_simulator.faults import FaultKind
from seatrial_simulator.hardware import Card, PretendNode
from seatrial_workloads import protocol
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.protocol import Spec

_NOISE = 0.004
_ALIVE = protocol.Alive()

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class _Worker:
    spec: Spec
    card: Card
    listener: Listener
    steps: int = 0  # an iteration's, once it was told to go
    running: bool = True

    def say(self, event: protocol.Event) -> None:
        if self.running:
            self.listener.on_event(self.spec.rank, event)

    def exit(self, status: int) -> None:
        if self.running:
            self.running = self.card.loaded = False
            asyncio.get_running_loop().call_soon(self.listener.on_exit, self.spec.rank, Exit(status))


class _Job:
    """Ranks that work in step, and so at the pace of the slowest."""

    def __init__(self, workers: Sequence[_Worker], noise: random.Random) -> None:
        self._workers, self._noise = workers, noise
        spec = workers[0].spec
        workload = WORKLOADS[spec.workload]
        self._settings = spec.settings
        self._work = workload.work_per_step(spec.settings, len(workers))
        typical = workload.typical_value(spec.settings, workers[0].card.device, len(workers))
        assert typical, "the simulated card is in the catalogue"
        self._step_s = self._work / typical / min(worker.card.speed for worker in workers)
        self._age_s = self._unreported_s = 0.0
        self._warm = self._hung = False
        self._iterations = 0

    def advance(self, now_s: float) -> None:
        workers = self._workers
        self._age_s += TICK_S
        if self._hung:
            return
        if self._iterations < self._settings["iterations"] and not all(each.running for each in workers):
            for worker in workers:
                worker.say(protocol.Failed(Ending.PEER_FAILED, "Connection closed by peer (simulated)"))
                worker.exit(1)
        elif self._age_s == TICK_S:
            for worker in workers:
                worker.card.loaded = True
                worker.say(protocol.Loaded())
        elif not self._warm and self._age_s > self._settings["warmup_seconds"]:
            self._warm = True
            self._all_say(protocol.Warm(self._step_s))
        else:
            before = self._iterations
            if all(worker.steps for worker in workers):
                self._measure(now_s)
            if self._iterations == before:
                self._all_say(_ALIVE)

    def _measure(self, now_s: float) -> None:
        planned, steps = self._settings["iterations"], self._workers[0].steps
        self._unreported_s += TICK_S
        while self._iterations < planned and self._unreported_s >= steps * self._step_s:
            if self._strike(planned):
                return
            seconds = steps * self._step_s * self._noise.gauss(1, _NOISE)
            self._unreported_s -= seconds
            self._iterations += 1
            self._all_say(
                protocol.Iteration(self._work * steps / seconds, seconds, now_s - self._unreported_s)
            )
            if self._iterations == planned:
                self._all_say(protocol.Finished({"simulated": "true"}))

    def _strike(self, planned: int) -> bool:
        failing = [
            worker
            for worker in self._workers
            if worker.card.failure and self._iterations >= int(worker.card.fails_after_share * planned)
        ]
        for worker in failing:
            log.debug("%s fails", worker.card.device.uuid)
            if worker.card.failure is FaultKind.CRASH:
                worker.exit(-signal.SIGSEGV)
        self._hung = bool(failing) and all(worker.running for worker in failing)
        return bool(failing)

    def _all_say(self, event: protocol.Event) -> None:
        for worker in self._workers:
            worker.say(event)


class PretendLauncher:
    """Implements `Launcher`."""

    def __init__(self, node: PretendNode, seed: str) -> None:
        self._node = node
        self._noise = random.Random(seed)

    async def launch(self, specs: Sequence[Spec], listener: Listener, until_s: float) -> "_Crew":
        workers = [_Worker(spec, self._node.cards[spec.device_uuid], listener) for spec in specs]
        alone = WORKLOADS[specs[0].workload].scope is Scope.DEVICE
        teams = [[worker] for worker in workers] if alone else [workers]
        # Each job draws its own noise, so that timing cannot change what a seed gives.
        jobs = [_Job(team, random.Random(self._noise.random())) for team in teams]
        return _Crew(workers, asyncio.create_task(self._work(jobs)))

    async def _work(self, jobs: Sequence[_Job]) -> None:
        while True:
            await self._node.clock.alarm(TICK_S)
            now_s = self._node.clock.now_s()
            for job in jobs:
                job.advance(now_s)


class _Crew:
    def __init__(self, workers: Sequence[_Worker], working: asyncio.Task[None]) -> None:
        self._workers = {worker.spec.rank: worker for worker in workers}
        self._working = working

    def send(self, rank: int, command: protocol.Go | protocol.Release) -> None:
        if isinstance(command, protocol.Go):
            self._workers[rank].steps = command.steps_per_iteration
        else:
            self._workers[rank].exit(0)

    def kill(self, rank: int) -> None:
        self._workers[rank].exit(-signal.SIGKILL)

    def log(self, rank: int) -> str:
        return "(a simulated worker has no output)"

    def extend(self, until_s: float) -> None:
        """Pretend workers cannot outlive their agent."""

    async def close(self) -> None:
        self._working.cancel()
        for worker in self._workers.values():
            worker.running = worker.card.loaded = False
