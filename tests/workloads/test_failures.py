import pytest
import torch
from torch._dynamo.exc import TorchRuntimeError
from torch.distributed import DistBackendError, DistStoreError

from seatrial_analysis.outcomes import Ending
from seatrial_workloads.failures import classify

NCCL = "NCCL error in: NCCLUtils.cpp:94, "
CASES = {
    Ending.SETUP: [
        ModuleNotFoundError("No module named 'transformers'"),
        AssertionError("Torch not compiled with CUDA enabled"),
        torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device"),
        RuntimeError("The NVIDIA driver on your system is too old (found version 11040)."),
        RuntimeError("Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized"),
        RuntimeError("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasLtMatmul`"),
        DistBackendError(NCCL + "unhandled system error\nncclSystemError: System call failed"),
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        MemoryError(),
        NotImplementedError("some operator"),
        KeyError("dtype"),
        TorchRuntimeError("Dynamo failed to run FX node"),
    ],
    Ending.BUSY: [torch.AcceleratorError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")],
    Ending.DEVICE_ERROR: [
        torch.AcceleratorError("CUDA error: uncorrectable ECC error encountered\nCUDA kernel errors might"),
        torch.AcceleratorError("CUDA error: an illegal memory access was encountered"),
        RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`"),
        DistBackendError(NCCL + "unhandled cuda error\nncclUnhandledCudaError: Call to CUDA function failed"),
    ],
    Ending.PEER_FAILED: [
        RuntimeError("[gloo/transport/tcp/pair.cc:547] Connection closed by peer [127.0.0.1]:4242"),
        DistBackendError(NCCL + "remote process exited or there was a network error"),
        DistStoreError("wait timeout after 600000ms, keys: /0/cpu/0/1"),
    ],
    Ending.CRASHED: [RuntimeError("the training loss is not finite"), RuntimeError()],
}


@pytest.mark.parametrize(
    ("error", "ending"), [(error, ending) for ending, errors in CASES.items() for error in errors], ids=repr
)
def test_an_error_gets_its_ending_and_one_line(error, ending):
    failed = classify(error, device_touched=True, held_by_another=lambda: False)
    assert failed.ending == ending
    assert failed.message.startswith(type(error).__name__)
    assert "\n" not in failed.message


@pytest.mark.parametrize(
    "message",
    ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"],
)
def test_no_memory_on_a_card_that_another_process_holds_is_busy(message):
    failed = classify(RuntimeError(message), device_touched=True, held_by_another=lambda: True)
    assert failed.ending == Ending.BUSY


def test_a_real_failure_to_allocate_is_not_the_hardwares():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert classify(raised.value, device_touched=True, held_by_another=lambda: False).ending == Ending.SETUP


def test_a_device_that_was_never_touched_is_not_blamed():
    error = RuntimeError("operator torchvision::nms does not exist")
    assert classify(error, device_touched=False, held_by_another=lambda: False).ending == Ending.SETUP
