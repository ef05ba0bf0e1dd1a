"""A worker's subfolder on a mounted file system."""

import contextlib
import errno
import mmap
import os
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import psutil

from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.storage import kernel_cache
from seatrial_workloads.storage.free_space import FreeSpace
from seatrial_workloads.storage.problems import storage_errors
from seatrial_workloads.storage.store import SUFFIX, Reading, StorageError, Store, stored_name

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OUTGROWN_AT = 2  # times the size of a cache


class FolderStore(Store):
    """It holds its folder open, and works from there: a link that is laid later leads it nowhere."""

    def __init__(self, place: Path, root: Path) -> None:
        """Creates `place`, in a folder that exists and that really lies in `root`."""
        self._location = place.parent
        with storage_errors(f"cannot write in {place.parent}"), _open_location(place.parent, root) as parent:
            os.mkdir(place.name, 0o700, dir_fd=parent)
            self._hold(os.open(place.name, _FOLDER, dir_fd=parent))
            self._place = _real_path(self._folder)
        self.file_system, options = kernel_cache.mount_of(self._folder)
        self._other_cache = kernel_cache.other_cache(self.file_system, options)
        self._cache_on_disk = kernel_cache.has_fs_cache(options)
        self._space = FreeSpace(str(place.parent), in_memory=self.file_system in kernel_cache.IN_MEMORY)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        with storage_errors(f"cannot read from {self._location}"):
            self._hold(os.open(self._place, _FOLDER))
            if _real_path(self._folder) != self._place:
                raise StorageError(Problem.NOT_ALLOWED, f"{self._place} now leads elsewhere, through a link")

    def expect(self, node_bytes: int, client_cache_mib: int | None) -> None:
        if not self._other_cache or self.file_system in kernel_cache.IN_MEMORY:
            return
        if client_cache_mib is None and self._cache_on_disk:
            self._other_cache += "; state its size as client_cache_mib"
            return
        least_mib = _OUTGROWN_AT * (client_cache_mib or psutil.virtual_memory().total >> 20)
        if node_bytes >> 20 >= least_mib:
            self._other_cache = ""
        else:
            self._other_cache += f"; a node needs {least_mib:,} MiB of data to outgrow it"
            self._other_cache += "" if client_cache_mib else ", or less if client_cache_mib states its size"

    def sync(self) -> None:
        with storage_errors(f"cannot write to {self._location}"):
            kernel_cache.flush_file_system(self._folder)

    def path(self, name: str) -> Path:
        return self._place / stored_name(name)

    def require_space(self, size_bytes: int, files: int = 1) -> None:
        with storage_errors(f"cannot tell the free space of {self._location}"):
            self._space.require(self._folder, size_bytes, files)

    def write(self, name: str, chunks: Iterable[bytes | memoryview], *, sync: bool = True) -> None:
        with storage_errors(f"cannot write to {self._location}"):
            self._space.take(self._folder, 0, 1)
            with self._open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as file:
                size_bytes = 0
                for chunk in chunks:
                    rest = memoryview(chunk).cast("B")
                    size_bytes += len(rest)
                    self._space.take(self._folder, len(rest), 0)
                    while rest:
                        rest = rest[os.write(file, rest) :]
                        self._progress()
                if sync:
                    kernel_cache.flush(file, size_bytes, self._progress)
                    self._sync_folder()

    def read(self, name: str, offset: int = 0, size_bytes: int | None = None) -> bytes:
        with storage_errors(f"cannot read from {self._location}"), self._open(name) as file:
            wanted_bytes = os.fstat(file).st_size - offset if size_bytes is None else size_bytes
            return _read_fully(file, offset, wanted_bytes)

    def read_and_forget(self, name: str, *, mapped: bool, verify: bool) -> Reading:
        began_s = time.monotonic()
        with storage_errors(f"cannot read from {self._location}"), self._open(name) as file:
            size_bytes = os.fstat(file).st_size
            content = _read_mapped(file) if mapped and size_bytes else _read_fully(file, 0, size_bytes)
            read_s = time.monotonic()
            share, reason = kernel_cache.drop(file, size_bytes, verify=verify and not self._other_cache)
            dropping_s = time.monotonic() - read_s
        if verify and self._other_cache:
            share, reason = 1.0, self._other_cache
        return Reading(content, time.monotonic() - began_s - dropping_s, share, reason)

    def chunks(self, name: str, chunk_bytes: int) -> Iterator[bytes]:
        with storage_errors(f"cannot read from {self._location}"), self._open(name) as file:
            offset = 0
            while chunk := _read_fully(file, offset, chunk_bytes):
                offset += len(chunk)
                yield chunk

    def forget(self, name: str) -> str:
        with storage_errors(f"cannot read from {self._location}"), self._open(name) as file:
            stayed = "" if self.file_system in kernel_cache.IN_MEMORY else kernel_cache.evict(file)
        return self._other_cache or stayed

    def remove(self, name: str) -> None:
        with storage_errors(f"cannot remove a file from {self._location}"):
            os.unlink(stored_name(name), dir_fd=self._folder)

    def _sync_folder(self) -> None:
        """Else a crash may lose the name of a synced file."""
        try:
            os.fsync(self._folder)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # some mounts cannot sync a folder
                raise

    def _hold(self, folder: int) -> None:
        self._folder = folder
        weakref.finalize(self, os.close, folder)

    def _open(self, name: str, flags: int = os.O_RDONLY) -> contextlib.AbstractContextManager[int]:
        return _closing(os.open(stored_name(name), flags | os.O_NOFOLLOW, 0o600, dir_fd=self._folder))


