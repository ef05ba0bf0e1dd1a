import asyncio
import itertools
import time

import psutil
import pytest

from seatrial_agent.probes.machine import Machine
from tests.fake_nvml import FakeNvml


class BlockingMachine:
    """A Machine whose methods block, all on one event loop."""

    def __init__(self, runner, machine):
        self.run = runner.run
        self.machine = machine

    def __getattr__(self, method):
        return lambda: self.run(getattr(self.machine, method)())


@pytest.fixture
def make_fake(tmp_path, monkeypatch):
    numbers = itertools.count()

    def make(gpus=4, **options):
        fake = FakeNvml(tmp_path / f"node{next(numbers)}", gpus, **options)
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        return fake

    return make


@pytest.fixture
def fake(make_fake):
    return make_fake()


@pytest.fixture
def probe():
    opened = []

    def open_machine(fake, **options):
        opened.append(BlockingMachine(runner, Machine(system_root=fake.system_root, **options)))
        return opened[-1]

    with asyncio.Runner() as runner:
        yield open_machine
        for machine in opened:
            machine.close()


@pytest.fixture
def nvml_children():
    """Lists the NVML children that this test has started and not yet reaped."""
    earlier = set(psutil.Process().children())
    return lambda: [child for child in psutil.Process().children() if child not in earlier]


@pytest.fixture
def until():
    def wait(condition):
        deadline_s = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline_s, "the condition never held"
            time.sleep(0.01)
        return result

    return wait
