"""One rank's profiler trace, boiled down as it is read. Times are seconds on that rank's own clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from seatrial_analysis.profile.steps import Operator, Recorded


@dataclass(frozen=True, slots=True)
class Spans:
    """By start. They may overlap."""

    start_s: NDArray[np.float64]
    end_s: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Call:
    """What like collectives have in common."""

    kind: str  # as in `Collectives`
    size_bytes: int | None = None  # as nccl-tests counts it
    group: str = ""  # the process group's name
    group_size: int | None = None
    group_ranks: tuple[int, ...] = ()  # where they are known


@dataclass(frozen=True, slots=True)
class RankTrace:
    source: str
    rank: int | None
    world_size: int | None
    backend: str  # nccl, gloo, or empty
    on_gpu: bool  # it has kernels
    steps: Spans  # ProfilerStep#N; none where steps were not marked
    step_numbers: Sequence[int]
    # A GPU's kernels but for NCCL's; or else the host's outermost operators, without those that only wait.
    compute: Spans
    collectives: Spans  # one for each: NCCL's kernel, or gloo's annotation
    call_of: NDArray[np.int32]  # for each of those, an index of `calls`
    calls: Sequence[Call]
    host_copies: Spans
    data_waits: Spans  # the training thread, inside its DataLoader
    checkpoints: Spans
    operators: Sequence[Operator] = ()  # totals over the whole trace, but for its interludes
    to_device_bytes: int | None = None
    to_host_bytes: int | None = None
    device_model: str | None = None
    host: str | None = None
    peak_memory_bytes: int | None = None
    memory_capacity_bytes: int | None = None
    recorded: Recorded | None = None
    remarks: Sequence[str] = ()
    loads_in_step: bool = False  # its DataLoader has no workers, and so does not work ahead
    described_groups: Mapping[str, int] = field(default_factory=dict)  # their sizes, by torch's pg_desc
    updates: Spans = field(default_factory=lambda: Spans(np.empty(0), np.empty(0)))  # the optimizer's steps
    # The numbers of rare, long steps of other work. `operators` and the copied bytes are without them.
    interludes: Sequence[int] = ()
