"""What a storage stage measured. What is unknown is None, never a guess."""

from dataclasses import dataclass

from seatrial_analysis.models.results import Interval


@dataclass(frozen=True, slots=True)
class StorageTrial:
    """Nodes that load one target at the same time. A storage stage runs one trial after another."""

    target: str
    nodes: tuple[str, ...]
    ranks: tuple[int, ...]  # on each of those nodes
    mode: str = ""  # of training: buffered or mmap
    sweep: bool = False  # of reads: every setting follows the headline one
    confirms: bool = False  # it repeats a doubtful result


@dataclass(frozen=True, slots=True)
class ReadPoint:
    """One way of reading, on so many nodes at once."""

    mode: str  # direct, buffered or mmap; get, for an object store
    pattern: str  # sequential or random
    block_bytes: int
    threads: int  # on each node
    cached: bool  # served by the node's memory, or not shown to be otherwise: never the storage's speed
    nodes: int
    total_gb_s: float
    total_iops: float
    node_gb_s: float  # the median node's, as are the latencies
    slowest_node_gb_s: float
    latency_p50_s: float | None = None
    latency_p95_s: float | None = None
    latency_p99_s: float | None = None


@dataclass(frozen=True, slots=True)
class CheckpointPoint:
    """All ranks at once. A time is the slowest node's, and the median of the repeats."""

    nodes: int
    ranks: int
    volume_bytes: int
    repeats: int
    write_s: float  # until it was synced
    write_gb_s: float
    read_s: float
    read_gb_s: float | None  # None where the nodes' caches served it
    slowest_write_s: float  # of the repeats
    held_up_by: str = ""  # as a host list: nodes with under half the median rate in every repeat
    others_write_s: float | None = None  # of the rest, where there are such


@dataclass(frozen=True, slots=True)
class FeedPoint:
    """Training from one target, on so many accelerators."""

    target: str
    mode: str
    gpus: int
    nodes: int
    images_per_s: Interval
    read_gb_s: float
    utilization: float  # the share of the time that the mean accelerator worked
    waiting_share: float  # of the time, for data
    reading_share: float | None = None  # of the loaders' work; the rest is decoding
    cached: bool = False  # the nodes' memory served it


@dataclass(frozen=True, slots=True)
class RatioPoint:
    """A target's training rate over its reference's."""

    mode: str
    nodes: int
    gpus: int
    ratio: Interval
    cache_needed: bool  # the ratio is under 97%
    certain: bool  # its whole interval is on that side
    doubt: str = ""  # why the ratio says nothing of a cache, where it does not


@dataclass(frozen=True, slots=True)
class KneePoint:
    gpus: int
    throughput: float
    expected: float  # the reference's, or that of linear scaling
    fed: bool  # within the tolerance of it
    utilization: float | None = None


@dataclass(frozen=True, slots=True)
class Knee:
    max_gpus: int | None  # the most that it feeds; None when no knee was reached
    at_least_gpus: int  # the most that it was seen to feed
    against: str  # the reference's name; empty for linear scaling
    tolerance: float
    summary: str  # the answer, in a sentence or two
    points: tuple[KneePoint, ...] = ()
    confirmed: bool = False  # the drop was seen more than once
    supported: bool | None = None  # utilisation was 98% or more up to it
    gpus_per_storage_node: float | None = None  # a lower bound when no knee was reached
    needed_gpus: int | None = None
    storage_nodes_needed: int | None = None  # for those; an upper bound when no knee was reached
    sizing_withheld: bool = False  # the limit may not be the storage's


@dataclass(frozen=True, slots=True)
class StorageResult:
    """One target in one stage."""

    target: str
    location: str
    storage_nodes: int | None = None
    facts: tuple[str, ...] = ()  # how it was measured, a sentence each
    engine: str = ""  # of reads: python or fio
    totals: tuple[ReadPoint, ...] = ()  # the headline setting, as nodes are added
    sweep: tuple[ReadPoint, ...] = ()
    checkpoints: tuple[CheckpointPoint, ...] = ()
    emulated_step_s: float | None = None  # set where the accelerators were emulated
    feeding: tuple[FeedPoint, ...] = ()  # with its reference's
    ratios: tuple[RatioPoint, ...] = ()
    knee: Knee | None = None
    measured_nodes: str = ""  # as a host list: those that gave a result, and did not drop out
