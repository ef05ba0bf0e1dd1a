"""The agent's one stream to the collector, which it opens again whenever it breaks."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable

import grpc

from seatrial_agent.membership import Membership
from seatrial_agent.spool import Spool
from seatrial_analysis.errors import InputError
from seatrial_proto.channels import Endpoint
from seatrial_proto.failures import ConnectionFailure, explain
from seatrial_proto.routes import AGENTS, stub
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import AgentMessage, CollectorMessage, Hello, Report

# What a command that has started an agent looks for in its log.
CONNECTED, RETRYING = "connected to", "trying again"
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
        membership: Membership,
        hello: Hello,
        spool: Spool,
        on_message: Callable[[CollectorMessage], None],
    ) -> None:
        self.connected = asyncio.Event()
        self.last_heard_s = time.monotonic()
        self._membership = membership
        self._hello = hello
        self._spool = spool
        self._on_message = on_message
        self._next = AgentMessage()
        self._health: types_pb2.NodeHealth | None = None
        self._wake = asyncio.Event()
        self._leaving = False
        self._sent_sequence = 0
        self._welcomed = self._spoke = False
        self._name_taken_at_s: float | None = None
        self._longest_retry_s = _LONGEST_RETRY_S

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

    def update_health(self, health: types_pb2.NodeHealth) -> None:
        self._health = health
        self._next.health.SetInParent()
        self._next.health.CopyFrom(health)
        self._wake.set()

    def tell(self, answer: AgentMessage) -> None:
        """It is lost if the stream breaks."""
        self._next.MergeFrom(answer)
        self._wake.set()

    def leave(self) -> None:
        """Send what is left and say goodbye. Then `run` returns."""
        self._leaving = True
        self._wake.set()

    async def run(self) -> None:
        """Raises InputError when the collector refuses this agent for good."""
        retry_s, last_complaint = _FIRST_RETRY_S, ""
        while not self._leaving:
            complaint = await self._try_once()
            if self.connected.is_set():
                retry_s, last_complaint, self._name_taken_at_s = _FIRST_RETRY_S, "", None
                self.connected.clear()
            if self._leaving or (self._hello.automatic and self._is_orphaned()):
                return
            if complaint != last_complaint:
                log.warning("%s; %s", last_complaint := complaint, RETRYING)
            await asyncio.sleep(retry_s * random.uniform(0.5, 1.0))
            retry_s = min(2 * retry_s, self._longest_retry_s)

    async def _try_once(self) -> str:
        """Returns why the stream ended, or never began."""
        membership, joining = self._membership, self._membership.must_join
        try:
            if joining:
                await membership.join()
                joining = False
            await self._converse(membership.endpoint)
        except TimeoutError:
            return f"the collector at {membership.endpoint.address} is silent"
        except grpc.aio.AioRpcError as error:
            status = error.code()
            if status is grpc.StatusCode.UNAUTHENTICATED and not joining and membership.lost_credential():
                return "the collector does not know this node's credential, so it joins"
            failure = await asyncio.to_thread(explain, membership.endpoint, error)
            if status is grpc.StatusCode.ALREADY_EXISTS and not joining:
                self._name_taken_at_s = self._name_taken_at_s or time.monotonic()
                if time.monotonic() - self._name_taken_at_s > _NAME_TAKEN_PATIENCE_S:
                    raise failure from None
            elif self._is_final(status, failure):
                raise failure from None
            return str(failure)
        return "the collector closed the stream"

    def _is_final(self, status: grpc.StatusCode, failure: InputError) -> bool:
        if not isinstance(failure, ConnectionFailure):
            return status is not grpc.StatusCode.RESOURCE_EXHAUSTED
        # Once it has worked, whatever else answers on that address for a while must not end a fleet.
        return not failure.passing and (not self._welcomed or status is grpc.StatusCode.UNAUTHENTICATED)

    def _is_orphaned(self) -> bool:
        return not self._spool.pending or time.monotonic() - self.last_heard_s > _ALONE_S

    async def _converse(self, endpoint: Endpoint) -> None:
        async with endpoint.aio_channel() as channel:
            call: Call = stub(channel, AGENTS, "Connect")(metadata=endpoint.metadata)
            async with asyncio.timeout(_WELCOME_TIMEOUT_S):
                self._next.ClearField("inventory")  # the hello has it
                await _write(call, AgentMessage(hello=self._hello))
                message = await call.read()
            if not isinstance(message, CollectorMessage):
                return
            log.info("%s %s as %s", CONNECTED, endpoint.address, self._hello.node)
            self.connected.set()
            self._welcomed = True
            if self._health is not None:
                self.update_health(self._health)
            self._longest_retry_s = min(_LONGEST_RETRY_S, message.welcome.lease_s / 6)
            self._sent_sequence = message.acknowledged
            # The collector speaks every eighth of a lease, so this leaves time to connect again.
            patience_s = message.welcome.lease_s / 3
            beat_s = min(2 * message.welcome.telemetry_interval_s, patience_s / 4)
            helpers = [asyncio.create_task(self._send(call)), asyncio.create_task(self._beat(beat_s))]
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
                for helper in helpers:
                    helper.cancel()

    async def _send(self, call: Call) -> None:
        while True:
            message, self._next = self._next, AgentMessage()
            more = self._add_reports(message)
            message.goodbye, message.sent_at = self._leaving and not more, time.time()
            self._wake.clear()
            if not await _write(call, message) or message.goodbye:
                return
            self._spoke = True
            if not more:
                await self._wake.wait()

    async def _beat(self, interval_s: float) -> None:
        """With a hung driver there are no frames, but the agent must still be heard."""
        while True:
            self._spoke = False
            await asyncio.sleep(interval_s)
            if not self._spoke:
                self._wake.set()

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
