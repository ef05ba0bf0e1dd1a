"""ResNet-50, fed by a DataLoader from generated images, on real or emulated accelerators."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, cast

from pydantic import Field

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.storage.evidence import TRAIN
from seatrial_workloads.capabilities import default_dtype, require_dtype
from seatrial_workloads.deadlines import Deadlines
from seatrial_workloads.models import architecture_of
from seatrial_workloads.models.classifier import ImageClassifier
from seatrial_workloads.sizing import fit
from seatrial_workloads.storage.workload import MAX_RANKS_PER_NODE, StorageParameters, StorageWorkload
from seatrial_workloads.workload import Settings, Timings, Unsupported

if TYPE_CHECKING:
    from seatrial_workloads.protocol import Spec
    from seatrial_workloads.storage.session import Session
    from seatrial_workloads.storage.store import Store

_DEFAULTS: dict[DeviceKind, dict[str, Any]] = {
    DeviceKind.GPU: {"batch_size": 256, "images": 1024, "image_kib": 112},
    DeviceKind.CPU: {"batch_size": 16, "images": 256, "image_kib": 112},
}
_REPLICA = {"model": "resnet-50", "parallelism": "ddp", "activation_checkpointing": False, "compile": False}
_SMALL_IMAGE_KIB = 12  # or decoding would outweigh the small model, on the cores that they share
_MAX_LOADERS_PER_NODE = 512
_MOST_DEFAULT_LOADERS = 16


class TrainParameters(StorageParameters):
    batch_size: int | None = Field(None, ge=1, le=4096)
    loaders: int | None = Field(None, ge=1, le=64)  # processes, for each accelerator
    cores_shared_by: int | None = Field(None, ge=1, le=MAX_RANKS_PER_NODE)  # then `loaders` is the most
    images: int | None = Field(None, ge=1, le=10_000_000)  # for each accelerator
    image_kib: int | None = Field(None, ge=4, le=65_536)
    modes: list[Literal["buffered", "mmap"]] | None = Field(None, min_length=1, max_length=2)
    emulated_step_seconds: float | None = Field(None, ge=0.001, le=60)
    emulated_per_node: int | None = Field(None, ge=1, le=MAX_RANKS_PER_NODE)
    size: Literal["full", "small"] | None = None  # of real training, as is the next
    dtype: Literal["bf16", "fp16", "fp32"] | None = None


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
        settings = {"modes": ["buffered", "mmap"], **_DEFAULTS[devices[0].kind], **given}
        ranks = self.ranks_per_node(settings, devices)
        if "loaders" not in given and devices[0].kind is DeviceKind.CPU and self.uses_devices(settings):
            settings["loaders"] = 1  # on the cores that also train
        elif "loaders" not in given:
            # By all that the node can play, so that an accelerator has as many in every trial.
            most = min(_MOST_DEFAULT_LOADERS, settings["images"], _MAX_LOADERS_PER_NODE // ranks)
            settings = {"loaders": most, "cores_shared_by": ranks} | settings
        loaders = settings["loaders"]
        if settings["images"] < loaders:
            raise Unsupported(f"{settings['images']} images are too few for {loaders} loaders")
        if ranks * loaders > _MAX_LOADERS_PER_NODE:
            raise Unsupported(
                f"{ranks} accelerators with {loaders} loaders each pass the limit of "
                f"{_MAX_LOADERS_PER_NODE} loaders on a node"
            )
        if not self.uses_devices(settings):
            return settings
        on_gpu = devices[0].kind is DeviceKind.GPU
        settings = {"size": "full" if on_gpu else "small", "dtype": default_dtype(devices)} | settings
        if settings["size"] == "small" and "image_kib" not in given:
            settings["image_kib"] = _SMALL_IMAGE_KIB
        for device in devices:
            require_dtype(device, settings["dtype"])
        replica = settings | _REPLICA
        if on_gpu and "batch_size" not in given:
            del replica["batch_size"]  # so that the largest that fits is chosen
        plan = fit(replica, devices, 1, [1])[1]
        if isinstance(plan, Unsupported):
            raise plan
        return settings | {"batch_size": plan["batch_size"]}

    def title(self, settings: Settings) -> str:
        if not self.uses_devices(settings):
            return "ResNet-50 fed from storage (emulated accelerators)"
        return "ResNet-50 fed from storage" + " (small CPU configuration)" * (settings.get("size") == "small")

    def uses_devices(self, settings: Settings) -> bool:
        return "emulated_step_seconds" not in settings

    def ranks_per_node(self, settings: Settings, devices: Sequence[Device]) -> int:
        return len(devices) if self.uses_devices(settings) else int(settings.get("emulated_per_node", 8))

    def planned_seconds(self, settings: Settings) -> float:
        # A trial waits for whole steps: the first, one on either side of the word go, and the last.
        steps_s = 4 * float(settings.get("emulated_step_seconds", 0))
        return super().planned_seconds(settings) + steps_s

    def deadlines(self, settings: Settings) -> Deadlines:
        # It shows life as it writes its images, and builds its model only then.
        return replace(super().deadlines(settings), starts_until_warm=True)

    def libraries(self, settings: Settings) -> tuple[str, ...]:
        training = ("torch._dynamo", "torch.distributed.fsdp", *_model(settings).libraries)
        return ("torch", "PIL.JpegImagePlugin", *(training if self.uses_devices(settings) else ()))

    def drive(self, settings: dict[str, Any], spec: "Spec", store: "Store", session: "Session") -> NoReturn:
        from seatrial_workloads.storage.feeding import feed

        feed(_model(settings), settings | _REPLICA, spec, store, session)


def _model(settings: Settings) -> ImageClassifier:
    return cast(ImageClassifier, architecture_of({"size": "full", **settings, **_REPLICA}))


WORKLOAD = Train()
