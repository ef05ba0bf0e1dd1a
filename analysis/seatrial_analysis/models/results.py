"""What a model stage measured. Only tasks that succeeded, and were not deleted, are in it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Interval:
    """A figure and its 95% confidence interval, which is None with too few iterations."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class ScalePoint:
    """One model at one device count. What is unknown is None, never a guess."""

    gpus: int
    task: int
    nodes: str  # as a host list
    throughput: Interval  # samples a second
    score: Interval
    ideal: float
    efficiency: float  # of linear scaling from the smallest count
    latency_s: Interval  # the median training step
    latency_p95_s: float
    latency_p99_s: float
    tokens_per_s: float | None = None
    mfu: Interval | None = None  # a share of the peak rate
    hfu: Interval | None = None
    peak_memory_bytes: int | None = None  # of one device
    joules_per_sample: Interval | None = None  # the cards alone
    joules_per_token: float | None = None
    cost_per_million_samples: Interval | None = None
    co2_kg_per_million_samples: Interval | None = None
    on_pareto_front: bool | None = None  # None where its model has no other count or configuration
    transport: str | None = None  # NCCL's network, or gloo
    straggler: str | None = None  # the device that held the others up
    straggler_cost: float | None = None  # the share of throughput that was lost to it
    settings: dict[str, str] = field(default_factory=dict)  # all that produced these figures
    first_loss: float | None = None
    last_loss: float | None = None


@dataclass(frozen=True, slots=True)
class ModelResult:
    """One configuration of a model, by rising device count."""

    model: str
    configuration: str
    hardware: str
    parameters: int
    currency: str | None = None
    points: tuple[ScalePoint, ...] = ()
