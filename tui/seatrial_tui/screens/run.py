"""One run: its stages, its findings, and its tasks."""

from dataclasses import dataclass
from textwrap import wrap
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from seatrial_analysis.findings import STORAGE, SWITCH, Finding, Kind
from seatrial_analysis.results import RunDetail, RunSummary, TaskState, TaskStatus
from seatrial_analysis.tallies import cause_tally, open_first, retest_tally
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.look import (
    badge,
    cell,
    devices_of,
    finding_details,
    finding_line,
    identity_line,
    is_on_node,
    line,
    plain,
    time_left,
)
from seatrial_tui.screens.base import Lines
from seatrial_tui.screens.controls import Controls
from seatrial_tui.screens.dialogs import Page
from seatrial_tui.screens.following import Following
from seatrial_tui.screens.links import LinksScreen
from seatrial_tui.screens.models import ModelsScreen
from seatrial_tui.screens.node import NodeScreen
from seatrial_tui.screens.series import SeriesScreen
from seatrial_tui.screens.storage import StorageScreen
from seatrial_tui.stage_lines import progress_lines, result_lines
from seatrial_tui.widgets.rows import Rows

_TASK_ORDER = (TaskState.FAILED, TaskState.RUNNING, TaskState.PENDING, TaskState.STOPPED, TaskState.SUCCEEDED)
_INDENT = "    "
_STAGE_SHARE = 0.3  # of the screen's height


@dataclass(frozen=True)
class Remark:
    """A finding, a line of one that is expanded, a note, or what a retest settled."""

    finding: Finding | None
    text: Text | None = None

    def draw(self) -> Text:
        return finding_line(self.finding) if self.finding and self.text is None else self.text or Text()


