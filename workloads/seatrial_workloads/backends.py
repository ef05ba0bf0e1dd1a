"""The two kinds of device, behind one interface. All that is particular to CUDA is here."""

import resource
import time
from collections.abc import Sequence

import torch

from seatrial_analysis.inventory import DeviceKind
from seatrial_workloads.failures import SetupError
from seatrial_workloads.protocol import Spec
from seatrial_workloads.stopwatch import HostClock

# More than a CUDA context with its libraries and NCCL's buffers takes.
_OWN_OVERHEAD_BYTES = 4 * 2**30


class Cpu(HostClock):
    device = "cpu"
    collectives = "gloo"
    heats_up = False

    def open(self) -> None:
        """Nothing to open: the worker pinned itself before torch loaded."""

    def mark(self) -> float:
        return time.monotonic()

    def wait(self, start: float, end: float) -> tuple[float, float]:
        return end - start, end

    def peak_memory_bytes(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    def details(self) -> dict[str, str]:
        return {"threads": str(torch.get_num_threads())}

    def held_by_another(self) -> bool:
        return False


class Cuda:
    collectives = "nccl"
    heats_up = True

    def __init__(self, uuid: str, visible_uuids: Sequence[str] = ()) -> None:
        self._uuid = uuid
        self._index = visible_uuids.index(uuid) if visible_uuids else 0
        self.device = f"cuda:{self._index}"

    def open(self) -> None:
        if torch.version.cuda is None:
            raise SetupError(f"torch {torch.__version__} was built without CUDA")
        torch.cuda.set_device(self._index)
        opened = f"GPU-{torch.cuda.get_device_properties(self._index).uuid}"
        if opened.lower() != self._uuid.lower():
            raise SetupError(f"CUDA opened {opened}, not {self._uuid}")

    def mark(self) -> torch.cuda.Event:
        # Blocking, so that a waiting worker does not spin on a core.
        event = torch.cuda.Event(enable_timing=True, blocking=True)  # type: ignore[no-untyped-call]
        event.record()
        return event

    def wait(self, start: torch.cuda.Event, end: torch.cuda.Event) -> tuple[float, float]:
        end.synchronize()
        return self.seconds_between(start, end), time.monotonic()

    def stamp(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record()
        return event

    def has_passed(self, stamp: torch.cuda.Event) -> bool:
        # Asked from another thread, which would otherwise open the first card.
        with torch.cuda.device(self._index):
            return bool(stamp.query())  # type: ignore[no-untyped-call]

    def seconds_between(self, start: torch.cuda.Event, end: torch.cuda.Event) -> float:
        return float(start.elapsed_time(end)) / 1000

    def peak_memory_bytes(self) -> int:
        return torch.cuda.max_memory_allocated()

    def details(self) -> dict[str, str]:
        return {"cuda": str(torch.version.cuda)}

    def held_by_another(self) -> bool:
        """Asked after running out of memory."""
        try:
            free_bytes, total_bytes = torch.cuda.mem_get_info(self._index)
        except RuntimeError as error:
            return "out of memory" in str(error)  # no room even for a context
        return total_bytes - free_bytes - torch.cuda.memory_reserved() > _OWN_OVERHEAD_BYTES


def backend_of(spec: Spec) -> Cpu | Cuda:
    """Not yet opened."""
    return Cuda(spec.device_uuid, spec.local_uuids) if spec.device_kind == DeviceKind.GPU else Cpu()
