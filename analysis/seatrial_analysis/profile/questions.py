"""What the user states about the workload, and what they want it sized for."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Fabric:
    domain_gpus: int = 8  # that share NVLink
    rails: int | None = None  # 0 or 1: not rail-optimised. By default, one for each GPU of a node
    domains_per_leaf: int = 32  # that one switch of a rail joins
    oversubscription: float = 1.0  # of the leaves' uplinks
    link_gbit_s: float | None = None  # of each GPU's network port


@dataclass(frozen=True, slots=True)
class Questions:
    # These override what the inputs say.
    gpu_model: str | None = None
    dtype: str | None = None
    samples_per_step: float | None = None  # of the whole job
    model_flops_per_sample: float | None = None  # forward and backward, with nothing recomputed
    cluster_gpus: int | None = None  # that the job history ran on
    # What to size for.
    target_gpus: int | None = None
    target_throughput: float | None = None  # samples a second
    target_wait_s: float | None = None
    wait_percentile: float = 95.0
    fabric: Fabric | None = None
