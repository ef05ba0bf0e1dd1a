"""The gRPC service that agents call."""

import asyncio
import contextlib
import logging
import time
from typing import NoReturn
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError

from seatrial_analysis.errors import InputError
from seatrial_collector.connection import Connection
from seatrial_collector.dispatch import Dispatch
from seatrial_collector.fleet import Fleet
from seatrial_collector.intake import Intake, read_inventory
from seatrial_collector.runs import Runs
from seatrial_collector.security.keyring import OWNER, Forbidden, Keyring, Unauthenticated
from seatrial_collector.security.records import Credential
from seatrial_collector.services.calls import Context, refuse
from seatrial_collector.store.writer import Writer
from seatrial_proto.access import Role
from seatrial_proto.channels import split_address
from seatrial_proto.v1.agent_pb2 import AgentMessage, CollectorMessage, Hello, Joined, JoinRequest, Welcome
from seatrial_proto.versions import PROTOCOL_VERSION, RELEASE, incompatibility

_HELLO_TIMEOUT_S = 30.0
_RENEWALS_PER_LEASE = 8
_MAX_IDENTIFIER_LENGTH = 128

log = logging.getLogger(__name__)


class AgentService:
    def __init__(
        self, keyring: Keyring, writer: Writer, fleet: Fleet, dispatch: Dispatch, intake: Intake, runs: Runs
    ) -> None:
        self._keyring, self._writer = keyring, writer
        self._fleet, self._dispatch, self._intake, self._runs = fleet, dispatch, intake, runs

    async def join(self, request: JoinRequest, context: Context) -> Joined:
        try:
            self._keyring.admit(context, [Role.JOIN], "give a node its credential")
            self._keyring.join(request.node, request.token_digest)
        except InputError as error:
            await _refuse(context, error)
        if not await self._writer.settle():
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the collector cannot write its store")
        return Joined()

    async def connect(self, _: object, context: Context) -> None:
        try:
            caller = self._keyring.admit(context, [Role.NODE], "act as a node")
            first = None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HELLO_TIMEOUT_S):
                    first = await _read(context)
            if first is None:
                await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "no hello came")
            if not first.HasField("hello"):
                raise InputError("a stream must open with a hello")
            connection = self._admit(caller, first.hello, _host_of(context.peer()))
            protocol_version = min(PROTOCOL_VERSION, first.hello.protocol_version)
            del first
            await self._converse(connection, context, protocol_version)
        except InputError as error:
            await _refuse(context, error)

    def _admit(self, caller: Credential, hello: Hello, host: str) -> Connection:
        if not self._keyring.holds(caller):
            raise Unauthenticated("the token was revoked")
        if caller is not OWNER and hello.node != caller.name:
            raise Forbidden(f"the credential of {caller.name} cannot speak for {hello.node[:128]!r}")
        if max(map(len, (hello.session, hello.spool, hello.agent_version))) > _MAX_IDENTIFIER_LENGTH:
            raise InputError(f"a session, spool or version has at most {_MAX_IDENTIFIER_LENGTH} characters")
        if cause := incompatibility(
            "agent", hello.agent_version, hello.protocol_version, hello.min_protocol_version
        ):
            raise InputError(f"{cause} [version-mismatch]")
        return self._fleet.connect(hello, read_inventory(hello.inventory), host)

    async def _converse(self, connection: Connection, context: Context, protocol_version: int) -> None:
        name, fleet, cursor = connection.node.name, self._fleet, self._intake.cursor(connection)
        log.debug("%s connected", name)
        self._dispatch.refresh_node(name)
        self._runs.wake.set()
        listener = asyncio.create_task(self._listen(connection, context))
        welcome = Welcome(
            protocol_version=protocol_version,
            collector_version=RELEASE,
            lease_s=fleet.lease_s,
            telemetry_interval_s=fleet.telemetry_interval_s,
        )
        message = CollectorMessage(welcome=welcome)
        try:
            while connection.open:
                message.acknowledged, cursor.untold = cursor.committed, 0
                connection.sent_s = time.monotonic()
                await context.write(message)
                await connection.wake.wait()
                connection.wake.clear()
                message = CollectorMessage(work=connection.work if connection.work_is_new else None)
                connection.work_is_new = False
                message.wants_processes, connection.wants_processes = connection.wants_processes, False
                if connection.idle_checks is not None:
                    message.idle_checks.CopyFrom(connection.idle_checks)
                    connection.idle_checks = None
                if connection.questions:
                    message.reach.CopyFrom(connection.questions.pop(0))
            if listener.done():
                listener.result()
        except grpc.aio.InternalError:
            pass  # the agent went away in mid-write
        finally:
            listener.cancel()
            fleet.disconnect(connection)
            log.debug("%s disconnected", name)

    async def _listen(self, connection: Connection, context: Context) -> None:
        cursor, renewal_s = self._intake.cursor(connection), self._fleet.lease_s / _RENEWALS_PER_LEASE
        try:
            while (message := await _read(context)) and connection.open:
                connection.heard_s = now_s = time.monotonic()
                self._intake.receive(connection, cursor, message)
                if message.goodbye:
                    connection.said_goodbye = True
                    break
                # A lease is renewed only in answer, so an agent that is not heard loses it.
                if now_s - connection.sent_s > renewal_s:
                    connection.wake.set()
        finally:
            connection.close()


def _host_of(peer: str) -> str:
    """From gRPC's "ipv4:10.0.0.1:5000" or "ipv6:%5B::1%5D:5000"."""
    scheme, _, address = unquote(peer).partition(":")
    return split_address(address)[0] if scheme in ("ipv4", "ipv6") else ""


async def _read(context: Context) -> AgentMessage | None:
    """None at the end of the stream."""
    try:
        message = await context.read()
    except DecodeError:
        raise InputError("it sent bytes that are no message") from None
    return message if isinstance(message, AgentMessage) else None


async def _refuse(context: Context, error: InputError) -> NoReturn:
    # Anyone can knock without a token, and must not fill the log by it.
    level = logging.DEBUG if isinstance(error, Unauthenticated) else logging.WARNING
    log.log(level, "refused the agent at %s: %s", context.peer(), error)
    await refuse(context, error, "the collector refuses this agent: ")