def clear_folder(place: Path, root: Path, on_progress: Callable[[], None] = lambda: None) -> int:
    """Removes what a store made there. Gives the number of others' files, which stay with their folder.

    A place that is not there is a problem too: its file system may only be unmounted.
    """
    with storage_errors(f"cannot clean {place}"), _open_location(place.parent, root) as parent:
        try:
            folder = os.open(place.name, _FOLDER, dir_fd=parent)
        except NotADirectoryError:  # someone has put a link or a file in its place
            return 1
        with _closing(folder), os.scandir(folder) as entries:
            foreign = 0
            for entry in entries:
                if entry.name.endswith(SUFFIX) and entry.is_file(follow_symlinks=False):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(entry.name, dir_fd=folder)
                    on_progress()
                # NFS and FUSE rename a removed file that is still open, and remove it later.
                elif not entry.name.startswith((".nfs", ".fuse_hidden")):
                    foreign += 1
        try:
            os.rmdir(place.name, dir_fd=parent)
        except OSError as error:
            if not (foreign and error.errno in (errno.ENOTEMPTY, errno.EEXIST)):
                raise
        return foreign


@contextlib.contextmanager
def _open_location(location: Path, root: Path) -> Iterator[int]:
    with _closing(os.open(location, os.O_PATH | os.O_DIRECTORY)) as folder:
        if not _real_path(folder).is_relative_to(os.path.realpath(root)):
            raise StorageError(
                Problem.NOT_ALLOWED,
                f"{location} leads out of the allowed folder {root}, through a link: "
                f"name its real path, and add that to the agent's --allow-storage",
            )
        yield folder


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _real_path(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}").readlink()


def _read_mapped(file: int) -> bytes:
    import numpy as np  # the cleaner starts faster without

    # All faults fall in this copy. numpy drops the GIL, which handing over a batch needs.
    with mmap.mmap(file, 0, prot=mmap.PROT_READ) as mapping:
        return np.frombuffer(mapping, np.uint8).copy().tobytes()


def _read_fully(file: int, offset: int, size_bytes: int) -> bytes:
    pieces = []
    while size_bytes > 0 and (piece := os.pread(file, size_bytes, offset)):
        pieces.append(piece)
        offset, size_bytes = offset + len(piece), size_bytes - len(piece)
    return b"".join(pieces)
