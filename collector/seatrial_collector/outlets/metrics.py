"""The page of /metrics. What is unsupported, failed or stale is absent from it, never zero."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from google.protobuf.message import Message
from prometheus_client import Metric, generate_latest
from prometheus_client.samples import Sample

from seatrial_analysis.findings import State
from seatrial_analysis.health.records import Alert
from seatrial_analysis.inventory import Device
from seatrial_analysis.results import RunState
from seatrial_collector.fleet import Fleet
from seatrial_collector.outlets import metric_families as families
from seatrial_collector.outlets.outlet import Figure, Findings
from seatrial_collector.runs import Runs
from seatrial_proto.v1 import types_pb2
from seatrial_proto.versions import RELEASE

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_FRESH_INTERVALS = 5
# Ports and mounts are read less often than cards.
_TRAFFIC_FRESH_S = 120.0
_SAMPLES_PER_TURN = 500
_REST_FACTOR = 1.5
_LONGEST_REST_S = 0.02
_MAX_LABEL_CHARACTERS = 256

Labels = dict[str, str]


class Metrics:
    def __init__(
        self, findings: Findings, fleet: Fleet, runs: Runs, figures: Sequence[Callable[[], list[Figure]]] = ()
    ) -> None:
        self._findings, self._fleet, self._runs, self._figures = findings, fleet, runs, figures
        self._arrivals: dict[str, tuple[bytes, float]] = {}

    async def follow_frames(self) -> None:
        """Notes when each node's frame changes: an agent whose driver hangs goes on speaking without one."""
        while True:
            now_s = time.monotonic()
            self._arrivals = {name: self._arrival(name, now_s) for name in self._fleet.connections}
            await asyncio.sleep(1.0)

    async def page(self) -> list[bytes]:
        """Made a few milliseconds at a time. A thread would hold the interpreter's lock for longer."""
        figures = [figure for source in self._figures for figure in source()]
        page = _Page(families.HELP | {figure.name: figure.help for figure in figures})
        page.add(Sample(each.name, {}, each.value) for each in figures)
        began_s = time.monotonic()
        for samples in self._parts():
            page.add(samples)
            if page.waiting >= _SAMPLES_PER_TURN:
                page.encode()
                # A true rest: gRPC's own thread starves beside a loop that only yields.
                await asyncio.sleep(min(_REST_FACTOR * (time.monotonic() - began_s), _LONGEST_REST_S))
                began_s = time.monotonic()
        return page.finish()

    def _arrival(self, name: str, now_s: float) -> tuple[bytes, float]:
        frame, known = self._fleet.connections[name].frame, self._arrivals.get(name)
        return known if known and known[0] == frame else (frame, now_s)

    def _parts(self) -> Iterator[Iterable[Sample]]:
        yield [Sample("seatrial_build_info", {"version": RELEASE}, 1)]
        yield self._of_runs()
        alerts = tuple(self._findings.open_alerts())
        counts = Counter((alert.finding.state, alert.simulated) for alert in alerts)
        yield [
            Sample(
                "seatrial_findings", {"state": state.value, **_marked(simulated)}, counts[state, simulated]
            )
            for simulated in sorted({False, *(simulated for _, simulated in counts)})
            for state in State
        ]
        yield from ([self._of_alert(alert)] for alert in alerts)
        clusters = self._fleet.clusters.with_members().values()
        members = {host: cluster.name for cluster in clusters for host in cluster.hosts}
        for name in sorted({*self._fleet.nodes, *members}):
            yield self._of_node(name, members.get(name, ""))

    def _of_runs(self) -> Iterator[Sample]:
        ended = self._runs.ended.values()
        counts = Counter((run.state, run.simulated) for run in ended)
        counts.update((run.state, run.simulated) for run in self._runs.open.values())
        for simulated in sorted({False, *(simulated for _, simulated in counts)}):
            for state in RunState:
                labels = {"state": state.value, **_marked(simulated)}
                yield Sample("seatrial_runs", labels, counts[state, simulated])
            alike = (run for run in ended if run.simulated == simulated)
            if (last := max(alike, key=lambda run: run.ended_at or 0, default=None)) and last.ended_at:
                labels = _labels(run=last.id, plan=last.plan, verdict=last.verdict) | _marked(simulated)
                yield Sample("seatrial_last_run_end_timestamp_seconds", labels, last.ended_at)

    def _of_alert(self, alert: Alert) -> Sample:
        finding = alert.finding
        labels = _labels(
            id=alert.id,
            node=alert.node,
            subject=finding.subject,
            state=finding.state,
            kind=finding.kind,
            action=finding.action,
            part=finding.part,
            serial=finding.serial,
            acknowledged=str(alert.acknowledged_at is not None).lower(),
            maintenance=str(alert.node in self._findings.maintenance).lower(),
        )
        return Sample("seatrial_finding_open", labels | _marked(alert.simulated), 1)

    def _of_node(self, name: str, cluster: str) -> Iterator[Sample]:
        fleet = self._fleet
        node, connection, online = fleet.nodes.get(name), fleet.connections.get(name), fleet.is_online(name)
        labels = {"node": name, **_marked(bool(node and node.inventory.simulated))}
        yield Sample("seatrial_node_up", labels, online)
        yield Sample("seatrial_node_maintenance", labels, name in self._findings.maintenance)
        if node is None:
            return
        versions = {key: node.inventory.versions.get(key) for key in ("driver", "cuda", "kernel")}
        about = _labels(cluster=cluster, agent=node.agent_version, **versions)
        yield Sample("seatrial_node_info", labels | about, 1)
        yield Sample("seatrial_node_dropped_frames_total", labels, node.dropped_frames)
        frame = types_pb2.Frame()
        if connection and connection.frame:
            now_s = time.monotonic()
            age_s = now_s - self._arrival(name, now_s)[1]
            yield Sample("seatrial_node_sample_age_seconds", labels, round(age_s, 1))
            if online and age_s < _FRESH_INTERVALS * max(1.0, fleet.telemetry_interval_s):
                frame.ParseFromString(connection.frame)
                yield from _read(frame.host, families.HOST_READINGS, labels)
                yield from _of_traffic(connection.traffic.values(), frame.monotonic_s, labels)
        sound = {} if frame.error else {each.uuid: each for each in frame.devices if not each.error}
        for device in node.inventory.devices:
            yield from _of_device(device, sound.get(device.uuid), labels | {"device": device.label})


