"""What an outlet is handed, in memory, so that a test can set any finding at any moment."""

import asyncio
import contextlib
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.health.records import Alert, Maintenance, NodeHealth
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_collector.fleet import Fleet
from seatrial_collector.outlets.metric_families import DEVICE_READINGS, HOST_READINGS
from seatrial_proto.v1.agent_pb2 import Hello
from seatrial_proto.v1.types_pb2 import DeviceSample, Frame, HostSample, Traffic

NO_RUNS = SimpleNamespace(open={}, ended={})
AWKWARD = '/mnt/a "b"\\\n# c'


def alert(number, node, state=State.FAULTY, reason="2 uncorrected errors", kind=Kind.ECC, **fields):
    finding = Finding(f"{node}/gpu0", state, kind, reason, Action.RESET, serial=f"S{number}")
    return Alert(number, node, finding, **{"opened_at": float(number)} | fields)


class Findings:
    def __init__(self, *alerts):
        self.revision, self.maintenance, self._alerts = 0, {}, {}
        self.open(*alerts)

    def open_alerts(self):
        return list(self._alerts.values())

    def open(self, *alerts):
        self._alerts |= {each.id: each for each in alerts}
        self.revision += 1

    def change(self, number, **fields):
        old = self._alerts[number]
        self.open(replace(old, finding=replace(old.finding, **fields)))

    def clear(self, *numbers):
        for number in numbers:
            del self._alerts[number]
        self.revision += 1

    def maintain(self, *nodes):
        self.maintenance = {node: Maintenance(node, 0.0) for node in nodes}
        self.revision += 1


class Notebook:
    def __init__(self):
        self.entries = {}

    def put(self, key, text):
        self.entries[key] = text

    def delete(self, key):
        del self.entries[key]

    async def settle(self):
        return True


def fleet_of(*names, gpus=1, simulated=(), **fields):
    """A real fleet, with no store behind it."""
    fleet = Fleet(Mock(), [], [], lease_s=3600, telemetry_interval_s=1)
    for name in names:
        devices = tuple(
            Device(f"GPU-{name}-{n}", DeviceKind.GPU, "H100", pci=f"0000:{n:02x}:00.0", **fields)
            for n in range(gpus)
        )
        fleet.connect(Hello(node=name), Inventory(devices, simulated=name in simulated), "")
        fleet.connections[name].health = NodeHealth()
    return fleet


def report(fleet, name, *samples, **fields):
    fleet.connections[name].frame = Frame(devices=samples, **fields).SerializeToString()


def report_everything(fleet, name):
    readings = {reading.field: 40 for reading in DEVICE_READINGS}
    devices = fleet.nodes[name].inventory.devices
    samples = [DeviceSample(uuid=device.uuid, clock_events=0x20, **readings) for device in devices]
    report(fleet, name, *samples, host=HostSample(**{reading.field: 40 for reading in HOST_READINGS}))
    for part in ("mlx5_0", AWKWARD):
        fleet.connections[name].traffic[part] = Traffic(name=part, received_bytes=5, sent_bytes=6)


@contextlib.asynccontextmanager
async def running(outlet):
    task = asyncio.create_task(outlet.run())
    await asyncio.sleep(0)
    try:
        yield outlet
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def until(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "gave up waiting"
        await asyncio.sleep(0.01)
    return result


def figures_of(outlet):
    return {figure.name: figure.value for figure in outlet.figures()}
