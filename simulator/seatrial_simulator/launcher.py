"""Starts pretend workers for an agent, and lets those of many nodes meet."""

import asyncio
import random
import signal
from collections.abc import Sequence

from seatrial_agent.launcher import Listener
from seatrial_agent.supervisor import TICK_S
from seatrial_analysis.outcomes import Scope
from seatrial_simulator.hardware import WORKER_PID, PretendNode
from seatrial_simulator.jobs import PretendJob, PretendWorker
from seatrial_workloads import protocol
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.protocol import MANY_NODES, Spec

# The ranks that have come to each pretend port. No socket is opened.
Fabric = dict[int, list[PretendWorker]]


class PretendLauncher:
    """Implements `Launcher`."""

    def __init__(self, node: PretendNode, fabric: Fabric, seed: str) -> None:
        self._node, self._fabric = node, fabric
        self._noise = random.Random(seed)

    async def launch(self, specs: Sequence[Spec], listener: Listener, until_s: float) -> "_Crew":
        workers = [PretendWorker(spec, self._node.cards[spec.device_uuid], listener) for spec in specs]
        # Each job draws its own noise, so that timing cannot change what a seed gives.
        if specs[0].rendezvous == MANY_NODES:
            work = self._meet_and_work(workers, random.Random(str(specs[0].world_size)))
        else:
            alone = WORKLOADS[specs[0].workload].scope is Scope.DEVICE
            teams = [[worker] for worker in workers] if alone else [workers]
            work = self._work([PretendJob(team, random.Random(self._noise.random())) for team in teams])
        return _Crew(workers, self._fabric, asyncio.create_task(work))

    async def _meet_and_work(self, workers: Sequence[PretendWorker], noise: random.Random) -> None:
        """Rank 0's node drives the whole job."""
        await self._node.clock.alarm(TICK_S)
        for worker in workers:
            worker.say(protocol.Imported())
        if workers[0].spec.rank:
            return
        port = max(self._fabric, default=0) + 1
        ranks = self._fabric[port] = []
        try:
            workers[0].say(protocol.Hosting(port, ""))
            while len(ranks) < workers[0].spec.world_size:
                await self._node.clock.alarm(TICK_S)
            await self._work([PretendJob(sorted(ranks, key=lambda each: each.spec.rank), noise)])
        finally:
            del self._fabric[port]

    async def _work(self, jobs: Sequence[PretendJob]) -> None:
        while True:
            await self._node.clock.alarm(TICK_S)
            now_s = self._node.clock.now_s()
            for job in jobs:
                job.advance(now_s)


class _Crew:
    def __init__(self, workers: Sequence[PretendWorker], fabric: Fabric, working: asyncio.Task[None]) -> None:
        self._workers = {worker.spec.rank: worker for worker in workers}
        self._fabric, self._working = fabric, working

    def send(self, rank: int, command: protocol.Meet | protocol.Go | protocol.Release) -> None:
        match command:
            case protocol.Meet(port=port):
                self._fabric.get(port, []).append(self._workers[rank])
            case protocol.Go(steps):
                self._workers[rank].steps = steps
            case protocol.Release():
                self._workers[rank].exit(0)

    def kill(self, rank: int) -> None:
        self._workers[rank].exit(-signal.SIGKILL)

    def pids(self) -> list[int]:
        return [WORKER_PID for worker in self._workers.values() if worker.running]

    def log(self, rank: int) -> str:
        return "(a simulated worker has no output)"

    def extend(self, until_s: float) -> None:
        """Pretend workers cannot outlive their agent."""

    async def close(self) -> None:
        self._working.cancel()
        for worker in self._workers.values():
            worker.running = worker.card.loaded = False
