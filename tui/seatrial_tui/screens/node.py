"""One node and its cards: what is wrong and what to do, live charts, and its past."""

from collections import deque
from collections.abc import Iterator
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll

from seatrial_analysis.findings import Finding, Kind, node_of
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.live import NodeDetail
from seatrial_analysis.telemetry import CLOCK_EVENT_NAMES, ClockEvent, DeviceSample, Frame
from seatrial_analysis.wording import figure
from seatrial_tui.alerts import open_details
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import badge, cell, clock, line, mark, plain
from seatrial_tui.screens.base import Lines
from seatrial_tui.screens.controls import Controls
from seatrial_tui.screens.history import HistoryScreen
from seatrial_tui.screens.series import SeriesScreen
from seatrial_tui.tiles import health_at
from seatrial_tui.widgets.chart import Chart, Curve
from seatrial_tui.widgets.rows import Rows

_HISTORY_S = 300
_LEAST_SPAN_S = 30
# Each chart's field, title, and the least range that it covers.
_CHARTS = {
    "utilization_percent": ("load %", (0, 100)),
    "temperature_c": ("temperature °C", (30, 90)),
    "power_w": ("power W", (0, 0)),
}
DeviceRow = tuple[Device, str]  # with its health


class NodeScreen(Controls):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "acknowledge", "ack"),
        Binding("c", "chart", "chart"),
        Binding("p", "past", "past"),
        Binding("M", "maintenance", show=False),
    ]
    AUTO_FOCUS = "#devices"

    def __init__(self, feed: Feed, subject: str, uuid: str | None = None) -> None:
        self._node, _, self._wanted_label = subject.partition("/")
        super().__init__(feed, f"fleet > {self._node}")
        self._wanted_uuid = uuid
        self._detail: NodeDetail | None = None
        self._frames: deque[Frame] = deque()
        self._findings: list[Finding] = []
        self._devices: Rows[DeviceRow] = Rows(
            _device_line, lambda row: row[0].uuid, id="devices", empty="none"
        )

    def body(self) -> ComposeResult:
        yield Horizontal(
            self._devices, VerticalScroll(Lines(id="facts"), classes="panel", id="about"), id="node"
        )
        yield Horizontal(*(Chart(id=field) for field in _CHARTS), id="charts")

    def present(self, picture: Picture) -> None:
        first = self._detail is None
        self.ask("node", lambda client: client.node(self._node, history=first), self._take, quiet=True)
        self._draw()

    def failed(self, topic: str, message: str, *, quiet: bool) -> None:
        super().failed(topic, message, quiet=quiet)
        if self._detail is None:
            self.query_one("#facts", Lines).show(plain(message))

    def action_acknowledge(self) -> None:
        """The first in view that is not acknowledged yet."""
        alerts = [alert for each in self._findings if (alert := self.feed.picture.alerts.get(each))]
        self.acknowledge(min(alerts, key=lambda alert: alert.acknowledged_at is not None, default=None))

    def action_past(self) -> None:
        self.app.push_screen(HistoryScreen(self.feed, node=self._node))

    def action_maintenance(self) -> None:
        self.switch_maintenance(self._node)

    def action_chart(self) -> None:
        row = self._devices.current
        subjects = (self._node, f"{self._node}/{row[0].label}" if row else "")
        charted = [
            (run.run, each.state is not None, each.subject != self._node, each.stage, each.subject)
            for run in (self._detail.results if self._detail else ())
            for each in run.results
            if each.subject in subjects and each.peers_value is not None
        ]
        charted += [
            (run.run, True, True, each.stage or "", each.subject)
            for run in (self._detail.results if self._detail else ())
            for each in run.findings
            if each.subject in subjects and each.kind is Kind.STRAGGLER
        ]
        if charted:
            run, _, _, stage, subject = max(charted)
            self.app.push_screen(SeriesScreen(self.feed, run, stage, subject))
        else:
            self.notify("No run has measured it yet.")

    def _take(self, detail: NodeDetail) -> None:
        first, self._detail = self._detail is None, detail
        for frame in (*detail.history, *filter(None, [detail.status.frame])):
            if self._frames and frame.monotonic_s < self._frames[-1].monotonic_s - _LEAST_SPAN_S:
                self._frames.clear()  # it has rebooted
            if not self._frames or frame.monotonic_s > self._frames[-1].monotonic_s:
                self._frames.append(frame)
        while self._frames and self._frames[0].monotonic_s < self._frames[-1].monotonic_s - _HISTORY_S:
            self._frames.popleft()
        self._list_devices()
        for device, _ in self._devices.items if first else ():
            if device.label == self._wanted_label or device.uuid == self._wanted_uuid:
                self._devices.select(device.uuid)
        self._draw()

    def _list_devices(self) -> None:
        inventory = self._detail.status.inventory if self._detail else None
        view = next((node for node in self.feed.picture.nodes if node.name == self._node), None)
        healths = dict(zip(view.labels, map(health_at, view.healths), strict=False)) if view else {}
        self._devices.show(
            [(each, healths.get(each.label, "untested")) for each in inventory.devices] if inventory else []
        )

    @on(Rows.Chosen)
    def _chosen(self) -> None:
        self.action_chart()

    @on(Rows.Moved)
    def _draw(self) -> None:
        device = self._devices.current[0] if self._devices.current else None
        subject = f"{self._node}/{device.label}" if device else self._node
        listed = {f"{self._node}/{each.label}" for each, _ in self._devices.items} - {subject}
        self._findings = [
            finding
            for finding in self.feed.picture.findings
            if node_of(finding.subject) == self._node and finding.subject not in listed
        ]
        self.query_one("#about").border_title = plain(subject, "bold")
        if self._detail:
            self.query_one("#facts", Lines).show(
                _facts(self._detail, device, subject, self._findings, self.feed.picture)
            )
        for field, (title, span) in _CHARTS.items():
            self._chart(self.query_one(f"#{field}", Chart), device, field, title, span)

    def _chart(
        self, chart: Chart, device: Device | None, field: str, title: str, span: tuple[float, float]
    ) -> None:
        now_s = self._frames[-1].monotonic_s if self._frames else 0.0
        points = [
            (frame.monotonic_s - now_s, value)
            for frame in self._frames
            for sample in frame.devices
            if device and sample.uuid == device.uuid and (value := getattr(sample, field)) is not None
        ]
        live = self._detail and self._detail.status.online and not self.feed.picture.stale
        chart.border_title = plain(f"{title}: {points[-1][1]:.0f}" if points and live else title)
        oldest_s = -max(_LEAST_SPAN_S, _LEAST_SPAN_S * -(points[0][0] // _LEAST_SPAN_S) if points else 0)
        span = (0, device.power_limit_w or 0) if device and field == "power_w" else span
        curve = Curve([x for x, _ in points], [y for _, y in points])
        chart.draw([curve], {oldest_s: f"{oldest_s:.0f} s", 0: "now" if live else "last"}, span=span)


def _device_line(row: DeviceRow) -> Text:
    return line(plain(*mark(row[1])), row[0].label, gap=" ")


def _facts(
    detail: NodeDetail, device: Device | None, subject: str, findings: list[Finding], picture: Picture
) -> Iterator[Text]:
    def fact(name: str, *parts: str | Text | None) -> Text:
        return line(cell(plain(name, "dim"), 9), line(*filter(None, parts), gap=", ") or "-", gap=" ")

    status = detail.status
    for finding in findings:
        yield from (*open_details(finding, picture), Text())
    if period := picture.maintenance.get(status.name):
        until = f"until {clock(period.until)}" if period.until else None
        yield fact(
            "node", f"in maintenance since {clock(period.since)}", until, f"by {period.by}", period.reason
        )
    if not status.online:
        seen = (
            f"last seen {clock(status.last_seen_at, seconds=True)}" if status.last_seen_at else "never seen"
        )
        yield fact("node", badge("offline"), seen)
    elif status.frame and status.frame.error:
        yield fact("node", plain(status.frame.error, "red"))
    if device and status.inventory:
        sample = (
            next((each for each in status.frame.devices if each.uuid == device.uuid), None)
            if status.frame
            else None
        )
        if device.kind is DeviceKind.GPU:
            yield fact("card", device.model, f"serial {device.serial or 'unknown'}")
            yield fact("identity", device.uuid, device.pci)
            yield fact(
                "software", *(f"{name} {version}" for name, version in status.inventory.versions.items())
            )
        else:
            yield fact("CPU", device.model, f"cores {' '.join(map(str, device.cores))}")
        if sample and device.kind is DeviceKind.GPU:
            yield fact("now", *_readings(sample))
            yield fact("throttle", *_throttle_reasons(sample))
            yield fact("processes", detail.processes.get(device.uuid, "none"))
    results = [
        (run, each)
        for run in reversed(detail.results)
        for each in run.results
        if each.subject in (subject, status.name)
    ]
    for number, (run, each) in enumerate(results):
        peers = f" ({each.title})" if each.peers_value is None else f" (peers {figure(each.peers_value)})"
        value = "no value" if each.value is None else f"{figure(each.value)} {each.unit}{peers}"
        value = value if each.unit else each.title  # a finding that a retest settled
        yield fact(
            "" if number else "results",
            line(plain(*mark(each.state or "ok")), f"run {run.run} {each.stage}: {value}", gap=" "),
        )
    for number, note in enumerate(detail.notes):
        yield fact("" if number else "notes", note.subject.partition("/")[2], note.text)
    for number, logged in enumerate(reversed(detail.log_events)):
        yield fact("" if number else "kernel", f"{clock(logged.at)} ({logged.origin}) {logged.text}")
    for number, event in enumerate(reversed(detail.events)):
        yield fact("" if number else "events", f"{clock(event.at, day=False, seconds=True)} {event.text}")


def _readings(sample: DeviceSample) -> Iterator[str | Text]:
    if sample.error:
        yield plain(sample.error, "bold red")
    if sample.sm_clock_mhz is not None:
        yield f"{sample.sm_clock_mhz} MHz"
    if sample.memory_used_bytes is not None:
        yield f"{sample.memory_used_bytes / 2**30:.1f} GiB"
    if sample.pcie_generation and sample.pcie_width:
        yield f"PCIe {sample.pcie_generation} x{sample.pcie_width}"
    if sample.ecc_corrected is not None:
        yield f"ECC {sample.ecc_corrected} corrected, {sample.ecc_uncorrected} not"


def _throttle_reasons(sample: DeviceSample) -> list[str | Text]:
    if sample.clock_events is None:
        return ["unknown"]
    faults = sum(ClockEvent)
    reasons = [(bit, name) for bit, name in CLOCK_EVENT_NAMES.items() if sample.clock_events & bit]
    return [plain(f"! {name}", "bold red") if bit & faults else name for bit, name in reasons] or ["none"]
