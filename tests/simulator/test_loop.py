import asyncio

import pytest

from seatrial_simulator import loop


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
