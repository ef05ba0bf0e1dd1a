"""The GPU probes over the real Gpus class and the fake library, on a clock that the test moves."""

import asyncio
import json
from dataclasses import replace

import pytest

from seatrial_agent.health.card_probe import CardProbe
from seatrial_agent.health.catalogue import PROBES
from seatrial_agent.health.probe import Look, Memory
from seatrial_agent.probes.fabric import with_fabric
from seatrial_agent.probes.gpus import Gpus
from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_analysis.telemetry import Frame
from tests.fake_nvml import FakeNvml, Link, make_gpu

GPU_PROBES = [probe for probe in PROBES if issubclass(probe, CardProbe)]

A100 = {
    "model": "NVIDIA A100-SXM4-80GB",
    "compute_capability": "8.0",
    "nvlinks": (Link.UP,) * 12,
    "fabric_state": None,
    "margin_zero_at_c": None,
    "temperature_limit_c": 85,
    "memory_temperature_limit_c": 95,
    **dict.fromkeys(("pcie_generation", "pcie_max_generation", "pcie_card_generation"), 4),
}
A100_PCIE = A100 | {"model": "NVIDIA A100 80GB PCIe", "nvswitch": False, "nvlinks": (Link.DOWN,) * 12}
V100 = A100 | {
    "model": "Tesla V100-SXM2-32GB",
    "compute_capability": "7.0",
    "nvlinks": (Link.UP,) * 6,
    "nvswitch": False,
    "remapped_rows_corrected": None,
    "retired_pages_corrected": 0,
    "retired_pages_uncorrected": 0,
    "retirement_pending": False,
    "retirement_pending_uncorrected": False,
}
T4 = V100 | {"model": "Tesla T4", "compute_capability": "7.5", "nvlinks": None}
B200 = {"model": "NVIDIA B200", "compute_capability": "10.0"}


class GpuNode:
    def __init__(self, runner, fake):
        self.run, self.fake, self.now_s = runner.run, fake, 1000.0
        self.gpus = Gpus(only_gpus=None, system_root=fake.system_root, poll_timeout_s=60, start_timeout_s=60)
        self.probes = [probe(Memory()) for probe in GPU_PROBES]
        self.frames, self.notes = [], []
        self.take_inventory()

    def take_inventory(self):
        self.inventory = with_fabric(self.run(self.gpus.inventory()), self.fake.system_root)

    def restart_probes(self):
        """As between two runs of `seatrial check`."""
        kept = [json.loads(json.dumps(probe.memory.of_boot)) for probe in self.probes]
        self.probes = [probe(Memory(memory)) for probe, memory in zip(GPU_PROBES, kept, strict=True)]
        self.frames = []

    def look(self, *, frames=2, after_s=0):
        """All findings, after so many new frames."""
        self.now_s += after_s
        try:
            for _ in range(frames):
                self.now_s += 1
                self.frames = [*self.frames[-2:], Frame(self.now_s, None, self.run(self.gpus.sample()))]
        except DriverFailure:
            self.frames = []
        look = Look(self.now_s, 0, self.fake.system_root, self.inventory, self.frames, self.gpus.vitals())
        sights = [probe.look(look) for probe in self.probes]
        self.notes = [note.text for sight in sights for note in sight.notes]
        findings = [finding for sight in sights for finding in sight.findings]
        assert len({(each.uuid, each.kind, each.part) for each in findings}) == len(findings)
        assert all(each.evidence for each in findings if each.state != "untested")
        return findings

    def verdicts(self, **options):
        """Each finding as its card's position, state, kind and action."""
        places = {gpu.uuid: place for place, gpu in enumerate(self.fake.gpus)}
        return [(places.get(f.uuid), f"{f.state} {f.kind} {f.action}") for f in self.look(**options)]

    def update_all(self, **changes):
        for place in range(len(self.fake.gpus)):
            self.fake.update(place, **changes)


@pytest.fixture
def gpu_node(tmp_path, monkeypatch):
    """Starts a node with a number of like cards, or with a list of each card's changes."""
    monkeypatch.setattr("seatrial_agent.probes.gpus._VITALS_PERIOD_S", 0)
    nodes = []

    def start(cards=3, *, old_driver=False, **changes):
        cards = [{}] * cards if isinstance(cards, int) else cards
        gpus = [replace(make_gpu(index), **changes | own) for index, own in enumerate(cards)]
        fake = FakeNvml(tmp_path / f"node{len(nodes)}", gpus, old_driver=old_driver)
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        nodes.append(GpuNode(runner, fake))
        return nodes[-1]

    with asyncio.Runner() as runner:
        yield start
        for node in nodes:
            runner.run(node.gpus.close())
