"""Brings together all that is known of each node's health, and keeps the ledger up to date."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from seatrial_analysis.delivery import judge_presence
from seatrial_analysis.findings import FLEET, Action, Finding, Kind, State, node_of
from seatrial_analysis.health.causes import hides, one_for_each_cause, with_subjects
from seatrial_analysis.health.clocks import judge_clocks
from seatrial_analysis.health.peers import Peer, beyond, judge_peers
from seatrial_analysis.health.records import Alert, LogEvent, NodeHealth, Port
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.results import Cluster, Judgement
from seatrial_analysis.wording import figure
from seatrial_collector.connection import Connection
from seatrial_collector.fleet import Fleet
from seatrial_collector.health.idle_checks import IdleChecks
from seatrial_collector.health.ledger import Ledger
from seatrial_collector.runs import Runs
from seatrial_collector.state import Node, Run
from seatrial_collector.store.health import HealthJournal, HealthReader
from seatrial_collector.wording import utc_moment
from seatrial_proto.v1.agent_pb2 import IdleResult

_TICK_S = 0.5
_REST_FACTOR = 50
_COMPARE_REST_FACTOR = 10
_LONGEST_REST_S = 1.5
# In telemetry intervals. An agent speaks at least every four.
_SILENT_INTERVALS = 10
# After the collector's start, for its agents to find it again.
_REJOIN_S = 30.0
_NODES_PER_TURN = 128

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HealthSettings:
    clear_s: float = 60.0
    idle_check_period_s: float | None = None
    idle_s: float = 600.0  # before a card is checked


class Monitor:
    def __init__(
        self,
        settings: HealthSettings,
        journal: HealthJournal,
        reader: HealthReader,
        fleet: Fleet,
        runs: Runs,
        automatic: bool,
    ) -> None:
        self.ledger = Ledger(journal, reader, settings.clear_s, self._tell)
        self._idle = IdleChecks(journal, reader.baselines(), settings.idle_check_period_s, settings.idle_s)
        self._journal, self._fleet, self._runs = journal, fleet, runs
        # An automatic collector's agents come and go with it.
        self._minds_silence = not automatic
        self._started_s = time.monotonic()
        self._stale: set[str] = set()
        self._silent: dict[str, list[Finding]] = {}
        self._skewed: dict[str, list[Finding]] = {}
        self._odd: dict[str, list[Finding]] = {}
        self._ports: dict[str, Sequence[Port]] = {}
        self._ports_revision = 0
        self._compared: object = None
        self._compare_at_s = 0.0
        self._declarations: dict[str, Cluster] = {}
        fleet.on_node_changed, fleet.on_node_forgotten = self._stale.add, self._forget
        runs.health_of, runs.on_ended = self._holding, self._learn

    def take_health(self, connection: Connection, health: NodeHealth) -> None:
        name, connection.health = connection.node.name, health
        if not health.ports_unread and self._ports.get(name) != health.ports:
            self._ports[name] = health.ports
            self._ports_revision += 1
        self._judge(name, time.monotonic())

    def take_log_events(self, node: Node, events: Sequence[LogEvent]) -> None:
        self._journal.add_log_events(node.name, events)

    def take_idle_result(self, node: Node, result: IdleResult, ending: Ending) -> None:
        card = next((each for each in node.inventory.devices if each.uuid == result.device_uuid), None)
        if card and (baseline := self._idle.take(result, ending)):
            outcome = f"{figure(result.value)} {baseline.unit}" if result.value else ending.replace("_", " ")
            earlier = f"run {baseline.run} had {figure(baseline.value)}"
            self._fleet.note_event(node.name, f"idle check of {card.label}: {outcome}; {earlier}")
            self._stale.add(node.name)

    async def run(self) -> None:
        while True:
            began_s, began_cpu_s = time.monotonic(), time.thread_time()
            await self._tick(began_s)
            rest_s = min(max(_TICK_S, _REST_FACTOR * (time.thread_time() - began_cpu_s)), _LONGEST_REST_S)
            await asyncio.sleep(rest_s)

    async def _tick(self, now_s: float) -> None:
        fleet, ledger = self._fleet, self.ledger
        fleet.note_awake(now_s)
        ledger.expire(now_s)
        self._silent = self._renewed(self._silent, self._silences(now_s) if self._minds_silence else ())
        if self._skewed or fleet.odd_clock_heard:
            fleet.odd_clock_heard = False
            readings = {name: each.clock_offsets_s for name, each in fleet.connections.items() if each.open}
            self._skewed = self._renewed(self._skewed, judge_clocks(readings))
        await self._compare()
        stale = [*{*self._stale, *ledger.unsettled_nodes()}]
        self._stale.clear()
        for number, name in enumerate(stale, 1):
            self._judge(name, time.monotonic())
            if number % _NODES_PER_TURN == 0:
                await asyncio.sleep(0)  # let the streams flow
        self._runs.note_health()
        if self._idle.enabled:
            testing = {name for run in self._runs.live() for name in run.node_names}
            for name, connection in fleet.connections.items():
                self._idle.order(connection, wanted=name not in testing and name not in ledger.maintenance)

    async def _compare(self) -> None:
        fleet, began_s = self._fleet, time.monotonic()
        if (
            basis := (fleet.revision, self._ports_revision)
        ) == self._compared or began_s < self._compare_at_s:
            return
        self._compared, declarations = basis, fleet.clusters.declarations()
        names = {*declarations, *self._declarations}
        self._stale.update(name for name in names if declarations.get(name) != self._declarations.get(name))
        self._declarations = declarations
        homes = {
            host: cluster.name for cluster in fleet.clusters.with_members().values() for host in cluster.hosts
        }
        peers = [
            Peer(name, node.cluster or homes.get(name, ""), node.inventory, self._ports.get(name))
            for name, node in fleet.nodes.items()
        ]
        self._odd = self._renewed(self._odd, await asyncio.to_thread(judge_peers, peers))
        self._compare_at_s = began_s + _COMPARE_REST_FACTOR * (time.monotonic() - began_s)

    def _renewed(
        self, before: dict[str, list[Finding]], found: Iterable[Finding]
    ) -> dict[str, list[Finding]]:
        """By node. Those for which something has changed are judged again."""
        now: dict[str, list[Finding]] = defaultdict(list)
        for finding in found:
            now[node_of(finding.subject)].append(finding)
        self._stale.update(name for name in {*before, *now} if before.get(name) != now.get(name))
        return dict(now)

    def _silences(self, now_s: float) -> Iterable[Finding]:
        fleet = self._fleet
        limit_s = _SILENT_INTERVALS * max(1.0, fleet.telemetry_interval_s)
        for name, node in fleet.nodes.items():
            connection = fleet.connections.get(name)
            if connection and now_s - connection.heard_s < limit_s:
                continue
            waited_s = now_s - fleet.listening_since_s
            if waited_s < (limit_s if connection else max(limit_s, _REJOIN_S)) and name not in self._silent:
                continue
            since = utc_moment(node.last_seen_at)
            if node.shut_down:
                state, reason = State.UNTESTED, f"goes unchecked: its agent was shut down at {since}"
            else:
                state, reason = (
                    State.WARNING,
                    f"has been silent since {since}, where {limit_s:g} s are allowed",
                )
            yield Finding(name, state, Kind.OFFLINE, reason, Action.CHECK_NODE)

    def _judge(self, name: str, now_s: float) -> None:
        fleet = self._fleet
        found = [each for source in (self._silent, self._skewed, self._odd) for each in source.get(name, ())]
        node = fleet.nodes.get(name)
        if node is None:
            if name == FLEET:
                joined = len(fleet.connections) >= len(fleet.nodes)
                rejoining = not joined and now_s - self._started_s < _REJOIN_S
                simulated = bool(fleet.nodes) and all(
                    each.inventory.simulated for each in fleet.nodes.values()
                )
                self.ledger.observe(name, found, now_s, unseen=lambda _: rejoining, simulated=simulated)
            return
        connection = fleet.connections.get(name)
        health = connection.health if connection and connection.open and name not in self._silent else None
        if health is None:
            # Nothing can be seen to clear, and what is known of its inventory is old.
            found = self._silent.get(name, [])
        else:
            cards = (*node.former_devices, *node.inventory.devices)
            own = with_subjects(name, [*health.findings, *self._idle.findings(node)], cards)
            presence = judge_presence(fleet.record(node, self._declarations.get(name)), node.most_gpus)
            found = [*presence, *own, *beyond(own, found)]

        def unseen(finding: Finding) -> bool:
            if finding.kind is Kind.OFFLINE:
                return not (connection and connection.open)
            hidden = finding.pci in node.inventory.hidden_pci_gpus
            return health is None or hidden or any(hides(cause, finding) for cause in found)

        self.ledger.observe(
            name, one_for_each_cause(found), now_s, unseen=unseen, simulated=node.inventory.simulated
        )

    def _holding(self, names: Iterable[str]) -> list[Finding]:
        return [finding for name in names for finding in self.ledger.holding(name)]

    def _learn(self, run: Run, judgement: Judgement) -> None:
        self._idle.learn(run, judgement)
        self._stale.update(run.node_names)

    def _forget(self, node: Node) -> None:
        self._ports.pop(node.name, None)
        self._idle.forget(node)
        self.ledger.forget(node.name)

    def _tell(self, alert: Alert, what: str) -> None:
        finding = alert.finding
        text = f"finding {alert.id} {what}: {finding.subject} {finding.state}, {finding.reason}"
        log.info("%s%s", text, " (simulated)" * alert.simulated)
        if alert.node in self._fleet.nodes:
            self._fleet.note_event(alert.node, text)
