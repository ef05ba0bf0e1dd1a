"""The findings of the health checks, open and cleared, the newest first."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll

from seatrial_analysis.health.records import Alert, AlertList
from seatrial_tui.alerts import past_details, past_line
from seatrial_tui.feed import Feed, Picture
from seatrial_tui.screens.base import Lines
from seatrial_tui.screens.controls import Controls
from seatrial_tui.widgets.rows import Rows


class HistoryScreen(Controls):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("a", "acknowledge", "ack")]
    AUTO_FOCUS = "#history"

    def __init__(self, feed: Feed, *, node: str = "", card: str = "") -> None:
        """Of the fleet, a node, or the card with that serial number or UUID."""
        super().__init__(feed, f"history > {f'card {card}' if card else node}" if card or node else "history")
        self._of_nodes, self._card = [node] if node else [], card
        self._alerts: Rows[Alert] = Rows(past_line, lambda alert: alert.id, id="history", opens=not card)
        self._listed_for: object = None

    def body(self) -> ComposeResult:
        yield self._alerts
        yield VerticalScroll(Lines(id="story"), classes="panel", id="details")

    def present(self, picture: Picture) -> None:
        # One that opens and clears between two pictures is rare enough to wait for the next change.
        if picture.alerts is not self._listed_for:
            self.ask(
                "history",
                lambda client: client.alerts(history=True, nodes=self._of_nodes, card=self._card),
                lambda listed: self._take(listed, picture),
                quiet=True,
            )

    def action_acknowledge(self) -> None:
        self.acknowledge(self._alerts.current)

    def _take(self, listed: AlertList, picture: Picture) -> None:
        self._listed_for = picture.alerts
        self._alerts.empty = "The health checks have found nothing yet."
        self._alerts.border_title = f"findings: {'the newest ' * listed.more}{len(listed.alerts):,}"
        self._alerts.show(listed.alerts)
        self._alerts.refresh()

    @on(Rows.Moved)
    def _describe(self) -> None:
        alert = self._alerts.current
        self.query_one("#story", Lines).show(past_details(alert) if alert else [])

    @on(Rows.Chosen)
    def _narrow(self) -> None:
        if (alert := self._alerts.current) and not self._card:
            if card := alert.finding.serial or alert.finding.uuid:
                self.app.push_screen(HistoryScreen(self.feed, card=card))
            elif not self._of_nodes:
                self.app.push_screen(HistoryScreen(self.feed, node=alert.node))
