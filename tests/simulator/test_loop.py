import asyncio

import pytest

from seatrial_simulator import loop
from seatrial_simulator.clock import WallClock


def test_long_waits_end_together_and_short_ones_stay_exact():
    due = {}

    async def set_timers():
        running = asyncio.get_running_loop()
        second = round(running.time()) + 3600
        due["long"] = [running.call_at(second + off, print).when() - second for off in (-0.02, 0.02, 0.3)]
        soon = running.time() + 0.013
        due["short"] = running.call_at(soon, int).when() - soon

    loop.run(set_timers())

    assert due == {"long": pytest.approx([0, 0, 0.3], abs=1e-6), "short": 0}


def test_an_alarm_that_was_cancelled_does_not_keep_the_rest_of_its_slot_asleep():
    async def sleep():
        clock = WallClock()
        alarms = [clock.alarm(0.6) for _ in range(3)]
        alarms[1].cancel()
        return await asyncio.wait_for(asyncio.gather(alarms[0], alarms[2]), 60)

    assert asyncio.run(sleep()) == [None, None]
