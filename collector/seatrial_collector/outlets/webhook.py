"""Tells a webhook the difference between the findings and what it has been told of them."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from seatrial_analysis.findings import gravity
from seatrial_analysis.wording import count
from seatrial_collector.outlets.outlet import Figure, Findings, Notebook
from seatrial_collector.outlets.posting import NotDelivered, Receiver
from seatrial_collector.outlets.webhook_message import Change, Event, Fields, compose, fields_of

# Findings that came and went while the receiver was away.
MAX_MISSED = 10_000
_PER_TURN = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Pace:
    look_s: float = 0.5
    gather_s: float = 2.0  # it doubles with each message of a storm
    longest_gather_s: float = 60.0
    retry_s: float = 2.0  # it doubles with each failure
    longest_retry_s: float = 300.0


@dataclass(frozen=True, slots=True)
class _Record:
    alert: Fields  # at its worst, since it last grew milder
    told: str | None = None  # the state and action that the receiver has heard of
    cleared: bool = False

    @property
    def event(self) -> Event | None:
        if self.told == _gist(self.alert):
            return Event.CLEARED if self.cleared else None
        if self.cleared:
            return Event.CLEARED if self.told else Event.CAME_AND_WENT
        return Event.WORSENED if self.told else Event.OPENED


class Webhook:
    def __init__(
        self, receiver: Receiver, findings: Findings, notebook: Notebook, pace: Pace | None = None
    ) -> None:
        self._receiver, self._findings, self._notebook = receiver, findings, notebook
        self._pace = pace or Pace()
        self._records = {int(key): _Record(**json.loads(text)) for key, text in notebook.entries.items()}
        self._news = asyncio.Event()
        self._sending: set[int] = set()
        self._delivered = self._failed = 0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow())
            tasks.create_task(self._tell())

    def figures(self) -> list[Figure]:
        return [
            Figure("seatrial_webhook_messages_total", "Messages that the webhook took.", self._delivered),
            Figure("seatrial_webhook_failures_total", "Tries that failed.", self._failed),
            Figure("seatrial_webhook_pending_changes", "Changes yet to be told.", len(self._changes())),
        ]

    async def _follow(self) -> None:
        """Apart from the telling, so that nothing is missed while the receiver is away."""
        revision = None
        while True:
            if revision != self._findings.revision:
                revision = self._findings.revision
                await self._take_note()
                if self._changes():
                    self._news.set()
            await asyncio.sleep(self._pace.look_s)

    async def _take_note(self) -> None:
        alerts = {alert.id: alert for alert in self._findings.open_alerts()}
        quiet = set(self._findings.maintenance)
        missed = sum(record.cleared and not record.told for record in self._records.values())
        for turn, number in enumerate(sorted({*alerts, *self._records}), 1):
            alert, record = alerts.get(number), self._records.get(number)
            if alert is None:
                if record is None or record.cleared:
                    continue
                unheard = not record.told and number not in self._sending
                if unheard and (record.alert["node"] in quiet or missed >= MAX_MISSED):
                    self._drop(number)
                else:
                    missed += unheard
                    self._keep(replace(record, cleared=True))
            elif alert.node in quiet:
                pass
            elif record is None:
                self._keep(_Record(fields_of(alert)))
            elif gravity(alert.finding.state, alert.finding.action) > gravity(
                record.alert["state"], record.alert["action"]
            ):
                self._keep(replace(record, alert=fields_of(alert), cleared=False))
            elif record.cleared:
                self._keep(replace(record, cleared=False))
            elif alert.finding.state != record.alert["state"] and not record.event:
                # It has grown milder, so a relapse is news again.
                self._keep(_Record(fields := fields_of(alert), told=_gist(fields)))
            if turn % _PER_TURN == 0:
                await asyncio.sleep(0)

    def _changes(self) -> list[Change]:
        quiet = self._findings.maintenance
        return [
            Change(event, record.alert)
            for record in self._records.values()
            if (event := record.event) and record.alert["node"] not in quiet
        ]

    async def _tell(self) -> None:
        pace = self._pace
        gather_s, told_s = pace.gather_s, time.monotonic()
        while True:
            await self._news.wait()
            if time.monotonic() - told_s > gather_s:
                gather_s = pace.gather_s
            await asyncio.sleep(gather_s)
            await self._deliver()
            gather_s, told_s = min(2 * gather_s, pace.longest_gather_s), time.monotonic()

    async def _deliver(self) -> None:
        """Each try tells all that is pending by then."""
        retry_s, failing = self._pace.retry_s, False
        while True:
            self._news.clear()
            if not (changes := self._changes()):
                return
            try:
                await self._send(changes)
            except NotDelivered as failure:
                self._failed, failing = self._failed + 1, True
                wait_s = max(retry_s, failure.retry_after_s)
                what = count(len(changes), "change")
                log.warning("the webhook did not take %s: %s; next try in %.0f s", what, failure, wait_s)
                await asyncio.sleep(wait_s)
                retry_s = min(2 * retry_s, self._pace.longest_retry_s)
            else:
                if failing:
                    log.info("the webhook takes messages again")
                return

    async def _send(self, changes: Sequence[Change]) -> None:
        self._sending = {change.alert["id"] for change in changes}
        try:
            # An alert that a crash lost would come back with another id, and be told twice.
            await self._notebook.settle()
            await asyncio.to_thread(lambda: self._receiver.post(compose(changes)))
            self._delivered += 1
            for turn, change in enumerate(changes, 1):
                if change.event in (Event.CLEARED, Event.CAME_AND_WENT):
                    self._drop(change.alert["id"])
                else:
                    self._keep(replace(self._records[change.alert["id"]], told=_gist(change.alert)))
                if turn % _PER_TURN == 0:
                    await asyncio.sleep(0)
        finally:
            self._sending = set()
        await self._notebook.settle()

    def _keep(self, record: _Record) -> None:
        self._records[record.alert["id"]] = record
        document = {"alert": record.alert, "told": record.told, "cleared": record.cleared}
        self._notebook.put(str(record.alert["id"]), json.dumps(document))

    def _drop(self, number: int) -> None:
        del self._records[number]
        self._notebook.delete(str(number))


def _gist(alert: Fields) -> str:
    return f"{alert['state']} {alert['action']}"
