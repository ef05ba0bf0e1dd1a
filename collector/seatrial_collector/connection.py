"""One agent's stream: what was last heard on it, and what waits to be sent."""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from seatrial_analysis.health.clocks import READINGS
from seatrial_analysis.health.records import NodeHealth
from seatrial_collector.state import Node
from seatrial_proto.v1 import types_pb2
from seatrial_proto.v1.agent_pb2 import IdleChecks, ReachAnswer, ReachQuestion, Work


@dataclass(eq=False, slots=True)
class Connection:
    node: Node
    session: str
    spool: str
    automatic: bool
    heard_s: float
    host: str  # its address, as seen from here; empty on the private socket
    sent_s: float = 0.0
    saved_s: float = 0.0  # when its node was last written to the store
    open: bool = True
    said_goodbye: bool = False
    frame: bytes = b""
    traffic: dict[str, types_pb2.Traffic] = field(default_factory=dict)  # the latest of each port and mount
    health: NodeHealth | None = None
    clock_offsets_s: deque[float] = field(default_factory=lambda: deque(maxlen=READINGS))
    idle_orders: list[int] = field(default_factory=list)
    idle_checks: IdleChecks | None = None  # until they are sent
    work: Work | None = None  # the latest that may be sent
    work_is_new: bool = False
    processes: dict[str, str] = field(default_factory=dict)
    wants_processes: bool = False
    questions: list[ReachQuestion] = field(default_factory=list)
    answers: dict[int, asyncio.Future[ReachAnswer]] = field(default_factory=dict)
    wake: asyncio.Event = field(default_factory=asyncio.Event)

    def send_work(self, work: Work) -> None:
        self.work, self.work_is_new = work, True
        self.wake.set()

    def close(self) -> None:
        self.open = False
        self.wake.set()
