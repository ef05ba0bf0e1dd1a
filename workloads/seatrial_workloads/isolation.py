"""Confines a worker to its device, and sets the environment that its libraries read as they load."""

import os

from seatrial_analysis.inventory import DeviceKind
from seatrial_workloads.failures import SetupError
from seatrial_workloads.network import check_environment
from seatrial_workloads.protocol import Spec

_ON_A_GPU = {
    # By default torch aborts a rank that loses its peer, and the victim would look like a crash.
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0",
    # Its watchdog would also abort at a CUDA error, before the rank can say which error it was.
    "TORCH_NCCL_RETHROW_CUDA_ERRORS": "0",
    # Else torch 2.13 compiles some plain operators with Triton, which needs a C compiler.
    "TORCH_DISABLE_NATIVE_JIT": "1",
}
# With these, a card computes in another type than the one that it is judged by, or waits for its host.
_NOT_ON_A_GPU = ("NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "CUDA_LAUNCH_BLOCKING")


def isolate(spec: Spec) -> None:
    """Must precede the import of torch."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ.update(check_environment(spec.environment))
    if not _uses_device(spec):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        threads = 1  # it plays a whole node, with threads and processes of its own
    elif DeviceKind(spec.device_kind) is DeviceKind.GPU:
        _confine_to_cards(spec)
        threads = 1  # the host only launches kernels, and its cores are shared by all the cards
    else:
        _confine_to_cores(spec)
        threads = len(spec.cores)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(threads)


def _confine_to_cards(spec: Spec) -> None:
    if spec.local_uuids and spec.device_uuid not in spec.local_uuids:
        raise SetupError(f"{spec.device_uuid} is not among the job's cards on this node")
    # As under torchrun. NCCL tries P2P to cards that it cannot see too, but without asking CUDA
    # whether the pair can do it, and fails where it cannot instead of using shared memory.
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(spec.local_uuids) or spec.device_uuid
    os.environ.update(_ON_A_GPU)
    for name in _NOT_ON_A_GPU:
        os.environ.pop(name, None)


def _confine_to_cores(spec: Spec) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        os.sched_setaffinity(0, spec.cores)
    except OSError as error:
        raise SetupError(f"cannot run on cores {spec.cores}: {error.strerror}") from error


def _uses_device(spec: Spec) -> bool:
    if not spec.storage_place:
        return True
    from seatrial_workloads.catalogue import STORAGE

    return spec.workload not in STORAGE or STORAGE[spec.workload].uses_devices(spec.settings)
