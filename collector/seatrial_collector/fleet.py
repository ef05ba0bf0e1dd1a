"""The nodes that the collector knows, and which of them are connected."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from seatrial_analysis.delivery import card_count
from seatrial_analysis.errors import InputError
from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.hostlists import check_name
from seatrial_analysis.inventory import DeviceKind, Inventory
from seatrial_analysis.live import NodeEvent
from seatrial_analysis.results import Cluster, NodeStatus
from seatrial_analysis.telemetry import Frame
from seatrial_collector.clusters import Clusters
from seatrial_collector.connection import Connection
from seatrial_collector.labels import label
from seatrial_collector.scheduling import Presence
from seatrial_collector.state import MAX_DEVICES_PER_NODE, Node
from seatrial_collector.store.journal import Journal
from seatrial_collector.wording import brief, utc_moment
from seatrial_proto.convert import from_message
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import Hello

MAX_NODES = 20_000
# An agent speaks at least every four telemetry intervals.
_ALIVE_INTERVALS = 5
_KEPT_EVENTS = 20
# A longer gap between its ticks means that the collector itself was frozen.
_FREEZE_S = 3.0
_SAVE_INTERVAL_S = 300.0
_MOST_SAVED_AT_ONCE = 50


class NameTaken(InputError):
    pass


class Fleet:
    def __init__(
        self,
        journal: Journal,
        nodes: Iterable[Node],
        clusters: Iterable[Cluster],
        lease_s: float,
        telemetry_interval_s: float,
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.clusters = Clusters(journal, clusters, self.nodes)
        self.connections: dict[str, Connection] = {}  # each node's latest, open or not
        self.lease_s = lease_s
        self.telemetry_interval_s = telemetry_interval_s
        # Silence counts only while the collector listens: not before its start, nor across a freeze.
        self.listening_since_s = time.monotonic()
        self.events: dict[str, deque[NodeEvent]] = defaultdict(lambda: deque(maxlen=_KEPT_EVENTS))
        self.odd_clock_heard = False  # while none is, the clocks need no comparing
        self.on_node_changed: Callable[[str], None] = lambda _: None
        self.on_node_forgotten: Callable[[Node], None] = lambda _: None
        self._journal = journal
        self._gpu_holders: dict[str, str] = {}
        self._node_revision = 0
        self._awake_s = self.listening_since_s

    @property
    def revision(self) -> int:
        """Counts changes of inventories and declarations."""
        return self._node_revision + self.clusters.revision

    def note_awake(self, now_s: float) -> None:
        """Each loop that acts on silence calls this first, so that none takes a freeze for it."""
        if now_s - self._awake_s > _FREEZE_S:
            self.listening_since_s = now_s
        self._awake_s = now_s

    def presence(self, name: str, now_s: float) -> Presence:
        connection = self.connections.get(name)
        if connection is None:
            return Presence(False, now_s - self.listening_since_s if name in self.nodes else math.inf)
        silent_s = now_s - max(connection.heard_s, self.listening_since_s)
        return Presence(connection.open and silent_s < self.lease_s / 2, silent_s, connection.said_goodbye)

    def inventories(self) -> dict[str, Inventory]:
        return {name: node.inventory for name, node in self.nodes.items()}

    def is_online(self, name: str) -> bool:
        return self.presence(name, time.monotonic()).online

    def is_watched(self, name: str) -> bool:
        """Whether its health checks are heard. An agent of a release without them is online, but not that."""
        return self.is_online(name) and self.connections[name].health is not None

    def connect(self, hello: Hello, inventory: Inventory, host: str) -> Connection:
        name, session, now_s = check_name(hello.node), hello.session, time.monotonic()
        cluster = check_name(hello.cluster, "cluster") if hello.HasField("cluster") else None
        old = self.connections.get(name)
        alive_s = _ALIVE_INTERVALS * max(1.0, self.telemetry_interval_s)
        if old and old.open and old.session != session and now_s - old.heard_s < alive_s:
            raise NameTaken(f"another agent is connected as {name}: give each machine its own --name")
        if name not in self.nodes and len(self.nodes) >= MAX_NODES:
            raise InputError(f"a collector takes at most {MAX_NODES:,} nodes")
        node = self.nodes.get(name) or Node(name)
        self.update_inventory(node, inventory)
        node.cluster, node.agent_version, node.last_seen_at = cluster, hello.agent_version, time.time()
        node.shut_down = False
        if old:
            old.close()
        self.nodes[name] = node
        self.connections[name] = connection = Connection(
            node, session, hello.spool, hello.automatic, now_s, host, saved_s=now_s
        )
        self.note_event(name, "its agent connected")
        return connection

    def disconnect(self, connection: Connection) -> None:
        connection.close()
        if self.nodes.get(connection.node.name) is connection.node:
            connection.node.shut_down = connection.said_goodbye
            self._journal.save_node(connection.node)
            how = "was shut down" if connection.said_goodbye else "lost its connection"
            self.note_event(connection.node.name, f"its agent {how}")

    def note_event(self, name: str, text: str) -> None:
        self.events[name].append(NodeEvent(time.time(), text))

    def hang_up(self, name: str) -> None:
        if connection := self.connections.get(name):
            connection.close()

    def hang_up_on_silence(self, now_s: float) -> None:
        """A machine that lost power leaves its connection open for hours."""
        self.note_awake(now_s)
        if now_s - self.listening_since_s > 2 * self.lease_s:
            for connection in self.connections.values():
                if connection.open and now_s - connection.heard_s > 2 * self.lease_s:
                    connection.close()

    def save_last_seen(self, now_s: float) -> None:
        """So that after a crash, a node that is gone does not seem silent since the day it connected."""
        due = (c for c in self.connections.values() if c.open and now_s - c.saved_s > _SAVE_INTERVAL_S)
        for connection in islice(due, _MOST_SAVED_AT_ONCE):
            connection.saved_s = now_s
            self._journal.save_node(connection.node)

    def update_inventory(self, node: Node, inventory: Inventory) -> None:
        uuids = {device.uuid for device in inventory.devices}
        if len(uuids) < len(inventory.devices) or len(uuids) > MAX_DEVICES_PER_NODE:
            raise InputError(f"an inventory lists at most {MAX_DEVICES_PER_NODE} devices, each UUID once")
        gpus = [device.uuid for device in inventory.devices if device.kind is DeviceKind.GPU]
        for uuid in gpus:
            holder = self._gpu_holders.get(uuid, node.name)
            if holder != node.name and self.is_online(holder) and _has(self.nodes[holder], uuid):
                raise NameTaken(
                    f"{uuid} already belongs to the agent of {holder}: run one agent for each card"
                )
        self._gpu_holders.update(dict.fromkeys(gpus, node.name))
        node.inventory, node.former_devices = label(
            inventory, (*node.former_devices, *node.inventory.devices)
        )
        node.most_gpus = max(node.most_gpus, card_count(inventory))
        self._node_revision += 1
        self._journal.save_node(node)
        self.on_node_changed(node.name)

    def forget(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in self.nodes]:
            raise InputError(f"no node has registered as {brief(unknown)}")
        if online := [name for name in names if self.is_online(name)]:
            raise InputError(f"{brief(online)} is online: stop its agent first")
        for name in set(names):
            self.on_node_forgotten(node := self.nodes.pop(name))
            self._node_revision += 1
            self.events.pop(name, None)
            if connection := self.connections.pop(name, None):
                connection.close()
            self._journal.delete_node(node)

    def select(self, names: Sequence[str], cluster: str | None, *, online_only: bool) -> list[str]:
        """The nodes of a run."""
        clusters = self.clusters.with_members()
        if cluster is not None and cluster not in clusters:
            known = f"there are {', '.join(clusters)}" if clusters else "none is declared"
            raise InputError(f"unknown cluster {cluster[:128]!r}: {known}")
        known_names = {*self.nodes, *(host for each in clusters.values() for host in each.hosts)}
        if unknown := [check_name(name) for name in names if name not in known_names]:
            raise InputError(f"unknown node {brief(unknown)}: `seatrial nodes` lists the known ones")
        if cluster is not None and (outside := set(names) - set(clusters[cluster].hosts)):
            raise InputError(f"{brief(outside)} is not in cluster {cluster}")
        if names or cluster is not None:
            chosen = set(names) or set(clusters[cluster or ""].hosts)
        else:
            chosen = {name for name in known_names if not online_only or self.is_online(name)}
            pretend = {name for name, node in self.nodes.items() if node.inventory.simulated}
            chosen = chosen - pretend or chosen
        if not chosen:
            where = f"in cluster {cluster}" if cluster else "to test"
            raise InputError(f"there is no node {where}: start `seatrial agent` on each")
        return sorted(chosen)

    @staticmethod
    def record(node: Node, order: Cluster | None) -> NodeRecord:
        declared = (order.name, order.gpu_model, order.gpus_per_node) if order else (None, None, None)
        return NodeRecord(node.name, node.inventory, "", node.former_devices, *declared)

    def snapshot(self, names: Sequence[str], cluster: str | None) -> dict[str, NodeRecord]:
        orders, records = self.clusters.declarations(cluster), {}
        for name in names:
            node = self.nodes.get(name)
            if node is None:
                records[name] = NodeRecord(name, absence="is declared, but its agent has never registered")
            elif not self.is_online(name):
                records[name] = NodeRecord(
                    name, absence=f"is offline: last seen {utc_moment(node.last_seen_at)}"
                )
            else:
                records[name] = self.record(node, orders.get(name))
        paths = self.clusters.topologies.paths(self.clusters.with_members(), cluster)
        return {
            name: replace(record, switches=paths[name]) if name in paths else record
            for name, record in records.items()
        }

    def statuses(self, runs_by_node: dict[str, int], only: str | None = None) -> Iterable[NodeStatus]:
        memberships: dict[str, list[str]] = {name: [] for name in self.nodes}
        for cluster in self.clusters.with_members().values():
            for host in cluster.hosts:
                memberships.setdefault(host, []).append(cluster.name)
        for name, clusters in sorted(memberships.items()):
            if only not in (None, name):
                continue
            node, connection = self.nodes.get(name), self.connections.get(name)
            if node is None:
                yield NodeStatus(name, False, clusters=tuple(clusters))
                continue
            online, frame = self.is_online(name), None
            if online and connection and connection.frame:
                frame = from_message(types_pb2.Frame.FromString(connection.frame), Frame)
            yield NodeStatus(
                name,
                online,
                node.last_seen_at,
                tuple(clusters),
                runs_by_node.get(name),
                node.agent_version,
                node.inventory,
                frame,
                node.dropped_frames,
            )


def _has(node: Node, uuid: str) -> bool:
    return any(device.uuid == uuid for device in node.inventory.devices)
