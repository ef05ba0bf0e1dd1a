import os

from seatrial_workloads.isolation import isolate
from seatrial_workloads.protocol import Spec


def test_no_inherited_variable_changes_what_a_card_computes_or_how_it_fails(monkeypatch):
    harmful = {
        "NVIDIA_TF32_OVERRIDE": "0",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1",
        "CUDA_LAUNCH_BLOCKING": "1",
    }
    inherited = harmful | {"NCCL_IB_HCA": "mlx5", "TORCH_NCCL_RETHROW_CUDA_ERRORS": "1"}
    monkeypatch.setattr(os, "environ", inherited)
    isolate(Spec("matmul", {}, "gpu", "GPU-1", []))
    assert not harmful.keys() & inherited.keys()
    assert (inherited["NCCL_IB_HCA"], inherited["TORCH_NCCL_RETHROW_CUDA_ERRORS"]) == ("mlx5", "0")
    assert inherited["TORCH_DISABLE_NATIVE_JIT"] == "1"
