"""The ways of reading a block, and the orders in which blocks are read."""

import mmap
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from seatrial_analysis.storage.readings import Problem, ReadSetting
from seatrial_workloads.storage.store import StorageError, Store

_HUGE_PAGE_BYTES = 2 << 20
_ADVICE_BYTES = 128 << 10  # the kernel cuts one piece of advice to its readahead, which is this by default


def aligned_buffer(size_bytes: int) -> memoryview:
    """In huge pages where it can be, since a direct read pins each page."""
    memory = mmap.mmap(-1, size_bytes + -size_bytes % _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)[:size_bytes]


def shuffled(count: int, dice: random.Random) -> Iterator[int]:
    """Each of range(count) once, in no memory, and with no stride that a file system could prefetch."""
    bits = max(2, (count - 1).bit_length())
    mask, shift = (1 << bits) - 1, (bits + 1) // 2
    start, first, second = dice.getrandbits(bits), dice.getrandbits(bits) | 1, dice.getrandbits(bits) | 1
    for number in range(mask + 1):  # each step maps these numbers onto themselves
        number = (number * first + start) & mask
        number = ((number ^ number >> shift) * second) & mask
        if (number := number ^ number >> shift) < count:
            yield number


class Source(ABC):
    """Some files or objects, open for reading."""

    def __init__(self, store: Store, names: Sequence[str], setting: ReadSetting, opened: ExitStack) -> None:
        self._store, self._names = store, names

    @abstractmethod
    def read(self, file: int, offset: int, into: memoryview) -> None:
        """As many bytes as `into` holds."""

    def release(self) -> None:  # noqa: B027
        """Lets go of whatever would keep their pages in the cache."""

    def _cut_short(self, file: int, offset: int) -> StorageError:
        where = self._store.path(self._names[file]) or f"the object {self._names[file]}"
        return StorageError(Problem.CORRUPT, f"{where} has no byte {offset:,}, though one was written")


class _Gets(Source):
    def read(self, file: int, offset: int, into: memoryview) -> None:
        if (got := len(self._store.read(self._names[file], offset, len(into)))) < len(into):
            raise self._cut_short(file, offset + got)


class _Reads(Source):
    def __init__(self, store: Store, names: Sequence[str], setting: ReadSetting, opened: ExitStack) -> None:
        super().__init__(store, names, setting, opened)
        flags = os.O_RDONLY | os.O_NOFOLLOW | (os.O_DIRECT if setting.mode == "direct" else 0)
        advice = os.POSIX_FADV_RANDOM if setting.pattern == "random" else os.POSIX_FADV_SEQUENTIAL
        self._descriptors: list[int] = []
        for name in names:
            descriptor = os.open(str(store.path(name)), flags)
            opened.callback(os.close, descriptor)
            os.posix_fadvise(descriptor, 0, 0, advice)
            self._descriptors.append(descriptor)

    def read(self, file: int, offset: int, into: memoryview) -> None:
        while (got := os.preadv(self._descriptors[file], (into,), offset)) < len(into):
            if not got:
                raise self._cut_short(file, offset)
            offset, into = offset + got, into[got:]


class _Maps(Source):
    """A block is copied out, which touches every page of it."""

    def __init__(self, store: Store, names: Sequence[str], setting: ReadSetting, opened: ExitStack) -> None:
        super().__init__(store, names, setting, opened)
        self._fetches = setting.pattern == "random" and not setting.cached
        self._maps: list[mmap.mmap] = []
        for name in names:
            descriptor = os.open(str(store.path(name)), os.O_RDONLY | os.O_NOFOLLOW)
            try:
                mapped = opened.enter_context(mmap.mmap(descriptor, 0, prot=mmap.PROT_READ))
            finally:
                os.close(descriptor)
            mapped.madvise(mmap.MADV_RANDOM if setting.pattern == "random" else mmap.MADV_SEQUENTIAL)
            self._maps.append(mapped)

    def read(self, file: int, offset: int, into: memoryview) -> None:
        mapped, end = self._maps[file], offset + len(into)
        if end > len(mapped):
            raise self._cut_short(file, len(mapped))
        if self._fetches:  # with readahead off, every block size would else measure faults of one page
            for start in range(offset - offset % mmap.PAGESIZE, end, _ADVICE_BYTES):
                mapped.madvise(mmap.MADV_WILLNEED, start, min(_ADVICE_BYTES, end - start))
        with memoryview(mapped) as view:
            # First fault in order. memcpy may begin at the end, which defeats readahead.
            view[offset : end : mmap.PAGESIZE].tobytes()
            into[:] = view[offset:end]

    def release(self) -> None:
        for mapped in self._maps:
            mapped.madvise(mmap.MADV_DONTNEED)


SOURCES: dict[str, type[Source]] = {"direct": _Reads, "buffered": _Reads, "mmap": _Maps, "get": _Gets}
