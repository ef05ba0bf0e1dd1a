"""The time in which work happens. The simulator's runs faster; leases never use it."""

import asyncio
from typing import Protocol


class Clock(Protocol):
    def alarm(self, seconds: float) -> asyncio.Future[None]:
        """Await it to sleep. `ring` ends the sleep early."""


class RealClock:
    def alarm(self, seconds: float) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        loop.call_later(seconds, ring, alarm := loop.create_future())
        return alarm


def ring(alarm: asyncio.Future[None]) -> None:
    if not alarm.done():
        alarm.set_result(None)
