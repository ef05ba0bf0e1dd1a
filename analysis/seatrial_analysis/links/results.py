"""What the links inside and between nodes carried, in GB/s."""

from dataclasses import dataclass

from seatrial_analysis.findings import State


@dataclass(frozen=True, slots=True)
class Link:
    source: str
    target: str
    gb_s: float | None  # None: the test failed
    state: State | None = None  # warning: slow; faulty: failed; untested: cut short
    expected_gb_s: float | None = None
    round: int = 0  # between nodes, from 1
    rails_gb_s: tuple[float, ...] = ()  # between nodes: each rail by itself


@dataclass(frozen=True, slots=True)
class LinkMatrix:
    """Between nodes it is sparse, and a pair that was tested again is there twice."""

    title: str
    ends: tuple[str, ...]  # nodes, or the labels of a node's devices
    links: tuple[Link, ...]
    directed: bool = False  # else a link stands for both ways
    node: str | None = None  # whose devices the ends are; None for nodes, and for the median node


@dataclass(frozen=True, slots=True)
class SweepPoint:
    """One collective at one size: the median of a group's nodes."""

    collective: str
    size_bytes: int
    seconds: float
    algbw_gb_s: float
    busbw_gb_s: float


@dataclass(frozen=True, slots=True)
class Pairing:
    """Two nodes to test with each other."""

    nodes: tuple[str, ...]
    group: int  # in the stage's groups
    level: int = 0  # 0 tests the nodes, 1 the uplinks of their switches, 2 those of the switches above
