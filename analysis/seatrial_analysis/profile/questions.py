"""What the user states about the workload, and what they want it sized for."""

import math
from dataclasses import dataclass

from seatrial_analysis.errors import InputError
from seatrial_analysis.gpus import DTYPES

MOST_GPUS = 1 << 20


@dataclass(frozen=True, slots=True)
class Fabric:
    domain_gpus: int = 8  # that share NVLink
    rails: int | None = None  # 0 or 1: not rail-optimised. By default, one for each GPU of a node
    domains_per_leaf: int = 32  # that one switch of a rail joins
    oversubscription: float = 1.0  # of the leaves' uplinks
    link_gbit_s: float | None = None  # of each GPU's network port

    def __post_init__(self) -> None:
        _check("the GPUs of a domain", self.domain_gpus, 1, MOST_GPUS)
        _check("the rails, which cannot outnumber a domain's GPUs,", self.rails, 0, self.domain_gpus)
        _check("the domains of a leaf", self.domains_per_leaf, 1, MOST_GPUS)
        _check("the oversubscription", self.oversubscription, 1, 1000)
        _check("the link's rate in Gbit/s", self.link_gbit_s, 0.001, 10**6)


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
    # How the traced job was laid out, where its trace does not show it, or misleads.
    tensor_parallel: int | None = None
    pipeline_parallel: int | None = None

    def __post_init__(self) -> None:
        if self.dtype is not None and self.dtype not in DTYPES:
            raise InputError(f"the type must be one of {', '.join(DTYPES)}, not {self.dtype!r}")
        _check("the target GPUs", self.target_gpus, 1, MOST_GPUS)
        _check("the tensor-parallel degree", self.tensor_parallel, 1, MOST_GPUS)
        _check("the pipeline's stages", self.pipeline_parallel, 1, MOST_GPUS)
        for name, value in (
            ("the samples of a step", self.samples_per_step),
            ("the model's FLOPs for a sample", self.model_flops_per_sample),
            ("the target throughput", self.target_throughput),
        ):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a number above 0, not {value:g}")


def _check(name: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {value}")
