"""A node's part in one checkpoint. Each rank is a thread with a file of its own."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage.content import CHUNK_BYTES, Content, differences
from seatrial_workloads.storage.core_wait import CoreWait, core_wait_figure
from seatrial_workloads.storage.session import RollCall, Session
from seatrial_workloads.storage.store import StorageError, Store

_POLL_SECONDS = 0.1
# The agent allows a multiple of the step that a worker expects, and a large checkpoint is one long step.
_SLOW_BYTES_PER_S = 20e6
Answer = TypeVar("Answer")


class CheckpointJob:
    def __init__(self, store: Store, session: Session, place: str, ranks: int, rank_bytes: int) -> None:
        self._store, self._session, self._rank_bytes = store, session, rank_bytes
        self._location = place.rpartition("/")[0]
        store.require_space(ranks * rank_bytes, ranks)
        # The place is new in each trial, so a block of an earlier checkpoint differs too.
        self._contents = [Content(f"{place}/{_name(rank)}") for rank in range(ranks)]
        self._progress = [0] * ranks

    def run(self) -> None:
        volume_bytes = len(self._contents) * self._rank_bytes
        self._session.warm(volume_bytes / _SLOW_BYTES_PER_S)
        go_s = self._session.wait_for_go(self._session.alive)
        core_waits = self._on_all_ranks(self._write)
        write_s = time.monotonic() - go_s
        self._session.iteration(volume_bytes / write_s / 1e9, write_s)
        stays = max(self._on_all_ranks(lambda rank: self._store.forget(_name(rank))))
        reading_s = time.monotonic()
        self._on_all_ranks(self._verify)
        read_s = time.monotonic() - reading_s
        self._session.finish(
            {names.FILE_SYSTEM: self._store.file_system} | ({names.CACHED: stays} if stays else {}),
            {names.WRITE_S: write_s, names.READ_S: read_s, names.DATA_BYTES: float(volume_bytes)}
            | core_wait_figure(core_waits),
        )

    def _on_all_ranks(self, work: Callable[[int], Answer]) -> list[Answer]:
        """Raises the first error at once, though another rank may be stuck."""
        ended: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

        def play(rank: int) -> None:
            try:
                ended.put((rank, work(rank)))
            except Exception as error:
                ended.put((rank, error))

        busy, answers = set(range(len(self._contents))), []
        for rank in busy:
            threading.Thread(target=play, args=(rank,), daemon=True).start()
        roll_call = RollCall(self._progress, self._session.alive)
        while busy:
            with suppress(queue.Empty):
                rank, answer = ended.get(timeout=_POLL_SECONDS)
                if isinstance(answer, Exception):
                    raise answer
                busy.remove(rank)
                answers.append(answer)
            roll_call.take(busy)
        return answers

    def _write(self, rank: int) -> float | None:
        """Gives the share of its time that it waited for a core."""
        core_wait = CoreWait()
        # The store shows life as a write or its sync advances: a stuck rank shows once the rest are done.
        self._store.write(_name(rank), self._contents[rank].chunks(self._rank_bytes))
        return core_wait.share()

    def _verify(self, rank: int) -> None:
        offset = 0
        for found in self._store.chunks(_name(rank), CHUNK_BYTES):
            if offset + len(found) > self._rank_bytes:
                raise self._corrupt(rank, f"is longer than the {self._rank_bytes:,} bytes that it wrote")
            expected = self._contents[rank].chunk(offset)[: len(found)]
            if len(wrong := differences(expected, found)):
                where = f"from offset {offset + int(wrong[0]):,}, in {len(wrong):,} of a chunk's bytes"
                again = self._read_again(rank, offset, expected, found)
                raise self._corrupt(rank, f"differs from what it wrote, {where}; {again}")
            offset += len(found)
            self._progress[rank] += 1
        if offset < self._rank_bytes:
            raise self._corrupt(rank, f"ends at offset {offset:,}, of the {self._rank_bytes:,} that it wrote")

    def _read_again(self, rank: int, offset: int, expected: memoryview, found: bytes) -> str:
        try:
            stays = self._store.forget(_name(rank))
            again = self._store.read(_name(rank), offset, len(found))
        except StorageError as error:
            return f"a second read failed ({error})"
        if again == found:
            meaning = "though the cache may have served it" if stays else "so the stored data is wrong"
            return f"a second read agreed, {meaning}"
        outcome = "was right" if again == expected else "was wrong in another way"
        return f"a second read {outcome}, so reading is unreliable"

    def _corrupt(self, rank: int, how: str) -> StorageError:
        return StorageError(Problem.CORRUPT, f"the checkpoint of rank {rank} in {self._location} {how}")


def _name(rank: int) -> str:
    return f"rank-{rank}"
