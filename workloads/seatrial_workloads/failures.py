"""Tells from a worker's exception whose doing it was. torch says that only in its messages."""

import re
from collections.abc import Callable

from seatrial_analysis.cards.nccl_errors import with_cause
from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Kind
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.readings import DEFECT, IN_TRANSIT
from seatrial_analysis.storage.readings import PROBLEM
from seatrial_workloads.protocol import Failed
from seatrial_workloads.storage.store import StorageError

_MAX_MESSAGE_LENGTH = 400
_NCCL_CAUSE = re.compile(r"\nLast error:\n(.+)")


class SetupError(Exception):
    """The software is not as the worker needs it. The message is one line."""


class Unreachable(Exception):
    """Another node of the job does not answer. The message is one line."""


class WrongResult(Exception):
    """The device gave an answer that is provably wrong. The message is one line, with the evidence."""

    def __init__(self, kind: Kind, message: str, *, in_transit: bool = False) -> None:
        super().__init__(message)
        self.kind, self.in_transit = kind, in_transit


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_OUT_OF_MEMORY = _any_of(
    "out of memory", "can(not|'t) allocate memory", "_ALLOC_FAILED", "CUBLAS_STATUS_NOT_INITIALIZED"
)
# The first match decides: several of the harmless messages also begin with "CUDA error".
_RULES = (
    (Ending.BUSY, _any_of("busy or unavailable")),
    (Ending.DEVICE_ERROR, _any_of(r"\bECC\b", "uncorrectable", "fallen off the bus")),
    (
        Ending.SETUP,
        _any_of(
            "no kernel image",
            "invalid device function",
            "named symbol not found",
            "unsupported toolchain",
            "driver on your system is too old",
            "driver version is insufficient",
            "Found no NVIDIA driver",
            "No CUDA GPUs are available",
            "CUDA driver initialization failed",
            "incorrectly set up environment",
            r"Unexpected error from cudaGetDeviceCount",  # no fabric manager, a mismatched driver
            "system not yet initialized",
            "doesn't have NCCL",
            "no GPUs found",
            "_STATUS_(NOT_SUPPORTED|ARCH_MISMATCH|INVALID_VALUE)",
            # Two installations of cuDNN that are mixed, or one that lacks a part.
            "_STATUS_SUBLIBRARY_",
            "cuDNN version incompatibility",
            "unable to find an engine",
            "No (valid )?execution plans",
            # NCCL calls these CUDA errors: a fabric manager, a container or a hypervisor is in its way.
            "Failed to bind NVLink SHARP(?!.*(illegal|launch failure|misaligned|hardware stack))",
            "cannot be performed in the present state",
            "peer access is not supported",
            # The system has these words too, and "on global/shared address space" is a kernel's fault.
            r"CUDA (driver )?(error|failure):? (\d+ )?'?operation not (permitted|supported(?! on global))",
            "no socket interface found",
            "Failed to find C compiler",
            "not implemented for",
            "only supported on",
            "cannot open shared object",
            "Unable to find address",
            "No space left on device",
        ),
    ),
    (
        Ending.PEER_FAILED,
        _any_of(
            "Connection (closed|reset|refused)",
            "Broken pipe",
            "No route to host",
            "connectFullMesh failed",
            "remote process exited",
            "ncclRemoteError",
            "communicator was aborted",
            "collective operation timeout",
            "Timed out waiting",
            "^Dist(Store|Network)Error",
        ),
    ),
    (Ending.DEVICE_ERROR, _any_of("CUDA (driver )?error", "CU(BLAS|DNN)_STATUS_", "^AcceleratorError")),
    # /dev/shm, interfaces, and what a container forbids.
    (
        Ending.SETUP,
        _any_of("nccl(SystemError|InvalidUsage|InvalidArgument)", "operation not (permitted|supported)"),
    ),
)


def classify(error: Exception, *, device_touched: bool, held_by_another: Callable[[], bool]) -> Failed:
    if isinstance(error, WrongResult):
        details = {DEFECT: str(error.kind)} | ({IN_TRANSIT: "true"} if error.in_transit else {})
        return Failed(Ending.DEVICE_ERROR, str(error)[:_MAX_MESSAGE_LENGTH], details)
    if isinstance(error, StorageError):
        return Failed(Ending.SETUP, error.message, {PROBLEM: error.problem})
    name = type(error).__name__
    ours = isinstance(error, SetupError | InputError | Unreachable)
    text = str(error) if ours else f"{name}: {error}".removesuffix(": ")
    message = _one_line(text)
    if isinstance(error, Unreachable):
        return Failed(Ending.PEER_FAILED, message)
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(text):
        if device_touched and held_by_another():
            return Failed(Ending.BUSY, f"another process holds the card's memory: {message}")
        return Failed(Ending.SETUP, message)
    # torch defers some CUDA calls, and wraps their errors in a class of its own.
    from_torch = isinstance(error, RuntimeError) or name == "DeferredCudaCallError"
    if not from_torch or isinstance(error, NotImplementedError | RecursionError):
        return Failed(Ending.SETUP, message)
    from_compiler = type(error).__module__.startswith(("torch._dynamo", "torch._inductor"))
    otherwise = Ending.SETUP if from_compiler else Ending.CRASHED
    ending = next((ending for ending, pattern in _RULES if pattern.search(text)), otherwise)
    if not device_touched and ending is not Ending.PEER_FAILED:
        ending = Ending.SETUP
    return Failed(ending, message)


def _one_line(text: str) -> str:
    """The first line of an NCCL error names only its class. The cause comes further down."""
    first, cause = text.splitlines()[0], _NCCL_CAUSE.search(text)
    return (with_cause(first, cause[1]) if cause else first)[:_MAX_MESSAGE_LENGTH]
