"""The evidence of a link stage, whose tasks are jobs on two nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.links.isolation import Pair
from seatrial_analysis.models.evidence import Job


@dataclass(frozen=True, slots=True)
class PairTest:
    """One task that has ended."""

    job: Job
    nodes: Pair
    round: int
    level: int  # as in a `Pairing`
    started: bool
    gb_s: float | None = None  # the bus bandwidth of an all-reduce over both nodes
    rails_gb_s: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class LinkGroup:
    """Nodes with the same devices."""

    title: str
    hardware: str
    device_kind: DeviceKind
    nodes: Sequence[str]
    tests: Sequence[PairTest] = ()


@dataclass(frozen=True, slots=True)
class LinksEvidence:
    groups: Sequence[LinkGroup]
    minimum_gb_s: float | None = None  # None: the ports' floor, where there is one. 0: no floor
    oversubscription: float = 1.0  # of the uplinks, by design
    all_pairs: bool = False
    sockets_chosen: bool = False  # the plan itself turned RDMA off
    retested: Sequence[str] = ()  # the nodes that a retest is for; the rest are its good peers
