"""What an operator changes. All asks first, but for an acknowledgement that the same key can restore."""

from collections.abc import Callable

from seatrial_analysis.health.records import Alert
from seatrial_analysis.results import RunSummary, TaskStatus
from seatrial_proto.client import Client
from seatrial_tui.screens.base import View
from seatrial_tui.screens.dialogs import Confirm


class Controls(View):
    def changed(self) -> None:
        """Called once the collector has done it."""

    def stop_run(self, run: RunSummary) -> None:
        if run.state.ended:
            self.notify(f"Run {run.id} has already ended.")
        else:
            question = f"Stop run {run.id}? Its results so far are kept, and the rest will be untested."
            self._confirm(question, lambda client: client.stop_run(run.id))

    def delete_run(self, run: RunSummary) -> None:
        if run.state.ended:
            question = f"Delete run {run.id} and all its evidence? This cannot be undone."
            self._confirm(question, lambda client: client.delete_run(run.id))
        else:
            self.notify(f"Run {run.id} has not ended: stop it first.")

    def stop_task(self, run: int, task: TaskStatus) -> None:
        if task.state.ended:
            self.notify(f"Task {task.number} has already ended.")
        else:
            question = f"Stop task {task.number} ({task.title})? What it tests will be untested."
            self._confirm(question, lambda client: client.stop_task(run, task.number))

    def delete_task(self, run: int, task: TaskStatus) -> None:
        question = (
            f"Delete task {task.number} ({task.title})? It stops, and leaves the list and the figures. "
            "What it showed still counts in the verdict."
        )
        self._confirm(question, lambda client: client.delete_task(run, task.number))

    def acknowledge(self, alert: Alert | None) -> None:
        if alert is None or alert.cleared_at is not None:
            self.notify("Only an open finding of the health checks can be acknowledged.")
        elif alert.comment:
            question = f"Take back the acknowledgement, and lose its comment? {alert.comment}"
            self._confirm(question, lambda client: client.acknowledge([alert.id], undo=True))
        else:
            undo = alert.acknowledged_at is not None
            self.ask(
                "acknowledge",
                lambda client: client.acknowledge([alert.id], undo=undo),
                lambda _: self.changed(),
            )

    def switch_maintenance(self, node: str) -> None:
        if node in self.feed.picture.maintenance:
            self._confirm(f"End the maintenance of {node}?", lambda client: client.end_maintenance([node]))
        else:
            question = (
                f"Put {node} in maintenance? Until you end it, its findings alert nobody and drain nothing."
            )
            self._confirm(question, lambda client: client.start_maintenance([node]))

    def _confirm(self, question: str, call: Callable[[Client], object]) -> None:
        def answered(yes: bool | None) -> None:
            if yes:
                self.ask(question, call, lambda _: self.changed())

        self.app.push_screen(Confirm(question), answered)
