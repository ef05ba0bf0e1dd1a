"""A checkpoint: every rank writes, syncs and reads back. A trial makes one, so that all start together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from pydantic import Field

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.storage.evidence import CHECKPOINT
from seatrial_workloads.deadlines import Deadlines
from seatrial_workloads.storage.workload import MAX_RANKS_PER_NODE, StorageParameters, StorageWorkload
from seatrial_workloads.workload import Settings, Timings

if TYPE_CHECKING:
    from seatrial_workloads.protocol import Spec
    from seatrial_workloads.storage.session import Session
    from seatrial_workloads.storage.store import Store

_RANK_MIB = {DeviceKind.GPU: 2048, DeviceKind.CPU: 128}


class CheckpointParameters(StorageParameters):
    iterations: int | None = Field(None, ge=1, le=1)
    rank_mib: int | None = Field(None, ge=1, le=1 << 20)
    ranks_per_node: int | None = Field(None, ge=1, le=MAX_RANKS_PER_NODE)
    repeats: int | None = Field(None, ge=1, le=100)


class Checkpoint(StorageWorkload):
    name = CHECKPOINT
    summary = "Every rank writes a checkpoint, syncs it, and verifies what it reads back"
    unit = "GB/s"
    parameters = CheckpointParameters
    # The seconds serve only the estimate: a checkpoint takes as long as it makes progress.
    default_timing: ClassVar[Timings] = {
        DeviceKind.GPU: {"iterations": 1, "iteration_seconds": 30.0, "warmup_seconds": 0.0},
        DeviceKind.CPU: {"iterations": 1, "iteration_seconds": 2.0, "warmup_seconds": 0.0},
    }

    def choose(self, given: Settings, devices: Sequence[Device]) -> dict[str, Any]:
        return {"rank_mib": _RANK_MIB[devices[0].kind], "repeats": 3, **given}

    def title(self, settings: Settings) -> str:
        return f"Checkpoint of {settings['rank_mib']:,} MiB a rank"

    def ranks_per_node(self, settings: Settings, devices: Sequence[Device]) -> int:
        return int(settings.get("ranks_per_node", len(devices)))

    def deadlines(self, settings: Settings) -> Deadlines:
        return replace(super().deadlines(settings), paced=False, after_warm="during its checkpoint")

    def libraries(self, settings: Settings) -> tuple[str, ...]:
        return ("seatrial_workloads.storage.checkpoint_job",)

    def drive(self, settings: dict[str, Any], spec: "Spec", store: "Store", session: "Session") -> NoReturn:
        from seatrial_workloads.storage.checkpoint_job import CheckpointJob

        ranks, rank_bytes = settings.get("ranks", 1), settings["rank_mib"] << 20
        store.expect(ranks * rank_bytes, settings.get("client_cache_mib"))
        CheckpointJob(store, session, spec.storage_place, ranks, rank_bytes).run()
        session.linger()


WORKLOAD = Checkpoint()
