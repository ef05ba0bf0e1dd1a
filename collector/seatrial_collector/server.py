"""The collector: opens the store, wires the parts together, and serves until it is stopped."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from seatrial_analysis.errors import InputError
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.drafts import Drafts
from seatrial_collector.fleet import MAX_NODES, Fleet
from seatrial_collector.health.monitor import HealthSettings, Monitor
from seatrial_collector.health.service import HealthService
from seatrial_collector.intake import Intake
from seatrial_collector.outlets.opening import OutletSettings, open_outlets
from seatrial_collector.runs import Runs
from seatrial_collector.scheduler import Scheduler
from seatrial_collector.security.keyring import Keyring
from seatrial_collector.security.listener import Listener, Network, new_identity
from seatrial_collector.services.access import AccessService
from seatrial_collector.services.agents import AgentService
from seatrial_collector.services.calls import Calls
from seatrial_collector.services.control import ControlService
from seatrial_collector.services.watch import WatchService
from seatrial_collector.store.health import HealthJournal, StoredNotebook
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.opening import connect_writer, exclusive
from seatrial_collector.store.reader import reading
from seatrial_collector.store.writer import Writer
from seatrial_collector.task_control import TaskControl
from seatrial_proto import routes
from seatrial_proto.channels import UNIX_PREFIX
from seatrial_proto.v1.control_pb2 import Info
from seatrial_proto.versions import MIN_PROTOCOL_VERSION, PROTOCOL_VERSION, RELEASE

MAX_MESSAGE_BYTES = 8 << 20
MAX_CONNECTIONS = MAX_NODES + 2000
_HOUSEKEEPING_INTERVAL_S = 1.0
_TRIM_INTERVAL_S = 30.0
_SHUTDOWN_GRACE_S = 0.2
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # gRPC would otherwise share a port that is taken, and half of the agents would land elsewhere.
    ("grpc.so_reuseport", 0),
    ("grpc.max_concurrent_streams", 16),
    # A connection that says nothing must not keep its place.
    ("grpc.server_handshake_timeout_ms", 30_000),
    ("grpc.max_connection_idle_ms", 60_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.http2.bdp_probe", 0),
)
_SERVICES = tuple(
    service.full_name
    for service in (routes.AGENTS, routes.CONTROL, routes.WATCH, routes.HEALTH, routes.ACCESS)
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    store: Path
    socket: Path  # in a folder that only this user can enter
    network: Network | None = None
    lease_s: float = 60.0
    telemetry_interval_s: float = 1.0
    telemetry_limit_bytes: int = 2 << 30
    max_connections: int = MAX_CONNECTIONS
    # Set for a collector that a command started: it exits after this long with nothing to do.
    idle_exit_s: float | None = None
    health: HealthSettings = field(default_factory=HealthSettings)
    outlets: OutletSettings = field(default_factory=OutletSettings)


async def serve(settings: Settings, stopping: asyncio.Event, on_ready: Callable[[list[str]], None]) -> None:
    """Until `stopping` is set. Runs under way stay in the store, and resume at the next start."""
    with exclusive(settings.store), closing(Writer(connect_writer(settings.store))) as writer:
        await _Collector(settings, writer, stopping).run(on_ready)


class _Collector:
    def __init__(self, settings: Settings, writer: Writer, stopping: asyncio.Event) -> None:
        self._settings, self._writer, self._stopping = settings, writer, stopping
        automatic = settings.idle_exit_s is not None
        self._journal = journal = Journal(writer, settings.telemetry_limit_bytes)
        with reading(settings.store) as reader:
            timing = settings.lease_s, settings.telemetry_interval_s
            self._fleet = fleet = Fleet(journal, reader.nodes(), reader.clusters(), *timing)
            self._keyring = keyring = Keyring(journal, reader.credentials())
            self._identity, sequences = reader.identity(), reader.sequences()
        keyring.on_node_withdrawn = fleet.hang_up
        dispatch = Dispatch(fleet, writer)
        self._runs = runs = Runs(settings.store, journal, fleet, dispatch, automatic)
        self._scheduler = Scheduler(settings.store, journal, fleet, dispatch, runs)
        with reading(settings.store) as reader:
            self._monitor = monitor = Monitor(
                settings.health, HealthJournal(writer), reader.health, fleet, runs, automatic
            )
        self._outlets = open_outlets(settings.outlets, monitor.ledger, self._notebook, fleet, runs)
        self._findings = HealthService(settings.store, writer, fleet, monitor.ledger)
        intake = Intake(journal, fleet, dispatch, runs, monitor, sequences)
        self._agents = AgentService(keyring, writer, fleet, dispatch, intake, runs)
        self._info = Info(
            version=RELEASE,
            protocol_version=PROTOCOL_VERSION,
            min_protocol_version=MIN_PROTOCOL_VERSION,
            automatic=automatic,
            store=str(settings.store.absolute()).encode(errors="replace").decode(),
        )
        self._control = ControlService(
            settings.store,
            writer,
            keyring,
            fleet,
            runs,
            Drafts(fleet, runs.durations, automatic),
            TaskControl(settings.store, journal, runs),
            self._info,
            stopping.set,
        )
        self._watch = WatchService(settings.store, fleet, runs, monitor.ledger, self._control.reading_turn)
        self._access = AccessService(keyring, writer)
        self._calls = Calls(keyring)
        self._health = health.aio.HealthServicer()

    async def run(self, on_ready: Callable[[list[str]], None]) -> None:
        # Two servers, so that a full network port never locks the operator out of the socket.
        servers = [self._new_server()]
        tasks: list[asyncio.Task[object]] = [asyncio.create_task(self._writer.run())]
        try:
            if network := self._settings.network:
                limit = ("grpc.max_allowed_incoming_connections", self._settings.max_connections)
                servers.append(self._new_server(limit))
                await self._open_to_network(network, servers[1])
            private = f"{UNIX_PREFIX}{self._settings.socket}"
            try:
                servers[0].add_insecure_port(private)
            except RuntimeError:
                raise InputError(f"cannot listen on {private}") from None
            await self._report_health()
            for server in servers:
                await server.start()
            self._fleet.listening_since_s = time.monotonic()
            duties = [self._scheduler.run(), self._monitor.run(), self._keep_house()]
            duties += [outlet.run() for outlet in self._outlets]
            tasks += map(asyncio.create_task, (*duties, self._stopping.wait()))
            on_ready([*self._info.addresses, private])
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
            for task in tasks[1:]:
                task.cancel()
            await asyncio.gather(*(server.stop(_SHUTDOWN_GRACE_S) for server in servers))
            await self._writer.settle()
        finally:
            await asyncio.gather(*(server.stop(None) for server in servers))
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _notebook(self, outlet: str) -> StoredNotebook:
        with reading(self._settings.store) as reader:
            return StoredNotebook(self._writer, outlet, reader.health.notebook(outlet))

    def _new_server(self, *options: tuple[str, int]) -> grpc.aio.Server:
        handlers = [
            routes.handler(routes.AGENTS, lambda route: getattr(self._agents, route.name.lower())),
            routes.handler(routes.CONTROL, partial(self._calls.behavior, self._control)),
            routes.handler(routes.WATCH, partial(self._calls.behavior, self._watch)),
            routes.handler(routes.HEALTH, partial(self._calls.behavior, self._findings)),
            routes.handler(routes.ACCESS, partial(self._calls.behavior, self._access)),
        ]
        server = grpc.aio.server(handlers=handlers, options=(*_OPTIONS, *options))
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection(
            [*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        return server

    async def _open_to_network(self, network: Network, server: grpc.aio.Server) -> None:
        first_time = self._identity is None
        identity = self._identity or new_identity()
        self._access.listener = listener = Listener(network, identity, server)
        if first_time:
            self._journal.save_identity(identity)
            self._keyring.ensure_standing()
            await self._writer.saved()
        listener.write_files(self._keyring)
        self._info.addresses.append(listener.address)
        if listener.certificate and listener.certificate.expires_at:
            self._info.certificate_expires_at = listener.certificate.expires_at

    async def _report_health(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in ("", *_SERVICES):
            await self._health.set(service, statuses.NOT_SERVING if self._writer.error else statuses.SERVING)

    async def _keep_house(self) -> None:
        trimmed_s = busy_s = time.monotonic()
        idle_exit_s, reported_error = self._settings.idle_exit_s, None
        while True:
            await asyncio.sleep(_HOUSEKEEPING_INTERVAL_S)
            now_s = time.monotonic()
            self._fleet.hang_up_on_silence(now_s)
            self._fleet.save_last_seen(now_s)
            if self._writer.error != reported_error:
                reported_error = self._writer.error
                await self._report_health()
            if now_s - trimmed_s > _TRIM_INTERVAL_S:
                self._journal.routine_frames.trim(time.time())
                trimmed_s = now_s
            if idle_exit_s is None:
                continue
            # The agent that a command starts for this machine does not keep the collector up; others do.
            connections = self._fleet.connections.values()
            if self._runs.live() or any(each.open and not each.automatic for each in connections):
                busy_s = now_s
            if min(now_s - busy_s, self._calls.idle_s) > idle_exit_s:
                log.info("idle: exiting")
                return
