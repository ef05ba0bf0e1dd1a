"""How nodes were used in a run or over a span of time, summed up by the collector from its telemetry."""

from dataclasses import dataclass

from seatrial_analysis.results import StageResult


@dataclass(frozen=True, slots=True)
class Spread:
    """Over time and devices."""

    mean: float
    p50: float
    p95: float
    most: float


@dataclass(frozen=True, slots=True)
class Usage:
    """What was not reported is None. Rates are means over the time for which they are known."""

    source: str  # such as "run 3, stage models", or the nodes and the span
    nodes: int
    gpus: int
    cpu_devices: int
    seconds: float
    covered_share: float  # of those nodes and seconds, by readings
    simulated: bool = False
    gpu_model: str | None = None  # the commonest
    # Shares.
    utilization: Spread | None = None
    idle_share: float | None = None  # of the GPUs' time, under 5% utilisation
    memory_used: Spread | None = None  # of the capacity
    memory_activity: Spread | None = None  # of the time; not of the bandwidth
    host_cpu: Spread | None = None
    host_memory: Spread | None = None
    # Of one GPU.
    power_w: Spread | None = None
    pcie_to_device_b_s: float | None = None
    pcie_to_host_b_s: float | None = None
    nvlink_sent_b_s: float | None = None
    # Of all nodes together.
    energy_j: float | None = None  # of the GPUs alone
    rdma_sent_b_s: float | None = None
    network_sent_b_s: float | None = None
    storage_read_b_s: float | None = None
    storage_written_b_s: float | None = None
    remarks: tuple[str, ...] = ()  # on gaps, thinning, and counters that may have wrapped
    stages: tuple[StageResult, ...] = ()  # of a run: its model and storage stages, without their units
