"""The page cache: what it holds of a file, and the file systems that have another cache beside it."""

import ctypes
import errno
import mmap
import os
from collections.abc import Callable
from pathlib import Path

IN_MEMORY = frozenset({"tmpfs", "ramfs", "devtmpfs", "hugetlbfs"})
# A file that has left the page cache comes from the disk or the server on these. Any other may keep it.
_PAGE_CACHE_ONLY = frozenset(
    {"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "overlay", "gfs2", "ocfs2"}
    | {"nfs", "nfs4", "lustre", "beegfs", "ceph", "wekafs", "cifs", "smb3"}
)
_OWN_CACHES = {"zfs": "its ARC", "gpfs": "its page pool"}
_TOLERATED_SHARE = 0.01
_MINCORE_WINDOW_BYTES = 1 << 30
_FLUSH_WINDOW_BYTES, _FLUSH_WINDOWS_AHEAD = 16 << 20, 32
_START_WRITING, _WAIT_FOR_WRITING = 2, 1 | 2 | 4  # SYNC_FILE_RANGE_*
_UNSUPPORTED = (errno.ENOSYS, errno.EINVAL, errno.ESPIPE, errno.EOPNOTSUPP)

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p)
_libc.sync_file_range.argtypes = (ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint)
_libc.syncfs.argtypes = (ctypes.c_int,)
_MAP_FAILED = ctypes.c_void_p(-1).value


def mount_of(descriptor: int) -> tuple[str, list[str]]:
    """The type and the options of the file system that an open file is on."""
    facts = Path(f"/proc/self/fdinfo/{descriptor}").read_text().split()
    mount_id = facts[facts.index("mnt_id:") + 1] if "mnt_id:" in facts else None
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").split("\n"):
        if line.partition(" ")[0] == mount_id:
            fields = line.partition(" - ")[2].split(" ")
            return fields[0], fields[-1].split(",")
    return "unknown", []


def other_cache(file_system: str, options: list[str]) -> str:
    """Why a file may be read from this node even when the page cache has none of it, or an empty text."""
    if file_system in IN_MEMORY:
        return f"{file_system} keeps its files in this node's memory"
    if file_system in _OWN_CACHES:
        return f"{file_system} keeps files in {_OWN_CACHES[file_system]}, which cannot be dropped for a file"
    if file_system not in _PAGE_CACHE_ONLY:
        return f"the {file_system} file system may have a cache of its own on this node"
    if has_fs_cache(options):
        return f"this {file_system} mount keeps files on the node's disk, with FS-Cache"
    return ""


def has_fs_cache(options: list[str]) -> bool:
    return any(option.partition("=")[0] == "fsc" for option in options)


def evict(descriptor: int) -> str:
    """Drops a file from the page cache, and looks. Gives the reason if it stays, or an empty text."""
    size_bytes = os.fstat(descriptor).st_size
    for again in (False, True):
        if again:
            os.fdatasync(descriptor)  # unwritten pages cannot be dropped
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        try:
            share = resident_share(descriptor, size_bytes)
        except OSError as error:
            return f"the page cache cannot be examined: {error.strerror}"
        if share <= _TOLERATED_SHARE:
            return ""
    return f"{share:.0%} of a file stayed in the page cache"


def drop(descriptor: int, size_bytes: int, *, verify: bool) -> tuple[float, str]:
    """Of a file that is not being written. With `verify`, gives the share that stays, and why."""
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    try:
        share = resident_share(descriptor, size_bytes) if verify else 0.0
    except OSError as error:
        return 1.0, f"the page cache cannot be examined: {error.strerror}"
    return share, f"{share:.0%} of a file stayed in the page cache" if share else ""


def resident_share(descriptor: int, size_bytes: int) -> float:
    resident = pages = 0
    for offset in range(0, size_bytes, _MINCORE_WINDOW_BYTES):
        length = min(_MINCORE_WINDOW_BYTES, size_bytes - offset)
        flags = ctypes.create_string_buffer(-(-length // mmap.PAGESIZE))
        address = _libc.mmap(None, length, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, offset)
        if address == _MAP_FAILED:
            raise _last_error()
        try:
            if _libc.mincore(address, length, flags):
                raise _last_error()
        finally:
            _libc.munmap(address, length)
        pages += len(flags)
        resident += len(flags) - flags.raw.count(0)
    return resident / pages if pages else 0.0


def flush(descriptor: int, size_bytes: int, on_progress: Callable[[], None]) -> None:
    """An fsync that shows progress: gigabytes may wait in the cache, and slow storage is not hung."""
    if size_bytes > _FLUSH_WINDOW_BYTES:
        windows = range(0, size_bytes, _FLUSH_WINDOW_BYTES)
        for step in range(len(windows) + _FLUSH_WINDOWS_AHEAD):
            for index, how in ((step, _START_WRITING), (step - _FLUSH_WINDOWS_AHEAD, _WAIT_FOR_WRITING)):
                if 0 <= index < len(windows):
                    _sync_window(descriptor, windows[index], how)
                    on_progress()
    os.fsync(descriptor)


def flush_file_system(descriptor: int) -> None:
    """Where that cannot be done, `evict` syncs each file."""
    if _libc.syncfs(descriptor) and (error := _last_error()).errno not in _UNSUPPORTED:
        raise error


def _sync_window(descriptor: int, offset: int, how: int) -> None:
    # A failed write is told only once, so fsync would not repeat it.
    if _libc.sync_file_range(descriptor, offset, _FLUSH_WINDOW_BYTES, how):
        error = _last_error()
        if error.errno not in _UNSUPPORTED:
            raise error


def _last_error() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))
