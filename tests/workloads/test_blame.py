"""Errors that a healthy card can give. Their texts are those of torch, cuDNN, NCCL and Triton."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from seatrial_analysis.cards.judge import _sort_out
from seatrial_analysis.evidence import Attempt
from seatrial_analysis.models.culprits import find_all_culprits
from seatrial_analysis.models.evidence import Rank
from seatrial_analysis.outcomes import RAISED, Ending, Outcome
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
        "CUDA error: operation not permitted when stream is capturing",
        "CUDA driver error: operation not supported",
        "Triton Error [CUDA]: operation not permitted",
        "[gloo/transport/tcp/socket.cc] setsockopt: Operation not supported",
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
    assert failed.message.endswith("last error: Cuda failure 'an illegal memory access was encountered'")


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("CUDA error: operation not supported on global/shared address space", Ending.DEVICE_ERROR),
        (
            from_nccl("Failed to bind NVLink SHARP (NVLS) : CUDA error 719 'unspecified launch failure'"),
            Ending.DEVICE_ERROR,
        ),
        ("ncclRemoteError\nLast error:\nConnect failed : Operation not permitted", Ending.PEER_FAILED),
    ],
)
def test_words_like_those_of_a_software_fault_excuse_nothing(text, ending):
    assert failure(text).ending == ending


def test_one_nccl_error_on_every_node_accuses_none_though_its_cause_has_each_ones_address():
    units, jobs = [], []
    for node, label in (("a", ""), ("b", "gpu0: ")):
        failed = failure(f"ncclInternalError\nLast error:\nSocket recv failed for opId=0x7f{node}0")
        outcome = Outcome(0, failed.ending, failed.message, details={RAISED: "true"})
        message, outcomes = label + failed.message, (("gpu0", outcome),)
        attempt = Attempt(failed.ending, np.array([]), message, raised=True, outcomes=outcomes)
        units.append(SimpleNamespace(node=node, attempts=[attempt], retests=[]))
        jobs.append([Rank(node, H100, outcome)])

    assert [attempt.ending for _, attempt in _sort_out(units)[1]] == [Ending.SETUP] * 2
    assert [blame.nodes for blame in find_all_culprits(jobs)] == [[], []]

    of_card = failure("ncclInternalError\nLast error:\nuncorrectable ECC error encountered")
    jobs.append([Rank("c", H100, Outcome(0, of_card.ending, of_card.message))])
    assert [blame.nodes for blame in find_all_culprits(jobs)] == [[], [], ["c"]]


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
