"""A job's typical step, from either kind of trace. All conclusions about a step rest on this."""

from collections.abc import Sequence
from dataclasses import dataclass

from seatrial_analysis.findings import Finding, Note

# Kinds of collective. The others are broadcast, reduce and other.
ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER = "all-reduce", "all-gather", "reduce-scatter"
ALL_TO_ALL, SEND_RECV, BARRIER = "all-to-all", "send-recv", "barrier"


@dataclass(frozen=True, slots=True)
class Operator:
    """Like calls of one operator."""

    name: str
    shapes: str  # of its inputs; empty where they were not recorded
    dtype: str | None  # as in gpus.DTYPES
    calls: float
    seconds: float  # on the device
    flops: float | None = None  # of all those calls, worked out from the shapes
    moved_bytes: float | None = None  # each input and output once: the least that it can move


@dataclass(frozen=True, slots=True)
class Recorded:
    """What `seatrial_recorder` adds to one rank's trace, as its top-level key "seatrial". Over its window."""

    steps: int
    seconds: float
    unprofiled_step_s: float | None = None  # the median before the window, since profiling slows a step
    samples_per_step: float | None = None  # on this rank
    model_flops_per_sample: float | None = None
    peak_memory_bytes: int | None = None
    memory_capacity_bytes: int | None = None
    # Of the process and its children.
    requested_bytes: int | None = None  # read from files
    fetched_bytes: int | None = None  # of those, what the page cache did not have
    loader_busy_share: float | None = None  # of the time, for which its loader processes computed
    # Of those that it marked, also before the window.
    checkpoint_s: float | None = None  # the mean
    checkpoint_bytes: int | None = None
    checkpoint_every_steps: float | None = None
    energy_j: float | None = None


@dataclass(frozen=True, slots=True)
class Budget:
    """Where the mean rank's mean step goes. The parts add up to the step."""

    compute_s: float
    transfer_s: float  # of collectives, where no compute hides it
    imbalance_s: float  # waiting for ranks that compute for longer
    bubble_s: float  # a pipeline filling and draining, as it would with even stages
    data_s: float  # idle for want of data: its own, or that of the rank that it waits for
    checkpoint_s: float
    host_copy_s: float  # where no compute hides it
    host_idle_s: float  # the rest: launching, Python, garbage collection


@dataclass(frozen=True, slots=True)
class Collectives:
    """Like ones, for the mean rank that takes part, in one step."""

    kind: str
    group: str
    group_size: int | None
    size_bytes: int | None  # of one, as nccl-tests counts it
    calls: float
    seconds: float  # with the wait for the last rank
    transfer_s: float  # without it
    exposed_s: float  # of the transfer, what no compute hides
    groups: Sequence[Sequence[int]] = ()  # the ranks of each such group, where they are known


@dataclass(frozen=True, slots=True)
class RankSteps:
    """Seconds are of its mean step."""

    rank: int
    role: str  # ranks that do the same work share it, such as "stage 3"
    collectives: int  # in the whole trace
    compute_s: float
    waiting_s: float  # in collectives, for others
    data_s: float = 0.0
    host: str | None = None


@dataclass(frozen=True, slots=True)
class JobSteps:
    source: str
    world_size: int
    on_gpu: bool
    steps: int
    step_s: float
    step_noise: float | None  # the standard error of that mean, as a share of it
    budget: Budget
    ranks: Sequence[RankSteps]  # those that were traced
    collectives: Sequence[Collectives] = ()
    slowdown: float | None = None  # the step over what it would be with compute evenly spread
    imbalance: str = ""  # what it is put down to, in a sentence
    findings: Sequence[Finding] = ()  # a straggler's subject is rankN
    notes: Sequence[Note] = ()
    assumptions: Sequence[str] = ()  # behind the budget
    sees_waits: bool = True  # else too few ranks were traced to tell waiting from transfer
    sees_data: bool = True  # else waits for data, if any, are in `host_idle_s`
    # For the mean rank, in one step.
    operators: Sequence[Operator] = ()
    to_device_bytes: float | None = None
    to_host_bytes: float | None = None
    device_model: str | None = None
    peak_memory_bytes: int | None = None  # of the fullest rank
    memory_capacity_bytes: int | None = None
    recorded: Sequence[Recorded] = ()  # of the ranks that have it
    pipeline_stages: int = 1
    loads_in_step: bool = False  # the loader has no workers, so its time adds to the rest of the step
    tensor_parallel: int = 1  # ranks of a stage that work on the same samples
    layout_described: bool = False  # by the job's own names for its groups
    shares_cores: bool = False  # CPU ranks on one host: a slow one may only have lost out to the scheduler