def _of_device(device: Device, sample: types_pb2.DeviceSample | None, labels: Labels) -> Iterator[Sample]:
    about = _labels(
        kind=device.kind,
        model=device.model,
        uuid=device.uuid,
        serial=device.serial,
        pci=device.pci,
        vbios=device.vbios,
    )
    yield Sample("seatrial_device_info", labels | about, 1)
    yield Sample("seatrial_device_sample_valid", labels, sample is not None)
    if sample is None:
        return
    if device.memory_bytes is not None:
        yield Sample("seatrial_device_memory_bytes", labels, device.memory_bytes)
    if device.power_limit_w is not None:
        yield Sample("seatrial_device_power_limit_watts", labels, device.power_limit_w)
    if sample.HasField("clock_events"):
        yield Sample("seatrial_device_slowdown", labels, bool(sample.clock_events & families.SLOWDOWN_BITS))
    yield from _read(sample, families.DEVICE_READINGS, labels)


def _of_traffic(counters: Iterable[types_pb2.Traffic], frame_s: float, labels: Labels) -> Iterator[Sample]:
    for each in counters:
        if abs(frame_s - each.monotonic_s) < _TRAFFIC_FRESH_S and len(each.name) <= _MAX_LABEL_CHARACTERS:
            if each.name.startswith("/"):
                yield from _read(each, families.MOUNT_READINGS, labels | {"mount": each.name})
            else:
                yield from _read(each, families.PORT_READINGS, labels | {"port": each.name})


def _read(message: Message, readings: Iterable[families.Reading], labels: Labels) -> Iterator[Sample]:
    for field, name, _, factor in readings:
        if message.HasField(field) and math.isfinite(value := getattr(message, field)):
            yield Sample(name, labels, round(value * factor, 4))


def _labels(**values: object) -> Labels:
    return {name: str(value)[:_MAX_LABEL_CHARACTERS] for name, value in values.items() if value}


def _marked(simulated: bool) -> Labels:
    return {"simulated": "true"} if simulated else {}


class _Page:
    """Samples come node by node, and the format wants them family by family."""

    def __init__(self, helps: dict[str, str]) -> None:
        self._helps = helps
        self._samples: dict[str, list[Sample]] = defaultdict(list)
        self._encoded: dict[str, list[bytes]] = defaultdict(list)
        self.waiting = 0

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self._samples[sample.name].append(sample)
            self.waiting += 1

    def encode(self) -> None:
        for name, samples in self._samples.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            family = _Family(name.removesuffix("_total"), self._helps[name], kind)
            family.samples = samples
            text, pieces = generate_latest(family), self._encoded[name]
            pieces.append(text.split(b"\n", 2)[2] if pieces else text)  # HELP and TYPE come once
        self._samples.clear()
        self.waiting = 0

    def finish(self) -> list[bytes]:
        self.encode()
        return [piece for name in sorted(self._encoded) for piece in self._encoded[name]]


class _Family(Metric):
    def collect(self) -> list[Metric]:
        return [self]
