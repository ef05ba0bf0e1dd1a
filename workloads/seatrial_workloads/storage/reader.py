"""One reader of a node. No other reads its files, and it reads a block once between evictions."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from errno import EINVAL, EOPNOTSUPP
from functools import cached_property
from itertools import chain, count, repeat
from pathlib import Path

import psutil

from seatrial_analysis.storage.readings import ReadSetting
from seatrial_workloads.storage.content import Content
from seatrial_workloads.storage.core_wait import CoreWait
from seatrial_workloads.storage.kernel_cache import IN_MEMORY, resident_share
from seatrial_workloads.storage.problems import storage_errors
from seatrial_workloads.storage.read_meter import Latencies, Meter
from seatrial_workloads.storage.read_modes import SOURCES, Source, aligned_buffer, shuffled
from seatrial_workloads.storage.store import Store

_FEWEST_FILES = 4
_BATCH_SECONDS = 0.008  # less than the notice that readers get of a first window
_COUNTED_BY_THE_KERNEL = ("ext2", "ext3", "ext4", "xfs", "btrfs")
_DIRECT_PASSES_OWN_CACHE = ("gpfs",)
_SLACK = 0.05  # between the kernel's count of bytes fetched and ours
_READAHEAD_PAUSES_S = (0.01, 0.05, 0.2)


@dataclass(frozen=True, slots=True)
class Layout:
    place: str
    readers: int
    files: int
    file_bytes: int
    largest_block_bytes: int

    @classmethod
    def plan(cls, place: str, data_bytes: int, readers: int, largest_block_bytes: int) -> "Layout":
        """It grows until each reader has a file of whole blocks."""
        files = max(readers, _FEWEST_FILES)
        blocks = -(-data_bytes // (files * largest_block_bytes))
        return cls(place, readers, files, blocks * largest_block_bytes, largest_block_bytes)

    @property
    def location(self) -> str:
        return self.place.rpartition("/")[0]

    @property
    def data_bytes(self) -> int:
        return self.files * self.file_bytes

    def names(self, reader: int, readers: int) -> list[str]:
        return [f"data-{file}" for file in range(reader, self.files, readers)]


@dataclass(frozen=True, slots=True)
class Tally:
    latencies: Latencies
    doubt: str  # why it may not have been as cold, or as cached, as its setting says
    core_wait_share: float | None


class Reader:
    def __init__(
        self,
        store: Store,
        layout: Layout,
        number: int,
        begin_at_s: "memoryview[float]",
        progress: "memoryview[float]",
        report: Callable[[float], None],
    ) -> None:
        self._store, self._layout, self._number = store, layout, number
        self._begin_at_s, self._progress, self._report = begin_at_s, progress, report
        self._own = layout.names(number, layout.readers)
        self._dice = random.Random(number)
        self._counted = False  # the kernel tells how much came from the disk
        self._stays = ""  # why its files never leave the cache, so that waiting is no use
        self._cached_bytes = self._read_bytes = 0

    @cached_property
    def _buffer(self) -> memoryview:
        return aligned_buffer(self._layout.largest_block_bytes)

    def errors(self) -> AbstractContextManager[None]:
        return storage_errors(f"cannot read from {self._layout.location}")

    def write(self) -> None:
        self._store.watch_writes(self._advance)
        for name in self._own:
            self._store.write(name, Content(f"{self._layout.place}/{name}").chunks(self._layout.file_bytes))
        self._counted = self._store.file_system in _COUNTED_BY_THE_KERNEL and _disk_bytes()[1] > 0
        self._stays = self._forget(self._own)

    def direct_refusal(self, setting: ReadSetting) -> str:
        try:
            with ExitStack() as opened:
                source = SOURCES["direct"](self._store, self._own[:1], setting, opened)
                source.read(0, 0, self._buffer[: setting.block_bytes])
        except OSError as error:
            if error.errno not in (EINVAL, EOPNOTSUPP):
                raise
            return f"{self._store.file_system} refuses O_DIRECT: {error.strerror}"
        return ""

    def evict(self, mode: str) -> str:
        """Why reads of its own files in that mode may still come from a cache, if they may."""
        stays = self._forget(self._own)
        return "" if mode == "direct" and self._store.file_system in _DIRECT_PASSES_OWN_CACHE else stays

    def fill_cache(self, setting: ReadSetting, until_s: float, most_bytes: int) -> None:
        """With as much of its first file as it has time for, which a cached setting then reads."""
        most_bytes = min(most_bytes, self._layout.file_bytes)
        with ExitStack() as opened:
            # Random, so that no readahead still runs when it is measured.
            source = SOURCES["buffered"](
                self._store, self._own[:1], replace(setting, mode="buffered", pattern="random"), opened
            )
            for offset in count(0, setting.block_bytes):
                source.read(0, offset, self._buffer[: setting.block_bytes])
                self._advance()
                self._cached_bytes = offset + setting.block_bytes
                if self._cached_bytes + setting.block_bytes > most_bytes or time.monotonic() >= until_s:
                    return

    def read(self, setting: ReadSetting, windows: int, window_s: float) -> Tally:
        """Reports each window's bytes, and ends with the last."""
        names = self._own[:1] if setting.cached else self._layout.names(self._number, setting.threads)
        file_bytes = self._cached_bytes if setting.cached else self._layout.file_bytes
        evicts = setting.mode in ("buffered", "mmap") and not (
            setting.cached or self._store.file_system in IN_MEMORY
        )
        meter, doubt, core_wait = Meter(windows, window_s, self._report), "", CoreWait()
        self._read_bytes, fetched_before = 0, _disk_bytes()[0]
        with ExitStack() as opened:
            source = SOURCES[setting.mode](self._store, names, setting, opened)
            while not self._read_once(source, setting, len(names), file_bytes, meter):
                source.release()
                if evicts and (stays := self._forget(names, patiently=not doubt)):
                    doubt = stays
        fetched_share = (_disk_bytes()[0] - fetched_before) / self._read_bytes
        return Tally(meter.latencies, doubt or self._doubt(setting, fetched_share), core_wait.share())

    def _read_once(
        self, source: Source, setting: ReadSetting, files: int, file_bytes: int, meter: Meter
    ) -> bool:
        """Whether the last window has passed. Quick reads are counted in batches, to keep up with fio."""
        block, read, clock = self._buffer[: setting.block_bytes], source.read, time.monotonic
        last_whole = file_bytes - len(block)
        batch: list[float] = []
        started_s = batch_until_s = clock()
        for file, offset in self._blocks(setting, files, file_bytes):
            into = block if offset <= last_whole else block[: file_bytes - offset]
            read(file, offset, into)
            ended_s = clock()
            if ended_s < batch_until_s and into is block:
                batch.append(ended_s - started_s)
                started_s = ended_s
                continue
            self._count(batch, len(block), meter)
            self._read_bytes += len(into)
            begin_at_s = self._begin_at_s[0]
            if meter.add(ended_s - begin_at_s, ended_s - started_s, len(into)):
                return True
            batch_until_s = min(ended_s + _BATCH_SECONDS, begin_at_s + meter.next_edge_s)
            started_s = clock()
        self._count(batch, len(block), meter)
        return False

    def _count(self, batch: list[float], block_bytes: int, meter: Meter) -> None:
        self._advance()
        if batch:
            meter.add_batch(batch, block_bytes)
            self._read_bytes += block_bytes * len(batch)
            batch.clear()

    def _blocks(self, setting: ReadSetting, files: int, file_bytes: int) -> Iterator[tuple[int, int]]:
        """One pass. It starts at any file, so that short settings do not all read the same blocks."""
        offsets = range(0, file_bytes, setting.block_bytes)
        if setting.pattern == "random":
            return (
                (each % files, offsets[each // files]) for each in shuffled(files * len(offsets), self._dice)
            )
        first = self._dice.randrange(files)
        return chain.from_iterable(zip(repeat((first + file) % files), offsets) for file in range(files))

    def _doubt(self, setting: ReadSetting, fetched_share: float) -> str:
        if setting.cached:
            with Path(str(self._store.path(self._own[0]))).open("rb") as file:
                held_share = resident_share(file.fileno(), self._cached_bytes)
            return "the page cache did not hold it" if max(fetched_share, 1 - held_share) > _SLACK else ""
        if self._counted and fetched_share < 1 - _SLACK:
            return f"the kernel fetched only {fetched_share:.0%} of what was read from the disk"
        return ""

    def _forget(self, names: list[str], *, patiently: bool = True) -> str:
        doubt = ""
        for name in names:
            stays = self._store.forget(name)
            # Pages that readahead is still fetching cannot be dropped.
            for pause_s in _READAHEAD_PAUSES_S if patiently and not (doubt or self._stays) else ():
                if stays:
                    time.sleep(pause_s)
                    stays = self._store.forget(name)
            doubt = doubt or stays
            self._advance()
        return doubt

    def _advance(self) -> None:
        self._progress[self._number] += 1


def _disk_bytes() -> tuple[int, int]:
    """That this process has had read and written. Zeros where the kernel keeps no count."""
    try:
        counters = psutil.Process().io_counters()
    except (AttributeError, OSError, RuntimeError, ValueError, psutil.Error):
        return 0, 0
    return counters.read_bytes, counters.write_bytes
