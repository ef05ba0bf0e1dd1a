import tempfile
import threading
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.evidence import CHECKPOINT
from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.direct import WorkerFailed
from seatrial_workloads.protocol import Finished, Go, Warm
from seatrial_workloads.storage.checkpoint_job import CheckpointJob
from seatrial_workloads.storage.content import differences
from seatrial_workloads.storage.folder_store import FolderStore
from seatrial_workloads.storage.session import Session
from seatrial_workloads.storage.store import StorageError
from tests.workloads.storage_trials import StorageWorker

MIB = 1 << 20
SMALL = {"ranks": 3, "rank_mib": 9}


def run(store, ranks=2):
    session = Session(SimpleNamespace(steps_per_iteration=1, send=lambda event: None))
    CheckpointJob(store, session, "/data/trial", ranks, 9 * MIB).run()


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 16]) + data[offset + 1 :]


def test_all_ranks_write_at_the_word_go_and_no_two_blocks_are_alike(tmp_path):
    with StorageWorker(CHECKPOINT, tmp_path, SMALL) as worker:
        worker.until(Warm)
        assert not list((tmp_path / "trial").iterdir())
        worker.send(Go(1))
        figures = worker.until(Finished).figures
    data = b"".join(file.read_bytes() for file in (tmp_path / "trial").iterdir())
    assert len(data) == figures[names.DATA_BYTES] == 27 * MIB
    assert len({data[start : start + 512] for start in range(0, len(data), 512)}) == len(data) // 512
    assert len(zlib.compress(data[:MIB], 1)) >= MIB
    (iteration,) = worker.iterations()
    assert iteration.value == pytest.approx(len(data) / figures[names.WRITE_S] / 1e9)
    assert figures[names.READ_S] > 0


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda data, other: flip(data, 5_000_001), "offset 5,000,001, in 1 of .*a second read agreed"),
        (lambda data, other: data[: 4 * MIB] * 2 + data[8 * MIB :], "from offset 4,194,304"),
        (lambda data, other: other, "from offset 0,"),
        (lambda data, other: data[:-3], "ends at offset 9,437,181"),
        (lambda data, other: data + b"x", "is longer"),
    ],
    ids=["flipped", "misplaced", "another's", "short", "long"],
)
def test_damage_on_the_disk_is_found(tmp_path, damage, told):
    once = threading.Lock()

    class Damaging(FolderStore):
        def forget(self, name):
            if name == "rank-1" and once.acquire(blocking=False):
                path = self.path(name)
                path.write_bytes(damage(path.read_bytes(), self.path("rank-0").read_bytes()))
            return super().forget(name)

    with pytest.raises(StorageError, match=f"rank 1 in /data .*{told}") as raised:
        run(Damaging(tmp_path / "trial", tmp_path))
    assert raised.value.problem is Problem.CORRUPT


def test_a_bad_read_of_good_data_is_told_apart(tmp_path):
    class Garbling(FolderStore):
        def chunks(self, name, chunk_bytes):
            return (flip(chunk, 7) for chunk in super().chunks(name, chunk_bytes))

    with pytest.raises(StorageError, match=r"offset 7,.*a second read was right"):
        run(Garbling(tmp_path / "trial", tmp_path), ranks=1)


def test_an_error_does_not_wait_for_a_stuck_rank(tmp_path):
    released = threading.Event()

    class Failing(FolderStore):
        def write(self, name, chunks):
            if name == "rank-1":
                raise StorageError(Problem.FULL, "no space")
            released.wait()

    with pytest.raises(StorageError, match="no space"):
        run(Failing(tmp_path / "trial", tmp_path))
    released.set()


def test_too_little_space_is_told_before_anything_is_written(tmp_path):
    huge = {"ranks": 256, "rank_mib": 1 << 20}
    with StorageWorker(CHECKPOINT, tmp_path, huge) as worker, pytest.raises(WorkerFailed) as raised:
        worker.until(Warm)
    assert raised.value.failed.details[names.PROBLEM] == Problem.FULL
    assert not list((tmp_path / "trial").iterdir())


def test_a_read_back_from_memory_says_so():
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        StorageWorker(CHECKPOINT, Path(folder), {"rank_mib": 1}) as worker,
    ):
        assert "memory" in worker.finish().details[names.CACHED]


@given(st.binary(min_size=1, max_size=40), st.integers(0))
def test_any_one_byte_is_found(data, number):
    offset = number % len(data)
    assert (list(differences(data, data)), list(differences(data, flip(data, offset)))) == ([], [offset])
