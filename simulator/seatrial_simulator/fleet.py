"""A pretend fleet: real agents in one process, each with its own connection."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from seatrial_agent.agent import Agent
from seatrial_agent.health.checkup import Checkup
from seatrial_agent.health.probes.slowdown import Slowdown
from seatrial_agent.health.probes.xid import Xid
from seatrial_agent.membership import Membership
from seatrial_agent.spool import Spool
from seatrial_analysis.results import Switch
from seatrial_proto.channels import Endpoint
from seatrial_simulator.clock import FastClock, WallClock
from seatrial_simulator.faults import Fault, FaultKind
from seatrial_simulator.hardware import PretendNode
from seatrial_simulator.kernel_log import PretendKernelLog
from seatrial_simulator.launcher import Fabric, PretendLauncher
from seatrial_simulator.network import Network
from seatrial_simulator.storage import Storage

CLUSTER = "sim"
MAX_NODES = 10_000
MAX_GPUS_PER_NODE = 72
# Time waits for the collector, so that a fast fleet does not bury it.
_MAX_BACKLOG_REPORTS = 48
_CONNECTING_AT_ONCE = 64
# Pretend hardware has nothing to show the others, and with no fault nothing to show these.
_PROBES = (Xid, Slowdown)


def node_names(count: int) -> list[str]:
    return [f"sim{number:04}" for number in range(count)]


@dataclass(frozen=True)
class Design:
    nodes: Sequence[str]
    gpus: int = 8
    seed: int = 0
    faults: Sequence[Fault] = ()
    speed: float = 1.0  # of work, as a multiple of real time
    switches: Sequence[Switch] = ()


@contextlib.asynccontextmanager
async def pretend_fleet(design: Design, invitation: Endpoint) -> AsyncIterator[dict[str, PretendNode]]:
    """Enters once every node has registered. An agent that is refused cancels the body, and raises."""
    spools = {name: Spool(None) for name in design.nodes}
    agents: dict[str, Agent] = {}
    nodes: dict[str, PretendNode] = {}
    fabric = Fabric(
        Network(design.switches, design.faults), design.seed, Storage(len(design.nodes), design.faults)
    )
    faults: dict[str, list[Fault]] = defaultdict(list)
    for fault in design.faults:
        faults[fault.node].append(fault)

    def backlogged() -> bool:
        return any(len(spool.pending) > _MAX_BACKLOG_REPORTS for spool in spools.values())

    clock = WallClock() if design.speed == 1 else FastClock(design.speed, backlogged)
    for name in design.nodes:
        node = nodes[name] = PretendNode(name, design.gpus, faults[name], design.seed, clock)
        kernel_log = PretendKernelLog([card.device for card in node.cards.values()], faults[name])
        agents[name] = Agent(
            name,
            Membership(name, lambda: invitation),
            hardware=node,
            launcher=PretendLauncher(node, fabric, f"{design.seed}/{name}"),
            clock=clock,
            spool=spools[name],
            checkup=Checkup(node, _PROBES if faults[name] else (), kernel_log, root=None, memory_path=None),
            cluster=CLUSTER,
        )
    turns = asyncio.Semaphore(_CONNECTING_AT_ONCE)

    async def register(name: str, group: asyncio.TaskGroup) -> None:
        async with turns:
            running = group.create_task(agents[name].run())
            await agents[name].link.connected.wait()
        if any(fault.kind is FaultKind.OFFLINE for fault in faults[name]):
            agents[name].stop()
            await running

    try:
        async with asyncio.TaskGroup() as group:
            await asyncio.wait([group.create_task(register(name, group)) for name in agents])
            try:
                yield nodes
            finally:
                for agent in agents.values():
                    agent.stop()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
