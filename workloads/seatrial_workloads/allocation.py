"""Takes a device's memory, as 64-bit words. Where that is the host's RAM, it takes only what is spare."""

import torch

from seatrial_workloads import host
from seatrial_workloads.capabilities import MIB

WORD_BYTES = 8
_TOUCH_WORDS = 8 * MIB // WORD_BYTES


def is_cpu(device: str) -> bool:
    return device == "cpu"


def shares_host_memory(device: str) -> bool:
    """A GB10 does. A GH200 does not: what CUDA allocates there is the card's own HBM."""
    return is_cpu(device) or bool(torch.cuda.get_device_properties(device).is_integrated)


def free_bytes(device: str) -> int:
    if is_cpu(device):
        return host.spare_memory_bytes()
    release(device)
    free = torch.cuda.mem_get_info(device)[0]
    return min(free, host.spare_memory_bytes()) if shares_host_memory(device) else free


def release(device: str) -> None:
    """Hands what torch has cached back to the driver."""
    if not is_cpu(device):
        torch.cuda.empty_cache()


def take(words: int, device: str) -> torch.Tensor:
    """Zeros. Raises MemoryError."""
    if shares_host_memory(device):
        require_spare(words * WORD_BYTES)
    try:
        taken = torch.empty(words, dtype=torch.int64, device=device)
    except RuntimeError as error:
        if is_cpu(device) or isinstance(error, torch.OutOfMemoryError):
            raise MemoryError(str(error)) from None
        raise
    if not is_cpu(device):
        return taken.zero_()
    # Linux counts a page only once it is touched, and the node's other workers are taking theirs.
    for piece in torch.split(taken, _TOUCH_WORDS):
        require_spare(piece.nbytes)
        piece.zero_()
    return taken


def require_spare(needed_bytes: int) -> None:
    if needed_bytes > (spare_bytes := host.spare_memory_bytes()):
        raise MemoryError(
            f"it needs {needed_bytes / MIB:.0f} MiB more of the host's memory, "
            f"which has {spare_bytes / MIB:.0f} MiB to spare"
        )
