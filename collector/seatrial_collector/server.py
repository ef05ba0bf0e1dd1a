"""The collector: opens the store, wires the parts together, and serves until it is stopped."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import grpc

from seatrial_analysis.errors import InputError
from seatrial_collector.agent_service import AgentService
from seatrial_collector.control_service import ControlService
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.fleet import Fleet
from seatrial_collector.intake import Intake
from seatrial_collector.runs import Runs
from seatrial_collector.store.journal import Journal
from seatrial_collector.store.opening import connect_writer, exclusive
from seatrial_collector.store.reader import reading
from seatrial_collector.store.writer import Writer
from seatrial_proto import routes
from seatrial_proto.channels import UNIX_PREFIX, is_local
from seatrial_proto.v1.control_pb2 import Info
from seatrial_proto.versions import MIN_PROTOCOL_VERSION, PROTOCOL_VERSION, RELEASE

MAX_MESSAGE_BYTES = 8 << 20
_HOUSEKEEPING_INTERVAL_S = 1.0
_TRIM_INTERVAL_S = 30.0
_SHUTDOWN_GRACE_S = 0.2
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # gRPC would otherwise share a port that is taken, and half of the agents would land elsewhere.
    ("grpc.so_reuseport", 0),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    store: Path
    socket: Path  # in a folder that only this user can enter
    listen: str | None = None
    lease_s: float = 60.0
    telemetry_interval_s: float = 1.0
    telemetry_limit_bytes: int = 2 << 30
    # Set for a collector that a command started: it exits after this long with nothing to do.
    idle_exit_s: float | None = None


class Collector:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    async def run(self, on_ready: Callable[[list[str]], None] = lambda addresses: None) -> None:
        """Until `stop`. Runs under way stay in the store, and resume at the next start."""
        with exclusive(self._settings.store), closing(Writer(connect_writer(self._settings.store))) as writer:
            await self._serve(writer, on_ready)

    async def _serve(self, writer: Writer, on_ready: Callable[[list[str]], None]) -> None:
        settings = self._settings
        automatic = settings.idle_exit_s is not None
        journal = Journal(writer, settings.telemetry_limit_bytes)
        with reading(settings.store) as reader:
            fleet = Fleet(
                journal, reader.nodes(), reader.clusters(), settings.lease_s, settings.telemetry_interval_s
            )
            sequences = reader.sequences()
        dispatch = Dispatch(fleet, writer)
        runs = Runs(settings.store, journal, fleet, dispatch, automatic)
        agents = AgentService(fleet, dispatch, Intake(journal, fleet, dispatch, runs, sequences), runs)
        info = Info(
            version=RELEASE,
            protocol_version=PROTOCOL_VERSION,
            min_protocol_version=MIN_PROTOCOL_VERSION,
            automatic=automatic,
        )
        control = ControlService(settings.store, writer, fleet, runs, info, self.stop)
        handlers = [
            routes.handler(routes.AGENTS, lambda _: agents.connect),
            routes.handler(routes.CONTROL, control.behavior),
        ]
        server = grpc.aio.server(handlers=handlers, options=_OPTIONS)
        if settings.listen:
            info.addresses.append(_bind(server, settings.listen))
        private = _bind(server, f"{UNIX_PREFIX}{settings.socket}")
        await server.start()
        fleet.listening_since_s = time.monotonic()
        jobs = (
            writer.run(),
            runs.schedule(),
            self._keep_house(journal, fleet, runs, control),
            self._stopping.wait(),
        )
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            on_ready([*info.addresses, private])
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
            tasks[1].cancel()
            await server.stop(_SHUTDOWN_GRACE_S)
            await writer.settle()
        finally:
            await server.stop(None)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_house(self, journal: Journal, fleet: Fleet, runs: Runs, control: ControlService) -> None:
        trimmed_s = busy_s = time.monotonic()
        idle_exit_s = self._settings.idle_exit_s
        while True:
            await asyncio.sleep(_HOUSEKEEPING_INTERVAL_S)
            now_s = time.monotonic()
            fleet.hang_up_on_silence(now_s)
            if now_s - trimmed_s > _TRIM_INTERVAL_S:
                journal.trim_routine_frames()
                trimmed_s = now_s
            if idle_exit_s is None:
                continue
            # The agent that a command starts for this machine does not keep the collector up; others do.
            if runs.live() or any(each.open and not each.automatic for each in fleet.connections.values()):
                busy_s = now_s
            if min(now_s - busy_s, control.idle_s) > idle_exit_s:
                log.info("idle: exiting")
                return


def _bind(server: grpc.aio.Server, address: str) -> str:
    if not is_local(address):
        raise InputError(f"cannot listen on {address}: only loopback and Unix sockets are supported")
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise InputError(f"cannot listen on {address}: it is in use, or is not this machine's") from None
    return address if address.startswith(UNIX_PREFIX) else f"{address.rpartition(':')[0]}:{port}"
