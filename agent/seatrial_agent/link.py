"""The agent's one stream to the collector, which it opens again whenever it breaks."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

import grpc

from seatrial_agent.spool import Spool
from seatrial_analysis.errors import InputError
from seatrial_proto.channels import Endpoint
from seatrial_proto.failures import ConnectionFailure, explain
from seatrial_proto.routes import AGENTS, stub
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import AgentMessage, CollectorMessage, Hello, Report

_WELCOME_TIMEOUT_S = 30.0
_FIRST_RETRY_S = 0.2
_LONGEST_RETRY_S = 5.0
# What a collector that cannot write has to hold for each node.
_MAX_UNACKNOWLEDGED = 64
_MESSAGE_BUDGET_BYTES = 1 << 20
# A rebooted machine finds its own old connection under its name, until that falls silent.
_NAME_TAKEN_PATIENCE_S = 12.0
# How long an automatic agent with results to deliver outlives its collector's last word.
_ALONE_S = 15.0

log = logging.getLogger(__name__)
Call = grpc.aio.StreamStreamCall[AgentMessage, CollectorMessage]


class Link:
    def __init__(
        self,
        endpoint: Endpoint,
        hello: Hello,
        spool: Spool,
        on_message: Callable[[CollectorMessage], None],
    ) -> None:
        self.connected = asyncio.Event()
        self.last_heard_s = time.monotonic()
        self._endpoint = endpoint
        self._hello = hello
        self._spool = spool
        self._on_message = on_message
        self._next = AgentMessage()
        self._wake = asyncio.Event()
        self._leaving = False
        self._sent_sequence = 0

    def report(self, report: Report) -> None:
        self._spool.append(report)
        self._wake.set()

    def offer_frame(self, frame: types_pb2.Frame) -> None:
        """Routine telemetry: only the newest frame waits."""
        self._next.dropped_frames += self._next.HasField("frame")
        self._next.frame.CopyFrom(frame)
        self._wake.set()

    def update_inventory(self, inventory: types_pb2.Inventory) -> None:
        if inventory != self._hello.inventory:
            self._hello.inventory.CopyFrom(inventory)
            self._next.inventory.CopyFrom(inventory)
            self._wake.set()

    def leave(self) -> None:
        """Send what is left and say goodbye. Then `run` returns."""
        self._leaving = True
        self._wake.set()

    async def run(self) -> None:
        """Raises InputError when the collector refuses this agent for good."""
        retry_s, last_complaint = _FIRST_RETRY_S, ""
        name_taken_at_s: float | None = None
        while not self._leaving:
            try:
                await self._converse()
                complaint = "the collector closed the stream"
            except TimeoutError:
                complaint = f"the collector at {self._endpoint.address} is silent"
            except grpc.aio.AioRpcError as error:
                failure = explain(self._endpoint.address, error)
                if error.code() is grpc.StatusCode.ALREADY_EXISTS:
                    name_taken_at_s = name_taken_at_s or time.monotonic()
                    if time.monotonic() - name_taken_at_s > _NAME_TAKEN_PATIENCE_S:
                        raise failure from None
                elif _is_final(error, failure):
                    raise failure from None
                complaint = str(failure)
            if self.connected.is_set():
                retry_s, last_complaint, name_taken_at_s = _FIRST_RETRY_S, "", None
                self.connected.clear()
            if self._leaving or (self._hello.automatic and self._is_orphaned()):
                return
            if complaint != last_complaint:
                log.warning("%s; trying again", last_complaint := complaint)
            await asyncio.sleep(retry_s * random.uniform(0.5, 1.0))
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    def _is_orphaned(self) -> bool:
        return not self._spool.pending or time.monotonic() - self.last_heard_s > _ALONE_S

    async def _converse(self) -> None:
        async with self._endpoint.aio_channel() as channel:
            call: Call = stub(channel, AGENTS, "Connect")()
            async with asyncio.timeout(_WELCOME_TIMEOUT_S):
                await _write(call, AgentMessage(hello=self._hello))
                message = await call.read()
            if not isinstance(message, CollectorMessage):
                return
            log.info("connected to %s as %s", self._endpoint.address, self._hello.node)
            self.connected.set()
            self._sent_sequence = message.acknowledged
            # The collector speaks every twelfth of a lease, so this leaves time to connect again.
            patience_s = message.welcome.lease_s / 3
            sender = asyncio.create_task(self._send(call, message.welcome.telemetry_interval_s))
            try:
                while isinstance(message, CollectorMessage):
                    self.last_heard_s = time.monotonic()
                    self._spool.acknowledge(message.acknowledged)
                    self._on_message(message)
                    if self._spool.pending and self._spool.pending[-1].sequence > self._sent_sequence:
                        self._wake.set()
                    async with asyncio.timeout(patience_s):
                        message = await call.read()
            finally:
                sender.cancel()

    async def _send(self, call: Call, interval_s: float) -> None:
        loop = asyncio.get_running_loop()
        while True:
            message, self._next = self._next, AgentMessage()
            more = self._add_reports(message)
            message.goodbye = self._leaving and not more
            self._wake.clear()
            if not await _write(call, message) or message.goodbye:
                return
            if not more:
                # With a hung driver there are no frames, but the agent must still be heard.
                heartbeat = loop.call_later(2 * interval_s, self._wake.set)
                await self._wake.wait()
                heartbeat.cancel()

    def _add_reports(self, message: AgentMessage) -> bool:
        """Returns whether more could be sent at once."""
        unsent = self._spool.after(self._sent_sequence)
        room = _MAX_UNACKNOWLEDGED - (len(self._spool.pending) - len(unsent))
        size_bytes = 0
        for report in unsent[: max(0, room)]:
            size_bytes += report.ByteSize()
            if message.reports and size_bytes > _MESSAGE_BUDGET_BYTES:
                return True
            message.reports.append(report)
            self._sent_sequence = report.sequence
        return False


async def _write(call: Call, message: AgentMessage) -> bool:
    """A failed write is not the place to learn why: the next read has the status."""
    with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
        await call.write(message)
        return True
    return False


def _is_final(error: grpc.aio.AioRpcError, failure: InputError) -> bool:
    if isinstance(failure, ConnectionFailure):
        return not failure.passing
    return error.code() is not grpc.StatusCode.RESOURCE_EXHAUSTED
