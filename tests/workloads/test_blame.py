"""Errors that a healthy card can give. Their texts are those of torch, cuDNN, NCCL and Triton."""

import os
from types import SimpleNamespace

import pytest
import torch

from seatrial_analysis.outcomes import Ending
from seatrial_workloads import worker
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.failures import classify
from seatrial_workloads.protocol import Spec
from tests.workloads.examples import H100


def from_nccl(cause):
    return (
        "NCCL error in: NCCLUtils.cpp:94, unhandled cuda error (run with NCCL_DEBUG=INFO for details), NCCL "
        f"version 2.27.5\nncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\n{cause}"
    )


def failure(text):
    return classify(RuntimeError(text), device_touched=True, held_by_another=lambda: False)


@pytest.mark.parametrize(
    "text",
    [
        from_nccl("Failed to bind NVLink SHARP (NVLS) Multicast memory : CUDA error 1 'invalid argument'."),
        from_nccl("Cuda failure 401 'the operation cannot be performed in the present state'"),
        from_nccl("Cuda failure 217 'peer access is not supported between these two devices'"),
        from_nccl("Cuda failure 800 'operation not permitted'"),
        from_nccl("Cuda failure 'named symbol not found'"),
        "CUDA error: invalid device function",
        "cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
        "cuDNN version incompatibility: PyTorch was compiled  against (9, 10, 2)",
        "cuDNN Frontend error: [cudnn_frontend] Error: No valid execution plans built.",
        "GET was unable to find an engine to execute this computation",
        "Failed to find C compiler. Please specify via CC environment variable.",
    ],
)
def test_a_fault_of_the_software_does_not_accuse_the_card(text):
    assert failure(text).ending == Ending.SETUP


def test_an_nccl_error_is_told_with_its_cause():
    failed = failure(from_nccl("Cuda failure 'an illegal memory access was encountered'"))
    assert failed.ending == Ending.DEVICE_ERROR
    assert failed.message.endswith("2.27.5: Cuda failure 'an illegal memory access was encountered'")


def test_training_from_storage_on_a_card_that_another_process_fills_is_busy(tmp_path, monkeypatch):
    def run_out_of_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 98.00 MiB")

    workload = WORKLOADS["storage-train"]
    monkeypatch.setattr(type(workload), "libraries", lambda *_: ())
    monkeypatch.setattr(type(workload), "drive", run_out_of_memory)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (1e8, 80e9))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    place = {"storage_place": f"{tmp_path}/own", "storage_root": str(tmp_path)}
    spec, sent = Spec(workload.name, workload.resolve({}, [H100]), H100.kind, H100.uuid, [], **place), []
    worker.Worker(SimpleNamespace(read_spec=lambda: spec, listen=lambda: None, send=sent.append)).run()
    assert sent[-1].ending == Ending.BUSY
