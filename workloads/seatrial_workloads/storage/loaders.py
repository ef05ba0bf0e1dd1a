"""The loader processes of a worker: a DataLoader for each rank that it plays."""

import gc
import mmap
import multiprocessing
import multiprocessing.connection
import os
import secrets
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from torch.utils.data import DataLoader

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.failures import SetupError
from seatrial_workloads.host import allow_most_open_files
from seatrial_workloads.storage.batches import Batch, Batches, Recipe
from seatrial_workloads.storage.children import die_with_parent, open_pipes
from seatrial_workloads.storage.store import StorageError, Store

_PREFETCH = 2  # batches for each loader, as in torch by default
_HELD_BY_A_RANK = 2
_SHARED_MEMORY = "/dev/shm"
_SHARED_MEMORY_SHARE = 0.75  # that loaders beyond the least may fill
_DYING_SECONDS = 1.0  # its socket breaks before its status is known


def loaders_for(most: int, least: int, accelerators: int, recipe: Recipe) -> int:
    """For each of the accelerators that share the cores and /dev/shm. Each keeps a core for itself."""
    fitting = len(os.sched_getaffinity(0)) // accelerators - 1
    with suppress(OSError):
        if total_bytes := shutil.disk_usage(_SHARED_MEMORY).total:
            batches = int(_SHARED_MEMORY_SHARE * total_bytes) // (accelerators * recipe.batch_bytes)
            fitting = min(fitting, (batches - _HELD_BY_A_RANK) // _PREFETCH)
    return min(most, max(least, fitting))


def require_shared_memory(recipe: Recipe, ranks: int, loaders: int, workers_on_node: int) -> None:
    own_bytes = ranks * (loaders * _PREFETCH + _HELD_BY_A_RANK) * recipe.batch_bytes
    try:
        total_bytes, _, free_bytes = shutil.disk_usage(_SHARED_MEMORY)
    except OSError as error:
        raise SetupError(f"the loaders need {_SHARED_MEMORY}: {error.strerror}") from None
    # The other workers may have taken their part of what was free. A mount with no limit has size 0.
    if total_bytes and (own_bytes > free_bytes or own_bytes * workers_on_node > total_bytes):
        raise SetupError(
            f"the loaders need {own_bytes * workers_on_node / 1e6:.0f} MB of {_SHARED_MEMORY}, which has "
            f"{free_bytes / 1e6:.0f} MB free: enlarge it (--shm-size), or lower batch_size or loaders"
        )


class Loaders:
    """Make it in the main thread, before CUDA is opened and before any thread of ours starts.

    They are forked: a spawned one imports torch anew, and its semaphores outlive a killed worker.
    """

    def __init__(self, store: Store, recipe: Recipe, ranks: int, loaders: int) -> None:
        self._recipe = recipe
        self._progress = mmap.mmap(-1, ranks)  # shared: a rank's loaders set its byte after each read
        allow_most_open_files()
        gc.freeze()  # a full collection of torch's objects stalls a process, and copies its pages
        detach = partial(_detach, os.getpid(), [0, *open_pipes()])
        # A child closes sys.stdin, and would wait for ever for the lock that the worker's listener holds.
        stdin, sys.stdin = sys.stdin, None
        try:
            self.streams = [
                _start(Batches(store, recipe, rank, self._progress), loaders, detach) for rank in range(ranks)
            ]
        finally:
            sys.stdin = stdin
        self._processes = multiprocessing.active_children()

    def progressed(self) -> bool:
        """Whether every rank has read since this last said so: one hung file silences the worker."""
        if 0 in self._progress[:]:
            return False
        self._progress[:] = bytes(len(self._progress))
        return True

    def death(self) -> Exception | None:
        """What to report, if a signal has killed a loader."""
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # torch's handler would raise in here
        until_s = time.monotonic() + _DYING_SECONDS
        while not (signals := [-status for each in self._processes if (status := each.exitcode or 0) < 0]):
            if time.monotonic() > until_s:
                return None
            time.sleep(_DYING_SECONDS / 50)
        if signals[0] == signal.SIGBUS and self._recipe.mode == "mmap":
            message = f"{self._recipe.location}: a page of a mapped image could not be read (bus error)"
            return StorageError(Problem.IO_ERROR, message)
        hint = "; the node may be out of memory" if signals[0] == signal.SIGKILL else ""
        return SetupError(f"a loader process ended with signal {signals[0]}{hint}")


def _start(batches: Batches, loaders: int, detach: "partial[None]") -> Iterator[Batch]:
    loader = DataLoader(
        batches,
        batch_size=None,
        num_workers=loaders,
        prefetch_factor=_PREFETCH,
        worker_init_fn=detach,
        multiprocessing_context="fork",
    )
    return map(_raise_errors, loader)


def _raise_errors(batch: Batch | Exception) -> Batch:
    if isinstance(batch, Exception):
        raise batch
    return batch


def _detach(worker_pid: int, pipes: list[int], loader: int) -> None:
    """A loader's first act. torch's own watch on the parent fails while a read hangs."""
    die_with_parent()
    if os.getppid() != worker_pid:
        os._exit(0)
    nothing = os.open(os.devnull, os.O_RDWR)
    for pipe in pipes:
        os.dup2(nothing, pipe)
    os.close(nothing)
    # Batches are handed over on a socket, guarded by a key. A path under TMPDIR can pass the limit of
    # 107 bytes, and stays behind after a kill. An abstract address does neither.
    vars(multiprocessing.connection)["arbitrary_address"] = lambda _: f"\0seatrial-{secrets.token_hex(16)}"
