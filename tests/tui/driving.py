"""Drives the dashboard with Textual's Pilot, against a rig's real collector."""

import asyncio
import time

from seatrial_cli.commands.top import dashboard
from tests.rig import model_plan, plan_text, wait_ended, wait_for

SMALL, LARGE = (80, 24), (160, 45)
PLAN = 'name = "trial"\n' + plan_text("matmul", iterations=20, iteration_seconds=0.5)
PLAN += model_plan("swin", gpus=[8, 16, 32], iteration_seconds=1)
FAULTS = ("slow:sim0001/gpu2=0.15", "crash:sim0003/gpu5")


def start_fleet(rig, nodes=6, faults=FAULTS, plan=PLAN, options=()):
    """A simulated fleet that has had one run."""
    rig.running_collector = rig.collector()
    options = [*options, *(word for fault in faults for word in ("--fault", fault))]
    fleet = rig.start("simulate", "--nodes", nodes, "--speed", 50, *options)
    wait_for(lambda: "Simulating" in fleet.log.read_text(), "the fleet")
    client = rig.client()
    wait_ended(client, client.start_run(plan, cluster="sim").id)
    return client


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def until(self, condition, what="the condition"):
        deadline_s = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < deadline_s, f"gave up waiting for {what}:\n{self.text}"
            await self.pilot.pause(0.05)

    async def sees(self, *texts, no=()):
        await self.until(
            lambda: all(t in self.text for t in texts) and not any(t in self.text for t in no), texts
        )


def drive(rig, script, size=SMALL):
    async def main():
        async with dashboard(rig.addresses[-1]).run_test(size=size, notifications=True) as pilot:
            await script(Driver(pilot))

    asyncio.run(main())
