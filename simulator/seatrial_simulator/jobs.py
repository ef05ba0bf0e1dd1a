"""Pretend workers, and the jobs that they make up. They speak the real protocol, and compute nothing."""

import asyncio
import logging
import random
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_agent.launcher import Exit, Listener
from seatrial_agent.supervisor import TICK_S
from seatrial_analysis.outcomes import Ending
from seatrial_simulator.cards import Card, Load
from seatrial_simulator.faults import FaultKind
from seatrial_simulator.network import Uplink
from seatrial_simulator.paces import NOISE, Pace
from seatrial_simulator.surveys import FLIPPED_BIT, PRODUCTS, last_words
from seatrial_workloads import protocol
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.protocol import Spec

_ALIVE = protocol.Alive()
_LOST_A_PEER = protocol.Failed(Ending.PEER_FAILED, "Connection closed by peer (simulated)")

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
            self.stop()
            asyncio.get_running_loop().call_soon(self.listener.on_exit, self.spec.rank, Exit(status))

    def stop(self) -> None:
        if self.running:
            self.running, self.card.load, self.card.soaked_share = False, None, 0.0

    def fail(self, failure: protocol.Failed) -> None:
        self.say(failure)
        self.exit(1)


class PretendJob:
    """Ranks that work in step, and so at the pace of the slowest."""

    def __init__(
        self, workers: Sequence[PretendWorker], noise: random.Random, uplinks: Sequence[Uplink] = ()
    ) -> None:
        self._workers, self._noise = workers, noise
        spec = workers[0].spec
        workload = WORKLOADS[spec.workload]
        self._workload, self._settings = spec.workload, spec.settings
        self._work = workload.work_per_step(spec.settings, len(workers))
        typical = workload.typical_value(spec.settings, workers[0].card.device, len(workers))
        assert typical, "the simulated card is in the catalogue"
        self._typical_step_s = self._work / typical
        self._pace = Pace(spec.workload, [worker.card for worker in workers], uplinks)
        self._cut = not self._pace.network_share
        self._fading = [each.card for each in workers if each.card.decay and spec.workload == "soak"]
        self._step_s = 0.0
        self._speeds: Sequence[float] = ()  # of each rank's own work
        self._age_s = self._unreported_s = 0.0
        self._warm = False
        self._hung: Sequence[PretendWorker] = ()
        self._iterations = 0

    def advance(self, now_s: float) -> None:
        workers = self._workers
        self._age_s += TICK_S
        if self._hung or (self._cut and self._age_s > TICK_S):
            for worker in workers if len(workers) > 1 else ():
                worker.say(
                    protocol.Pulse(self._iterations + (worker not in self._hung), worker in self._hung)
                )
        elif self._iterations < self._settings["iterations"] and not all(each.running for each in workers):
            for worker in workers:
                worker.fail(_LOST_A_PEER)
        elif self._age_s == TICK_S:
            for worker in workers:
                worker.card.load = self._pace.load
                worker.say(protocol.Loaded())
        elif not self._warm and self._age_s > self._settings["warmup_seconds"]:
            self._warm = True
            self._set_pace()
            self._all_say(protocol.Warm(self._step_s))
        else:
            before = self._iterations
            if self._warm and all(worker.steps for worker in workers):
                self._measure(now_s)
            if self._iterations == before:
                self._all_say(_ALIVE)

    def _set_pace(self) -> None:
        self._step_s = self._typical_step_s * self._pace.stretch()
        self._speeds = [self._pace.speed_of(worker.card) for worker in self._workers]

    def _measure(self, now_s: float) -> None:
        planned, steps = self._settings["iterations"], self._workers[0].steps
        self._unreported_s += TICK_S
        for card in self._fading:
            card.soaked_share = self._iterations / planned
        if self._fading or self._pace.uplinks:
            self._set_pace()
        computes = self._pace.load is Load.CORES
        while self._iterations < planned and self._unreported_s >= steps * self._step_s:
            if self._strike(planned):
                return
            stretch = steps * self._noise.gauss(1, NOISE)
            seconds = stretch * self._step_s
            self._unreported_s -= seconds
            self._iterations += 1
            value, ended_at_s = self._work * steps / seconds, now_s - self._unreported_s
            for worker, speed in zip(self._workers, self._speeds, strict=True):
                own_s = stretch * self._typical_step_s / speed if computes else None
                worker.say(protocol.Iteration(value, seconds, ended_at_s, own_s))
            if self._iterations == planned:
                self._finish()

    def _finish(self) -> None:
        cards = [worker.card for worker in self._workers]
        words = last_words(self._workers[0].spec, cards, self._pace, self._noise)
        for worker, word in zip(self._workers, words, strict=True):
            if isinstance(word, protocol.Failed):
                worker.fail(word)
            else:
                worker.say(word)

    def _strike(self, planned: int) -> bool:
        failing = [
            worker
            for worker in self._workers
            if (worker.card.failure or (worker.card.flips_bits and self._workload in PRODUCTS))
            and self._iterations >= int(worker.card.fails_after_share * planned)
        ]
        for worker in failing:
            log.debug("%s fails", worker.card.device.uuid)
            if worker.card.failure is FaultKind.CRASH:
                worker.exit(-signal.SIGSEGV)
            elif worker.card.failure is None:
                worker.fail(FLIPPED_BIT)
        if all(worker.running for worker in failing):
            self._hung = failing
        return bool(failing)

    def _all_say(self, event: protocol.Event) -> None:
        for worker in self._workers:
            worker.say(event)
