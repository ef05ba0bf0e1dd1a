"""Reads and checkpoints against SeaweedFS."""

import pytest

from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.evidence import CHECKPOINT, READ
from tests.object_store import ObjectStore
from tests.workloads.storage_trials import StorageWorker


@pytest.fixture(scope="module")
def server():
    with ObjectStore() as server:
        yield server


def run(server, workload, parameters):
    """Its last word, and the sizes of its objects."""
    location = f"{server.location}/{workload}"
    with StorageWorker(workload, location, parameters, environment=server.environment) as worker:
        finished = worker.finish()
    listing = server.client().list_objects_v2(Bucket=server.bucket, Prefix=workload)
    return finished, [each["Size"] for each in listing["Contents"]]


def test_reads_are_ranges_of_several_objects(server):
    shape = {"data_mib": 4, "blocks_kib": [128], "threads": [2], "patterns": ["random"], "sweep": True}
    finished, sizes = run(server, READ, shape | {"iterations": 3, "iteration_seconds": 0.1})
    key = "get/random/131072/2/cold"
    assert sizes == [1 << 20] * 4
    assert finished.details == {names.HEADLINE: key, names.FILE_SYSTEM: "s3", names.ENGINE: "python"}
    assert finished.figures[names.LATENCY_P50_S] > 0
    # A loaded machine may miss the slot.
    assert (f"{key}/{names.GB_S}" in finished.figures) != (names.UNSWEPT_SETTINGS in finished.figures)


def test_a_checkpoint_comes_back_whole(server):
    finished, sizes = run(server, CHECKPOINT, {"ranks": 3, "rank_mib": 9})
    assert sizes == [9 << 20] * 3
    assert finished.details == {names.FILE_SYSTEM: "s3"}