class RunScreen(Controls):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("c", "chart", "chart"),
        Binding("m", "links", "links"),
        Binding("t", "storage", "storage"),
        Binding("r", "results", "results"),
        # Whichever panel has the focus: over a slow link, a key can overtake a change of it.
        Binding("s", "stop_task", "stop"),
        Binding("d", "delete_task", "delete"),
        Binding("S", "stop_run", show=False),
        Binding("o", "node", show=False),
        Binding("b", "models", show=False),
    ]

    def __init__(self, feed: Feed, number: int) -> None:
        super().__init__(feed, f"runs > {number}")
        self._number = number
        self._following = Following(self, self._take)
        self._detail: RunDetail | None = None
        self._expanded: set[tuple[str, str]] = set()
        self._remarks: Rows[Remark] = Rows(Remark.draw, _remark_key, id="remarks", empty="No findings.")
        self._tasks: Rows[TaskStatus] = Rows(
            _task_line, lambda task: task.number, id="tasks", empty="No tasks."
        )

    def body(self) -> ComposeResult:
        yield Lines(id="stages")
        self._remarks.border_title, self._tasks.border_title = "findings", "tasks"
        yield Container(self._remarks, self._tasks, id="run")

    def present(self, picture: Picture) -> None:
        if run := picture.runs.get(self._number):
            self._following.follow(run)
            judgement = self._detail.judgement if self._detail else None
            verdicts = {stage.name: stage.verdict for stage in judgement.stages} if judgement else {}
            retest = [plain(tally, "bold")] if judgement and (tally := retest_tally(judgement)) else []
            room = self.size.width, int(self.size.height * _STAGE_SHARE)
            stages = progress_lines(run.stages, verdicts, *room)
            self.query_one("#stages", Lines).show([_heading(run), *retest, *stages])
        else:
            self.query_one("#stages", Lines).show(plain("This run was deleted." if self._detail else "…"))

    def changed(self) -> None:
        self._following.forget()
        self.update_view()

    def _take(self, detail: RunDetail) -> None:
        self._detail = detail
        self._tasks.show(sorted(detail.tasks, key=lambda task: _TASK_ORDER.index(task.state)))
        self._remarks.border_title = line("findings", cause_tally(detail.judgement.findings))
        self._list_remarks()
        self.update_view()

    def _list_remarks(self) -> None:
        assert self._detail
        width = max(20, self._remarks.size.width - len(_INDENT))
        remarks = [
            Remark(None, line(badge(each.resolution, 10), each.earlier.subject, each.text, gap=" "))
            for each in open_first(self._detail.judgement.follow_ups)
        ]
        for finding in self._detail.judgement.findings:
            remarks.append(Remark(finding))
            if (finding.subject, finding.kind) in self._expanded:
                for text in (plain(finding.reason), *finding_details(finding), identity_line(finding)):
                    remarks += [Remark(finding, plain(_INDENT + part)) for part in wrap(text.plain, width)]
        notes = [
            line(cell(plain("  note", "dim"), 10), n.subject, n.text, gap=" ")
            for n in self._detail.judgement.notes
        ]
        self._remarks.show([*remarks, *(Remark(None, note) for note in notes)])

    @on(Rows.Chosen, "#remarks")
    def _expand(self) -> None:
        if (remark := self._remarks.current) and remark.finding:
            self._remarks.select(_remark_key(Remark(remark.finding)))
            self._expanded ^= {(remark.finding.subject, remark.finding.kind)}
            self._list_remarks()
        elif remark:
            self.app.push_screen(Page(self.feed, f"{self.place} > note", [remark.draw()]))

    @on(Rows.Chosen, "#tasks")
    def _read_log(self) -> None:
        if task := self._tasks.current:
            log = [plain(each.expandtabs()) for each in task.log.splitlines()] or [
                plain("Only a failed task keeps a log.", "dim")
            ]
            heading = [_task_line(task), plain(f"nodes: {', '.join(task.nodes) or 'none'}"), Text()]
            self.app.push_screen(Page(self.feed, f"{self.place} > task {task.number}", [*heading, *log]))

    @property
    def _finding(self) -> Finding | None:
        return self._remarks.current.finding if self._remarks.current else None

    def action_links(self) -> None:
        self.app.push_screen(LinksScreen(self.feed, self._number, self._finding))

    def action_storage(self) -> None:
        self.app.push_screen(StorageScreen(self.feed, self._number, self._finding))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "storage" or bool(self._storage_stages)

    @property
    def _storage_stages(self) -> set[str]:
        stages = self._detail.judgement.stages if self._detail else ()
        return {each.name for each in stages if each.storage}

    def action_results(self) -> None:
        lines = list(result_lines(self._detail)) if self._detail else []
        self.app.push_screen(Page(self.feed, f"{self.place} > results", lines or [plain("No results yet.")]))

    def action_chart(self) -> None:
        finding = self._finding
        if finding and (finding.kind is Kind.LINK or finding.subject.startswith(SWITCH)):
            self.action_links()
        elif finding and (finding.subject.startswith(STORAGE) or finding.stage in self._storage_stages):
            self.action_storage()
        elif finding and finding.stage and is_on_node(finding):
            self.app.push_screen(SeriesScreen(self.feed, self._number, finding.stage, finding.subject))
        else:
            self.notify("Choose a finding on a card or node that was measured.")

    def action_node(self) -> None:
        if (finding := self._finding) and is_on_node(finding):
            self.app.push_screen(NodeScreen(self.feed, finding.subject, finding.uuid))

    def action_models(self) -> None:
        self.app.push_screen(ModelsScreen(self.feed, self._number))

    def action_stop_run(self) -> None:
        if run := self.feed.picture.runs.get(self._number):
            self.stop_run(run)

    def action_stop_task(self) -> None:
        if task := self._tasks.current:
            self.stop_task(self._number, task)

    def action_delete_task(self) -> None:
        if task := self._tasks.current:
            self.delete_task(self._number, task)


def _remark_key(remark: Remark) -> tuple[object, ...]:
    finding = remark.finding
    return (finding and (finding.subject, finding.kind, finding.stage)), remark.text and remark.text.plain


def _heading(run: RunSummary) -> Text:
    return line(plain(run.plan, "bold"), badge(run.verdict or run.state), time_left(run), devices_of(run))


def _task_line(task: TaskStatus) -> Text:
    nodes = task.nodes[0] + (f" +{len(task.nodes) - 1}" if len(task.nodes) > 1 else "") if task.nodes else ""
    what = f"{'retest: ' if task.purpose == 'confirm' else ''}{task.title} on {task.devices}"
    return line(
        cell(str(task.number), 4), badge(task.state, 11), cell(nodes, 12), task.message or what, gap=" "
    )
