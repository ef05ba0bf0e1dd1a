"""Pick a cluster and a plan, see what that would take, and start it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import TextArea

from seatrial_analysis.checks import Check
from seatrial_analysis.live import Template
from seatrial_analysis.results import Cluster, RunPreview, RunSummary
from seatrial_analysis.wording import count, duration
from seatrial_proto.client import Client
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import badge, cell, devices_of, line, plain
from seatrial_tui.screens.base import Lines, View
from seatrial_tui.screens.run import RunScreen
from seatrial_tui.widgets.rows import Rows

_ALL_NODES = Cluster("")
_EDITED = "edited"


@dataclass(frozen=True)
class Helpers:
    """What the command lends the dashboard."""

    check_cluster: Callable[[Client, str | None], Sequence[Check]]
    files_of_plan: Callable[[str], Mapping[str, str]]


class PlanEditor(View):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "done", "done", priority=True)]

    def __init__(self, feed: Feed, text: str, then: Callable[[str], None]) -> None:
        super().__init__(feed, "new run > edit the plan")
        self._area, self._then = TextArea(text, theme="css", compact=True, highlight_cursor_line=False), then

    def body(self) -> ComposeResult:
        yield self._area

    def action_done(self) -> None:
        self._then(self._area.text)
        self.app.pop_screen()


class NewRunScreen(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "test", "test"),
        Binding("e", "edit", "edit"),
        Binding("s", "start", "start"),
    ]
    AUTO_FOCUS = "#plans"

    def __init__(self, feed: Feed, helpers: Helpers) -> None:
        super().__init__(feed, "new run")
        self._helpers = helpers
        self._clusters: Rows[Cluster] = Rows(
            _cluster_line, lambda each: each.name, id="clusters", opens=False
        )
        self._plans: Rows[Template] = Rows(_plan_line, lambda each: each.name, id="plans", opens=False)
        self._listed = False
        self._previewed: object = None
        self._preview: list[Text] = []
        self._checks: dict[str, list[Text]] = {}  # by cluster

    def body(self) -> ComposeResult:
        self._clusters.border_title, self._plans.border_title = "cluster", "plan"
        yield Horizontal(self._clusters, self._plans, id="choices")
        yield VerticalScroll(Lines(id="preview"), classes="panel")

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        self._listed, self._previewed = False, None

    def present(self, picture: Picture) -> None:
        if not self._listed:
            self.ask(
                "lists", lambda client: (client.clusters(), client.templates()), self._take_lists, quiet=True
            )
        self._update_preview()

    def _take_lists(self, lists: tuple[list[Cluster], list[Template]]) -> None:
        self._listed = True
        self._clusters.show([_ALL_NODES, *lists[0]])
        edited = [each for each in self._plans.items if each.name == _EDITED]
        self._plans.show([*sorted(lists[1], key=lambda each: each.name != "quick"), *edited])

    @on(Rows.Moved)
    def _update_preview(self) -> None:
        cluster, plan = self._clusters.current, self._plans.current
        if cluster is None or plan is None:
            return
        wanted = cluster, plan, len(self.feed.picture.nodes), len(self.feed.picture.findings)

        def preview(client: Client) -> list[Text]:
            files = self._helpers.files_of_plan(plan.text)
            return list(
                _preview_lines(client.preview_run(plan.text, cluster=cluster.name or None, files=files))
            )

        def take(lines: list[Text]) -> None:
            self._previewed, self._preview = wanted, lines
            self._update_preview()

        if wanted != self._previewed:
            self.ask("preview", preview, take, quiet=True)
        self.query_one("#preview", Lines).show([*self._checks.get(cluster.name, ()), *self._preview])

    def failed(self, topic: str, message: str, *, quiet: bool) -> None:
        if topic == "preview":
            self._preview = [plain(f"X {message}", "bold red")]
            self.query_one("#preview", Lines).show(self._preview)
        elif topic == "test":
            self._checks.clear()
        super().failed(topic, message, quiet=quiet)

    def action_test(self) -> None:
        name = self._clusters.current.name if self._clusters.current else ""

        def take(checks: Sequence[Check]) -> None:
            self._checks[name] = [*(each for check in checks for each in _check_lines(check)), Text()]
            self._update_preview()

        self._checks[name] = [plain("Testing…"), Text()]
        self._update_preview()
        self.ask("test", lambda client: self._helpers.check_cluster(client, name or None), take)

    def action_edit(self) -> None:
        def edited(text: str) -> None:
            if plan and text != plan.text:
                others = [each for each in self._plans.items if each.name != _EDITED]
                self._plans.show(
                    [*others, replace(plan, name=_EDITED, description="Your own changes", text=text)]
                )
                self._plans.select(_EDITED)

        if plan := self._plans.current:
            self.app.push_screen(PlanEditor(self.feed, plan.text, edited))

    def action_start(self) -> None:
        cluster, plan = self._clusters.current, self._plans.current
        if cluster and plan:

            def start(client: Client) -> RunSummary:
                files = self._helpers.files_of_plan(plan.text)
                return client.start_run(plan.text, cluster=cluster.name or None, files=files)

            self.ask("start", start, lambda run: self.app.push_screen(RunScreen(self.feed, run.id)))


def _cluster_line(cluster: Cluster) -> Text:
    return (
        line(cluster.name, plain(count(len(cluster.hosts), "node"), "dim"))
        if cluster.name
        else plain("all nodes")
    )


def _plan_line(plan: Template) -> Text:
    return line(cell(plan.name, 10), plain(plan.description, "dim"), gap=" ")


def _preview_lines(preview: RunPreview) -> Iterator[Text]:
    estimate = plain(f"About {duration(preview.run.estimated_s or 0)}", "bold")
    yield line(
        estimate,
        f"on {devices_of(preview.run)},",
        "from earlier runs" if preview.learned else "from the plan alone",
        gap=" ",
    )
    yield from (plain(f"! {note.text}", "magenta") for note in preview.notes)
    for each in preview.tasks:
        tasks = f"{each.tasks} x {count(each.devices, 'device')}"
        yield line(
            cell(each.stage, 14), cell(each.title, 28), cell(tasks, 17), duration(each.seconds), gap=" "
        )


def _check_lines(check: Check) -> Iterator[Text]:
    subject = f"{check.subject}:" if check.subject else ""
    yield line(
        badge(check.status, 9), subject, check.detail, f"[{check.code}]" if check.code else "", gap=" "
    )
    if check.remedy:
        yield plain(f"          {check.remedy}", "dim")
