"""Pretend workers, and the jobs that they make up. They speak the real protocol, and compute nothing."""

import asyncio
import logging
import math
import random
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_agent.launcher import Exit, Listener
from seatrial_agent.supervisor import TICK_S
from seatrial_analysis.outcomes import Ending, Scope
from seatrial_simulator.faults import FaultKind
from seatrial_simulator.hardware import Card
from seatrial_workloads import protocol
from seatrial_workloads.catalogue import SCALING, WORKLOADS
from seatrial_workloads.protocol import Spec

_NOISE = 0.004
# What communication adds to a step, for each doubling of the nodes.
_WAIT_SHARE_PER_DOUBLING = 0.018
_ALIVE = protocol.Alive()

log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class PretendWorker:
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


class PretendJob:
    """Ranks that work in step, and so at the pace of the slowest."""

    def __init__(self, workers: Sequence[PretendWorker], noise: random.Random) -> None:
        self._workers, self._noise = workers, noise
        spec = workers[0].spec
        workload = WORKLOADS[spec.workload]
        self._settings = spec.settings
        self._work = workload.work_per_step(spec.settings, len(workers))
        typical = workload.typical_value(spec.settings, workers[0].card.device, len(workers))
        assert typical, "the simulated card is in the catalogue"
        self._compute_s = self._work / typical
        nodes = len({id(worker.listener) for worker in workers})
        wait_share = _WAIT_SHARE_PER_DOUBLING * math.log2(nodes)
        self._step_s = self._compute_s * (1 / min(worker.card.speed for worker in workers) + wait_share)
        self._finished = protocol.Finished({"simulated": "true"})
        if workload.scope is Scope.CLUSTER:
            memory_bytes = SCALING.describe(spec.settings).estimated_memory_bytes
            self._finished = protocol.Finished(
                {"simulated": "true", "nccl_network": "IB"}, {"peak_memory_bytes": memory_bytes}
            )
        self._age_s = self._unreported_s = 0.0
        self._warm = False
        self._hung: Sequence[PretendWorker] = ()
        self._iterations = 0

    def advance(self, now_s: float) -> None:
        workers = self._workers
        self._age_s += TICK_S
        if self._hung:
            for worker in workers if len(workers) > 1 else ():
                worker.say(
                    protocol.Pulse(self._iterations + (worker not in self._hung), worker in self._hung)
                )
        elif self._iterations < self._settings["iterations"] and not all(each.running for each in workers):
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
            stretch = steps * self._noise.gauss(1, _NOISE)
            seconds = stretch * self._step_s
            self._unreported_s -= seconds
            self._iterations += 1
            value, ended_at_s = self._work * steps / seconds, now_s - self._unreported_s
            for worker in self._workers:
                worker.say(
                    protocol.Iteration(
                        value, seconds, ended_at_s, stretch * self._compute_s / worker.card.speed
                    )
                )
            if self._iterations == planned:
                self._all_say(self._finished)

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
        if all(worker.running for worker in failing):
            self._hung = failing
        return bool(failing)

    def _all_say(self, event: protocol.Event) -> None:
        for worker in self._workers:
            worker.say(event)
