"""Starts pretend workers for an agent, and lets those of many nodes meet."""

import asyncio
import itertools
import random
import signal
from collections import Counter
from collections.abc import Sequence

from seatrial_agent.launcher import Listener
from seatrial_agent.supervisor import TICK_S
from seatrial_analysis.outcomes import Scope
from seatrial_simulator.hardware import WORKER_PID, PretendNode
from seatrial_simulator.jobs import PretendJob, PretendWorker
from seatrial_simulator.network import Network
from seatrial_simulator.storage import Storage, StorageJob
from seatrial_workloads import protocol
from seatrial_workloads.catalogue import SCALING, STORAGE, WORKLOADS
from seatrial_workloads.protocol import MANY_NODES, Spec

_PORTS = range(1, 65_536)


class Fabric:
    """Where the ranks of many nodes meet. No socket is opened."""

    def __init__(self, network: Network, seed: int, storage: Storage | None = None) -> None:
        self.network, self.storage = network, storage or Storage(1, ())
        self.ranks_by_port: dict[int, list[PretendWorker]] = {}
        self._ports = itertools.cycle(_PORTS)
        self._seed = seed
        self._meetings: Counter[str] = Counter()

    def open_port(self) -> int:
        port = next(port for port in self._ports if port not in self.ranks_by_port)
        self.ranks_by_port[port] = []
        return port

    def noise_of(self, ranks: Sequence[PretendWorker]) -> random.Random:
        """Each job draws its own, so that timing cannot change what a seed gives."""
        if ranks[0].spec.workload == SCALING.name:
            return random.Random(str(len(ranks)))
        pair = f"{ranks[0].card.node}/{ranks[-1].card.node}"
        self._meetings[pair] += 1
        return random.Random(f"{self._seed}/{pair}/{self._meetings[pair]}")


class PretendLauncher:
    """Implements `Launcher`."""

    def __init__(self, node: PretendNode, fabric: Fabric, seed: str) -> None:
        self._node, self._fabric = node, fabric
        self._noise = random.Random(seed)

    async def launch(self, specs: Sequence[Spec], listener: Listener, until_s: float) -> "_Crew":
        workers = [PretendWorker(spec, self._node.cards[spec.device_uuid], listener) for spec in specs]
        if specs[0].rendezvous == MANY_NODES:
            work = self._meet_and_work(workers)
        elif specs[0].workload in STORAGE:
            work = self._load_storage(workers)
        else:
            alone = WORKLOADS[specs[0].workload].scope is Scope.DEVICE
            teams = [[worker] for worker in workers] if alone else [workers]
            work = self._work([PretendJob(team, random.Random(self._noise.random())) for team in teams])
        return _Crew(workers, self._fabric, asyncio.create_task(work))

    async def _meet_and_work(self, workers: Sequence[PretendWorker]) -> None:
        """Rank 0's node drives the whole job."""
        await self._node.clock.alarm(TICK_S)
        for worker in workers:
            worker.say(protocol.Imported())
        if workers[0].spec.rank:
            return
        port = self._fabric.open_port()
        ranks = self._fabric.ranks_by_port[port]
        try:
            workers[0].say(protocol.Hosting(port, ""))
            while len(ranks) < workers[0].spec.world_size:
                await self._node.clock.alarm(TICK_S)
            ranks = sorted(ranks, key=lambda each: each.spec.rank)
            with self._fabric.network.crossing({each.card.node for each in ranks}) as uplinks:
                await self._work([PretendJob(ranks, self._fabric.noise_of(ranks), uplinks)])
        finally:
            del self._fabric.ranks_by_port[port]

    async def _load_storage(self, workers: Sequence[PretendWorker]) -> None:
        storage = self._fabric.storage
        storage.join(job := StorageJob(workers, storage, random.Random(self._noise.random())))
        try:
            await self._work([job])
        finally:
            storage.leave(job)

    async def _work(self, jobs: Sequence[PretendJob | StorageJob]) -> None:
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
                self._fabric.ranks_by_port.get(port, []).append(self._workers[rank])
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
            worker.stop()
