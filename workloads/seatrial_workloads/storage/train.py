"""ResNet-50, fed by a DataLoader from generated images, on real or emulated accelerators."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn

from pydantic import Field

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.storage_evidence import TRAIN
from seatrial_workloads.storage.workload import MAX_RANKS_PER_NODE, StorageParameters, StorageWorkload
from seatrial_workloads.workload import Settings, Timings

if TYPE_CHECKING:
    from seatrial_workloads.protocol import Spec
    from seatrial_workloads.storage.session import Session
    from seatrial_workloads.storage.store import Store

_DEFAULTS: dict[DeviceKind, dict[str, Any]] = {
    DeviceKind.GPU: {"batch_size": 256, "loaders": 8, "images": 8192, "image_kib": 112},
    DeviceKind.CPU: {"batch_size": 16, "loaders": 1, "images": 256, "image_kib": 112},
}


class TrainParameters(StorageParameters):
    batch_size: int | None = Field(None, ge=1, le=4096)
    loaders: int | None = Field(None, ge=1, le=64)  # processes, for each accelerator
    images: int | None = Field(None, ge=1, le=10_000_000)  # for each accelerator
    image_kib: int | None = Field(None, ge=4, le=65_536)
    modes: list[Literal["buffered", "mmap"]] | None = Field(None, min_length=1, max_length=2)
    emulated_step_seconds: float | None = Field(None, ge=0.001, le=60)
    emulated_per_node: int | None = Field(None, ge=1, le=MAX_RANKS_PER_NODE)


class Train(StorageWorkload):
    name = TRAIN
    summary = "Training fed from storage: how many accelerators a target keeps busy"
    unit = "images/s"
    parameters = TrainParameters
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 20, "iteration_seconds": 1.5, "warmup_seconds": 10.0},
        DeviceKind.CPU: {"iterations": 12, "iteration_seconds": 0.5, "warmup_seconds": 1.0},
    }

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        return {"modes": ["buffered", "mmap"], **_DEFAULTS[devices[0].kind], **given}

    def title(self, settings: Settings) -> str:
        return "ResNet-50 fed from storage" + " (emulated accelerators)" * (not self.uses_devices(settings))

    def uses_devices(self, settings: Settings) -> bool:
        return "emulated_step_seconds" not in settings

    def ranks_per_node(self, settings: Settings, devices: Sequence[Device]) -> int:
        return len(devices) if self.uses_devices(settings) else int(settings.get("emulated_per_node", 8))

    def drive(self, settings: dict[str, Any], spec: "Spec", store: "Store", session: "Session") -> NoReturn:
        raise NotImplementedError


WORKLOAD = Train()
