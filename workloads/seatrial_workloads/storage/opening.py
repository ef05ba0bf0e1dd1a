"""Opens the kind of store that a worker's place calls for."""

from pathlib import Path

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.protocol import Spec
from seatrial_workloads.storage.folder_store import FolderStore
from seatrial_workloads.storage.locations import S3, contains
from seatrial_workloads.storage.store import StorageError, Store


def store_libraries(spec: Spec) -> tuple[str, ...]:
    """To import first, so that a slow import is not taken for a hung target."""
    return ("seatrial_workloads.storage.s3_store",) if spec.storage_place.startswith(S3) else ()


def open_store(spec: Spec) -> Store:
    """The first touch of the target, which may never return. Raises StorageError."""
    if not (spec.storage_root and contains(spec.storage_root, spec.storage_place.rpartition("/")[0])):
        raise StorageError(Problem.NOT_ALLOWED, "the agent gave the worker no allowed place to write in")
    if spec.storage_place.startswith(S3):
        from seatrial_workloads.storage.s3_store import S3Store

        return S3Store(spec.storage_place, spec.storage_profile)
    return FolderStore(Path(spec.storage_place), Path(spec.storage_root))
