"""Runs pretend workers by hand, tick by tick, as their agents and a collector would."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median

from seatrial_analysis.outcomes import Scope
from seatrial_simulator.faults import parse_fault
from seatrial_simulator.fleet import node_names
from seatrial_simulator.hardware import PretendNode
from seatrial_simulator.launcher import Fabric, PretendLauncher
from seatrial_simulator.network import Network, leaf_switches
from seatrial_workloads import protocol
from seatrial_workloads.catalogue import SCALING, WORKLOADS

_TIMING = {"iterations": 20, "iteration_seconds": 1.0, "warmup_seconds": 1.0}
_TICKS = 90


class HandClock:
    def __init__(self):
        self._now_s, self._alarms = 0.0, []

    def now_s(self):
        return self._now_s

    def alarm(self, seconds):
        self._alarms.append(asyncio.get_running_loop().create_future())
        return self._alarms[-1]

    async def tick(self):
        await asyncio.sleep(0)
        self._now_s += 1
        alarms, self._alarms = self._alarms, []
        for alarm in alarms:
            if not alarm.done():
                alarm.set_result(None)
        await asyncio.sleep(0)


@dataclass
class Heard:
    """All that the ranks of one job said, and what their cards read while they were measured."""

    events: dict = field(default_factory=lambda: defaultdict(list))
    samples: dict = field(default_factory=lambda: defaultdict(list))
    crews: dict = field(default_factory=dict)

    def on_event(self, rank, event):
        self.events[rank].append(event)
        if isinstance(event, protocol.Hosting):
            for each, crew in self.crews.items():
                crew.send(each, protocol.Meet("", event.port))
        elif isinstance(event, protocol.Warm):
            self.crews[rank].send(rank, protocol.Go(max(1, round(1 / event.step_seconds))))

    def on_exit(self, rank, exit):
        """A worker has said all that matters by then."""

    def said(self, kind, rank=0):
        return [event for event in self.events[rank] if isinstance(event, kind)]

    def values(self, rank=0):
        return [iteration.value for iteration in self.said(protocol.Iteration, rank)]

    def value(self, rank=0):
        return median(self.values(rank))

    def last_word(self, rank=0):
        (word,) = self.said(protocol.Finished | protocol.Failed, rank)
        return word


def run(workload, *faults, jobs=((0,),), gpus=2, nodes_per_switch=None, seed=0):
    """Runs the jobs at once, each on the nodes of those numbers."""
    names = node_names(1 + max(map(max, jobs)))
    switches = leaf_switches(names, nodes_per_switch) if nodes_per_switch else []
    parsed = [each for text in faults for each in parse_fault(text, names, gpus, [s.name for s in switches])]
    clock, fabric = HandClock(), Fabric(Network(switches, parsed), seed)
    nodes = [PretendNode(name, gpus, [f for f in parsed if f.node == name], seed, clock) for name in names]
    heard = [Heard() for _ in jobs]

    async def launch(job, listener):
        for place, number in enumerate(job):
            node = nodes[number]
            specs = _specs(workload, node, place, len(job))
            crew = await PretendLauncher(node, fabric, f"{seed}/{names[number]}").launch(specs, listener, 0)
            listener.crews |= {spec.rank: crew for spec in specs}

    async def work():
        for job, listener in zip(jobs, heard, strict=True):
            await launch(job, listener)
        for _ in range(_TICKS):
            await clock.tick()
            for job, listener in zip(jobs, heard, strict=True):
                frames = [await nodes[number].sample() for number in job]
                for rank, sample in enumerate(each for frame in frames for each in frame.devices):
                    if 0 < len(listener.values(rank)) < _TIMING["iterations"]:
                        listener.samples[rank].append(sample)
        for crew in {crew for listener in heard for crew in listener.crews.values()}:
            await crew.close()

    asyncio.run(work())
    return heard if len(jobs) > 1 else heard[0]


def _specs(name, node, place, nodes):
    workload, devices = WORKLOADS[name], [card.device for card in node.cards.values()]
    ranks = 1 if workload.scope is Scope.DEVICE else nodes * len(devices)
    if workload is SCALING:
        settings = SCALING.plan_counts(_TIMING, devices[0], len(devices), [ranks])[ranks]
    else:
        settings = workload.resolve(_TIMING, devices)
    rendezvous = protocol.MANY_NODES if workload.scope is Scope.CLUSTER else ""
    return [
        protocol.Spec(name, settings, "gpu", device.uuid, [], rank, ranks, rendezvous=rendezvous)
        for rank, device in enumerate(devices, place * len(devices))
    ]
