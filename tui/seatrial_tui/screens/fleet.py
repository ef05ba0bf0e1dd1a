"""Every device, the counts, and the findings, worst first."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Input

from seatrial_analysis.findings import Finding
from seatrial_analysis.live import Health, NodeView
from seatrial_analysis.tallies import cause_tally
from seatrial_analysis.wording import count
from seatrial_tui.alerts import open_details, open_line
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import NO_RUNS, badge, bar, is_on_node, line, mark, plain, progress_of, time_left
from seatrial_tui.screens.base import Lines
from seatrial_tui.screens.controls import Controls
from seatrial_tui.screens.dialogs import Page
from seatrial_tui.screens.node import NodeScreen
from seatrial_tui.tiles import HEALTHS, Metric
from seatrial_tui.widgets.heatmap import HeatMap
from seatrial_tui.widgets.rows import Rows

_TROUBLE = "faulty warning offline"
_FIGURES = "(figures: utilisation, temperature, share of the power limit)"
_LEGENDS = {
    Metric.HEALTH: "",
    Metric.UTILISATION: "▁ idle to █ 100%",
    Metric.TEMPERATURE: "▁ 20 °C to █ 95 °C",
    Metric.POWER: "▁ none to █ the limit",
}


class Filter:
    """Words that are states, and words that a name must hold. Any one of each kind will do."""

    def __init__(self, text: str) -> None:
        words = text.lower().replace(",", " ").split()
        self._states = {word for word in words if word in HEALTHS}
        self._codes = [HEALTHS.index(Health(state)) for state in self._states]
        self._names = [word for word in words if word not in self._states]

    def nodes(self, nodes: Sequence[NodeView]) -> Sequence[NodeView]:
        if self._codes:
            nodes = [node for node in nodes if any(code in node.healths for code in self._codes)]
        return [node for node in nodes if self._names_it(node.name)] if self._names else nodes

    def findings(self, findings: Sequence[Finding]) -> Sequence[Finding]:
        if self._states:
            findings = [each for each in findings if self._states & {each.state.value, each.kind.value}]
        return [each for each in findings if self._names_it(each.subject)] if self._names else findings

    def _names_it(self, subject: str) -> bool:
        subject = subject.lower()
        return any(name in subject or name.partition("/")[0] == subject for name in self._names)


class FleetScreen(Controls):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "acknowledge", "ack"),
        Binding("m", "next_metric", "metric"),
        Binding("slash", "filter", "filter", priority=True),
        Binding("exclamation_mark", "only_trouble", "trouble", show=False),
        Binding("escape", "clear_filter", "clear", show=False),
    ]
    AUTO_FOCUS = "#findings"

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed, "fleet")
        self._map = HeatMap()
        self._findings: Rows[Finding] = Rows(
            lambda each: open_line(each, feed.picture),
            lambda each: (each.subject, each.kind, each.part),
            id="findings",
        )
        self._filter = Input(placeholder="names, and states: " + " ".join(Health), compact=True, id="filter")
        self._mapped: object = None
        self._listed: object = None
        self._labels: tuple[Text, Text] | None = None

    def body(self) -> ComposeResult:
        yield Lines(id="counts", classes="line")
        yield Lines(id="activity", classes="line")
        self._filter.display = False
        yield self._filter
        self._map.add_class("panel")
        yield Container(self._map, self._findings, id="fleet")

    def present(self, picture: Picture) -> None:
        self.query_one("#activity", Lines).show(_activity(picture))
        self._list_findings(picture)
        heard = picture.heard_s is not None
        basis = (picture.nodes, heard, picture.stale, self._filter.value, self._map.metric)
        if basis == self._mapped:
            return
        self._mapped = basis
        self.query_one("#counts", Lines).show(_counts(picture))
        self._map.show(Filter(self._filter.value).nodes(picture.nodes), stale=picture.stale)
        self._label_map()

    def _list_findings(self, picture: Picture) -> None:
        """It repaints the whole list, so it is left alone while only readings change."""
        basis = (picture.findings, picture.alerts, picture.maintenance, self._filter.value)
        if basis == self._listed:
            return
        self._listed, shown = basis, Filter(self._filter.value).findings(picture.findings)
        self._findings.empty = "Nothing matches the filter." if self._filter.value else "No findings."
        self._findings.show(shown)
        self._findings.border_title = line(f"findings: {len(shown):,}", cause_tally(shown))
        self._findings.refresh()

    @on(HeatMap.Moved)
    def _label_map(self) -> None:
        metric, layout = self._map.metric, self._map.tiles
        each = layout.nodes_per_tile
        scale = f"a tile is the worst of {count(each, 'node')}" if each else ""
        title = line(plain(metric, "bold"), _LEGENDS[metric] if layout.tile_width else _FIGURES, scale)
        subtitle = plain(self._map.selection() if self._map.has_focus else "")
        # Setting either repaints the whole map.
        if (title, subtitle) != self._labels:
            self._labels = self._map.border_title, self._map.border_subtitle = title, subtitle

    @on(HeatMap.Opened)
    def _open_device(self, opened: HeatMap.Opened) -> None:
        self.app.push_screen(NodeScreen(self.feed, opened.subject))

    @on(Rows.Chosen)
    def _open_finding(self) -> None:
        if (finding := self._findings.current) and not is_on_node(finding):
            self.app.push_screen(Page(self.feed, "fleet > finding", open_details(finding, self.feed.picture)))
        elif finding:
            self.app.push_screen(NodeScreen(self.feed, finding.subject, finding.uuid))

    @on(Input.Changed)
    def _filter_changed(self) -> None:
        self.update_view()

    @on(Input.Submitted)
    def _filter_done(self) -> None:
        self._filter.display = bool(self._filter.value)
        (self._findings if self._findings.items else self._map).focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self.focused is not self._filter

    def action_acknowledge(self) -> None:
        if finding := self._findings.current:
            self.acknowledge(self.feed.picture.alerts.get(finding))

    def action_next_metric(self) -> None:
        metrics = list(Metric)
        self._map.metric = metrics[(metrics.index(self._map.metric) + 1) % len(metrics)]
        self.update_view()

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter)  # at once, so that what is typed next goes there

    def action_only_trouble(self) -> None:
        self._filter.value = "" if self._filter.value == _TROUBLE else _TROUBLE
        self._filter.display = bool(self._filter.value)

    def action_clear_filter(self) -> None:
        self._filter.value, self._filter.display = "", False
        self._findings.focus()


def _counts(picture: Picture) -> Text:
    if not picture.nodes:
        return plain(
            "" if picture.heard_s is None else "No node has registered: start `seatrial agent` on each."
        )
    healths = b"".join([node.healths for node in picture.nodes])
    kinds = {"GPU": 0, "CPU device": 0}
    for node in picture.nodes:
        kinds["CPU device" if node.labels and node.labels[0].startswith("cpu") else "GPU"] += len(node.labels)
    sizes = ", ".join(
        [count(len(picture.nodes), "node"), *(count(n, kind) for kind, n in kinds.items() if n)]
    )
    tallies = [(health, healths.count(code)) for code, health in enumerate(HEALTHS)]
    return line(sizes, *(plain(f"{mark(h)[0]} {n:,} {h}", mark(h)[1]) for h, n in tallies if n))


def _activity(picture: Picture) -> Text:
    runs = [picture.runs[number] for number in sorted(picture.runs)]
    if not runs:
        return plain("" if picture.heard_s is None else NO_RUNS, "dim")
    run = next((each for each in runs if not each.state.ended), runs[-1])
    if run.state.ended:
        return line(f"run {run.id} {run.plan}", badge(run.verdict or run.state))
    stage = next((each for each in run.stages if each.activity), None)
    doing = f"{stage.name}: {stage.activity}" if stage else ""
    return line(f"run {run.id} {run.plan}", bar(progress_of(run), 10), time_left(run), doing)
