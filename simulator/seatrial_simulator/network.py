"""The switches above pretend nodes. Jobs that cross an uplink at the same time share it."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from seatrial_analysis.findings import SWITCH
from seatrial_analysis.results import Switch
from seatrial_simulator.faults import Fault


def leaf_switches(nodes: Sequence[str], nodes_per_switch: int) -> list[Switch]:
    return [
        Switch(f"leaf{number:02}", tuple(nodes[first : first + nodes_per_switch]))
        for number, first in enumerate(range(0, len(nodes), nodes_per_switch))
    ]


def are_leaves(switches: Sequence[Switch]) -> bool:
    """Whether they are just what `leaf_switches` makes."""
    hosts = [host for switch in switches for host in switch.hosts]
    return bool(hosts) and list(switches) == leaf_switches(hosts, len(switches[0].hosts) or 1)


@dataclass(eq=False, slots=True)
class Uplink:
    capacity_nodes: float  # how many nodes it can carry at their full rate: when it is sound, all of its own
    jobs: int = 0  # that cross it now

    @property
    def share(self) -> float:
        """Of one node's full rate, for each job. Above 1 while there is room to spare."""
        return self.capacity_nodes / max(self.jobs, 1)


class Network:
    def __init__(self, switches: Sequence[Switch], faults: Sequence[Fault]) -> None:
        uplinks = {SWITCH + switch.name: Uplink(len(switch.hosts)) for switch in switches}
        for fault in faults:
            if fault.node in uplinks:
                uplinks[fault.node].capacity_nodes *= 1 - fault.amount
        self._uplinks = {host: uplinks[SWITCH + switch.name] for switch in switches for host in switch.hosts}

    @contextlib.contextmanager
    def crossing(self, nodes: Collection[str]) -> Iterator[list[Uplink]]:
        """The uplinks that a job on these nodes takes its share of, for as long as it runs."""
        own = {self._uplinks[node] for node in nodes if node in self._uplinks}
        crossed = list(own) if len(own) > 1 else []
        for uplink in crossed:
            uplink.jobs += 1
        try:
            yield crossed
        finally:
            for uplink in crossed:
                uplink.jobs -= 1
