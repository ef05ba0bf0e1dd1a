"""All that may change the bits of a healthy product. Too much here costs a vote; too little accuses."""

import ctypes
import hashlib
import os
import platform
from contextlib import suppress
from pathlib import Path

import torch

from seatrial_workloads.allocation import is_cpu
from seatrial_workloads.host import read_text
from seatrial_workloads.workload import Settings

_RECIPE = 1  # raise it when the inputs, their layout or the digest change
_LOWERING_PREFIXES = (
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32",
    "CUBLAS_EMULAT",
    "CUBLAS_FIXEDPOINT",
    "ONEDNN_DEFAULT_FPMATH",
    "DNNL_DEFAULT_FPMATH",
    "MKL_BLAS_COMPUTE_MODE",
)
_KERNEL_PREFIXES = (
    *_LOWERING_PREFIXES,
    *("CUBLAS", "TORCH_BLAS", "TORCH_CUBLAS", "PYTORCH_TUNABLEOP", "CUDA_MPS_ACTIVE", "CUDA_FORCE_PTX"),
    *("MKL_", "ONEDNN_", "DNNL_", "TORCH_MKLDNN", "OPENBLAS_", "ATEN_CPU", "OMP_DYNAMIC", "OMP_THREAD_LIMIT"),
)
_CPU_KEYS = ("vendor_id", "cpu family", "model", "model name", "flags", "CPU part", "Features")


def precision_may_be_lowered() -> bool:
    return any(name.startswith(_LOWERING_PREFIXES) for name in os.environ)


def answer_basis(settings: Settings, device: str) -> str:
    """Ask after a product has run, when its library is loaded."""
    hardware, more = _cpu() if is_cpu(device) else _gpu(device)
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_KERNEL_PREFIXES))
    rest = repr((_RECIPE, torch.version.git_version, platform.machine(), variables, more))
    return (
        "{dtype} {m}x{n}x{k}".format_map(settings)
        + f", torch {torch.__version__}, {hardware}, set-up {hashlib.sha256(rest.encode()).hexdigest()[:8]}"
    )


def _gpu(device: str) -> tuple[str, object]:
    card = torch.cuda.get_device_properties(device)
    named = f"CUDA {torch.version.cuda}, cuBLAS {_cublas()}, {card.name}, {card.multi_processor_count} SMs"
    return named, (card.major, card.minor, card.L2_cache_size, read_text(Path("/sys/module/nvidia/version")))


def _cublas() -> str:
    """The library that is loaded, which need not be the one that torch was built with."""
    for line in read_text(Path("/proc/self/maps")).splitlines():
        if "/libcublasLt.so" in line:
            with suppress(OSError, AttributeError):
                version = ctypes.CDLL(line.split(maxsplit=5)[5]).cublasLtGetVersion
                version.restype = ctypes.c_size_t
                return str(version())
    return "unknown"


def _cpu() -> tuple[str, object]:
    """A library blocks its sums by the caches, which differ between the cores of some chips."""
    rows = (line.partition(":") for line in read_text(Path("/proc/cpuinfo")).splitlines())
    facts = sorted({(key.strip(), value.strip()) for key, _, value in rows if key.strip() in _CPU_KEYS})
    caches = {
        (size.parent.name, read_text(size))
        for core in os.sched_getaffinity(0)
        for size in Path(f"/sys/devices/system/cpu/cpu{core}/cache").glob("index*/size")
    }
    model = dict(facts).get("model name", platform.machine())
    named = f"{model}, {torch.backends.cpu.get_cpu_capability()}, threads {torch.get_num_threads()}"
    return named, (facts, sorted(caches), platform.libc_ver())  # libm draws some of the inputs
