"""Simulated time, in which work can run faster than on real hardware."""

import asyncio
import heapq
import time
from collections.abc import Callable
from typing import Protocol

from seatrial_agent.clock import Clock, RealClock, ring
from seatrial_simulator.loop import LEAST_ROUNDED_S, SLOT_S

_QUANTUM_S = 0.5
_HELD_BACK_S = 0.01


class SimulatedClock(Clock, Protocol):
    def now_s(self) -> float: ...


class WallClock(RealClock):
    """The alarms of a slot share one timer, so that a fleet's thousands do not each cost one."""

    def __init__(self) -> None:
        self._sleepers: dict[int, list[asyncio.Future[None]]] = {}

    def now_s(self) -> float:
        return time.monotonic()

    def alarm(self, seconds: float) -> asyncio.Future[None]:
        if seconds <= LEAST_ROUNDED_S:
            return super().alarm(seconds)
        loop = asyncio.get_running_loop()
        slot = round((loop.time() + seconds) / SLOT_S)
        if slot not in self._sleepers:
            self._sleepers[slot] = []
            loop.call_at(slot * SLOT_S, self._ring, slot)
        self._sleepers[slot].append(alarm := loop.create_future())
        return alarm

    def _ring(self, slot: int) -> None:
        for alarm in self._sleepers.pop(slot):
            ring(alarm)


class FastClock:
    """Moves on only once all sleepers have had their turn, so a busy machine slows every node alike."""

    def __init__(self, speed: float, held_back: Callable[[], bool]) -> None:
        """It runs at up to `speed` times real time, and stands still while `held_back`."""
        self._speed, self._held_back = speed, held_back
        self._tick = 0
        self._sleepers: dict[int, list[asyncio.Future[None]]] = {}
        self._due: list[int] = []
        self._driver: asyncio.Task[None] | None = None
        self._origin_s = self._idle_since_s = time.monotonic()

    def now_s(self) -> float:
        idle_s = 0.0 if self._driver else time.monotonic() - self._idle_since_s
        return self._origin_s + self._tick * _QUANTUM_S + idle_s

    def alarm(self, seconds: float) -> asyncio.Future[None]:
        tick = self._tick + max(1, round(seconds / _QUANTUM_S))
        if tick not in self._sleepers:
            heapq.heappush(self._due, tick)
        alarm = asyncio.get_running_loop().create_future()
        self._sleepers.setdefault(tick, []).append(alarm)
        if self._driver is None:
            self._origin_s += time.monotonic() - self._idle_since_s
            self._driver = asyncio.create_task(self._drive())
        return alarm

    async def _drive(self) -> None:
        while self._due:
            await asyncio.sleep(_QUANTUM_S / self._speed)
            while self._held_back():
                await asyncio.sleep(_HELD_BACK_S)
            self._tick += 1
            if self._due[0] == self._tick:
                for alarm in self._sleepers.pop(heapq.heappop(self._due)):
                    ring(alarm)
            await asyncio.sleep(0)
        self._driver, self._idle_since_s = None, time.monotonic()
