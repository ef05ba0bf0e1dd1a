"""Runs one of the host's probes over a FakeHost, on a clock that the test moves."""

import json

import pytest

from seatrial_agent.health.log_source import LogRecord
from seatrial_agent.health.probe import Look, Memory
from seatrial_analysis.inventory import Inventory
from tests.fake_host import FakeHost

HOUR_S = 3600
DAY_S = 24 * HOUR_S


class Watch:
    def __init__(self, probe_class, root, uptime_s=10 * DAY_S):
        self.root, self.inventory = root, Inventory()
        self.now_s, self.wall_s = uptime_s, 1.8e9
        self.probe = probe_class(Memory())

    def look(self, after_s=3, log=(), age_s=0):
        self.now_s += after_s
        self.wall_s += after_s
        records = [LogRecord(f"{self.now_s}-{number}", age_s, text) for number, text in enumerate(log)]
        return self.probe.look(Look(self.now_s, self.wall_s, self.root, self.inventory, log=records))

    def found(self, *args, **options):
        """Each finding's subject or part, state and kind."""
        return [(f.subject or f.part, f.state, f.kind) for f in self.look(*args, **options).findings]

    def restart(self):
        memory = self.probe.memory
        self.probe = type(self.probe)(Memory(*json.loads(json.dumps([memory.of_boot, memory.lasting]))))

    def reboot(self):
        self.probe.memory.of_boot = {}
        self.now_s = 30
        self.restart()


@pytest.fixture(name="host")
def host_fixture(tmp_path):
    host = FakeHost(tmp_path / "root")
    yield host
    host.close()
