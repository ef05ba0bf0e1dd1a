"""Read bandwidth: one headline setting as iterations, and then a sweep of the others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NoReturn

from pydantic import Field

from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.storage.evidence import READ
from seatrial_analysis.storage.readings import ReadSetting
from seatrial_workloads.storage.workload import StorageParameters, StorageWorkload
from seatrial_workloads.workload import Settings, Timings

if TYPE_CHECKING:
    from seatrial_workloads.protocol import Spec
    from seatrial_workloads.storage.session import Session
    from seatrial_workloads.storage.store import Store

_BLOCKS_KIB = (128, 1024, 16_384)
_MOST_BUFFERS_GIB = 8
_DEFAULTS: dict[DeviceKind, dict[str, Any]] = {
    DeviceKind.GPU: {"data_mib": 8192, "threads": [1, 8, 32], "setting_seconds": 4.0},
    DeviceKind.CPU: {"data_mib": 512, "threads": [1, 4], "setting_seconds": 0.5},
}
BlockKib = Annotated[int, Field(ge=4, le=262_144, multiple_of=4)]
Threads = Annotated[int, Field(ge=1, le=256)]


class ReadParameters(StorageParameters):
    data_mib: int | None = Field(None, ge=1, le=1 << 24)  # on each node
    blocks_kib: list[BlockKib] | None = Field(None, min_length=1, max_length=6)
    threads: list[Threads] | None = Field(None, min_length=1, max_length=6)
    patterns: list[Literal["sequential", "random"]] | None = Field(None, min_length=1, max_length=2)
    modes: list[Literal["direct", "buffered", "mmap"]] | None = Field(None, min_length=1, max_length=3)
    setting_seconds: float | None = Field(None, ge=0.05, le=600)


class Read(StorageWorkload):
    name = READ
    summary = "Read bandwidth, IOPS and latency of a file system or an object store"
    unit = "GB/s"
    parameters = ReadParameters
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 15, "iteration_seconds": 1.0, "warmup_seconds": 3.0},
        DeviceKind.CPU: {"iterations": 12, "iteration_seconds": 0.25, "warmup_seconds": 0.5},
    }

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        settings = {
            "blocks_kib": list(_BLOCKS_KIB),
            "patterns": ["sequential", "random"],
            "modes": ["direct", "buffered", "mmap"],
            **_DEFAULTS[devices[0].kind],
            **given,
        }
        threads, block_kib = max(settings["threads"]), max(settings["blocks_kib"])
        if threads * block_kib > _MOST_BUFFERS_GIB << 20:
            raise InputError(
                f"{self.name}: {threads} threads with blocks of {block_kib:,} KiB need more than "
                f"{_MOST_BUFFERS_GIB} GiB of buffers; lower threads or blocks_kib"
            )
        return settings

    def title(self, settings: Settings) -> str:
        return "Reads"

    def headline(self, settings: Settings) -> ReadSetting:
        """The first mode and pattern, with the middle block and the most threads."""
        blocks = sorted(settings["blocks_kib"])
        block_bytes, threads = blocks[len(blocks) // 2] << 10, max(settings["threads"])
        return ReadSetting(_modes(settings)[0], settings["patterns"][0], block_bytes, threads)

    def sweep(self, settings: Settings) -> list[ReadSetting]:
        """In the order in which every node runs them: all cold, and then a few from the page cache."""
        blocks, modes = [kib << 10 for kib in settings["blocks_kib"]], _modes(settings)
        cold = product(modes, settings["patterns"], blocks, settings["threads"])
        cacheable = [mode for mode in modes if mode in ("buffered", "mmap")]
        cached = product(cacheable, settings["patterns"][:1], blocks, [max(settings["threads"])])
        return [
            *(ReadSetting(*each) for each in cold),
            *(replace(ReadSetting(*each), cached=True) for each in cached),
        ]

    def planned_seconds(self, settings: Settings) -> float:
        swept = len(self.sweep(settings)) if settings.get("sweep") else 0
        return super().planned_seconds(settings) + swept * float(settings["setting_seconds"])

    def libraries(self, settings: Settings) -> tuple[str, ...]:
        return ("seatrial_workloads.storage.read_job",)

    def drive(self, settings: dict[str, Any], spec: "Spec", store: "Store", session: "Session") -> NoReturn:
        from seatrial_workloads.storage.read_job import run_reads

        sweep = self.sweep(settings) if settings.get("sweep") else []
        run_reads(self.headline(settings), sweep, settings, spec.storage_place, store, session)
        session.linger()


def _modes(settings: Settings) -> list[str]:
    return ["get"] if settings.get("location", "").startswith("s3://") else list(settings["modes"])


WORKLOAD = Read()
