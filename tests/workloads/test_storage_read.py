import math
import os
import random
import signal
import tempfile
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.evidence import READ
from seatrial_analysis.storage.readings import Problem, ReadSetting
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import WorkerFailed
from seatrial_workloads.protocol import Warm
from seatrial_workloads.storage.folder_store import FolderStore
from seatrial_workloads.storage.read_meter import Latencies, Meter
from seatrial_workloads.storage.read_modes import shuffled
from seatrial_workloads.storage.reader import Layout, Reader
from seatrial_workloads.storage.readers import Readers
from seatrial_workloads.storage.store import StorageError
from tests.rig import wait_for
from tests.workloads.examples import CPU
from tests.workloads.storage_trials import StorageWorker

MIB = 1 << 20
BRIEF = {
    "data_mib": 4,
    "blocks_kib": [128],
    "threads": [2],
    "patterns": ["sequential"],
    "iterations": 3,
    "iteration_seconds": 0.05,
    "warmup_seconds": 0.0,
    "setting_seconds": 0.25,
}
REFUSES_DIRECT = """
import errno, os
def refusing(path, flags, *rest, real=os.open, **more):
    if flags & os.O_DIRECT:
        raise OSError(errno.EINVAL, "Invalid argument")
    return real(path, flags, *rest, **more)
os.open = refusing
"""


@pytest.fixture
def disk(tmp_path):
    if FolderStore(tmp_path / "probe", tmp_path).file_system not in ("ext4", "xfs", "btrfs"):
        pytest.skip("the temporary folder is not on a local disk")
    return tmp_path


def written(folder, alive=lambda: None):
    layout = Layout.plan(str(folder / "data"), 4 * MIB, 2, MIB)
    readers = Readers(FolderStore(folder / "data", folder), layout, alive)
    readers.call(Reader.write)
    return readers


def read_briefly(readers, setting):
    readers.begin_at(time.monotonic())
    return readers.call(Reader.read, setting, 1, 0.1), readers.next_window_bytes()


def swept(finished):
    """The settings that were measured. A loaded machine misses some slots, and says how many."""
    keys = {name.rpartition("/")[0] for name in finished.figures} - {""}
    return {ReadSetting.parse(key) for key in keys}, finished.figures.get(names.UNSWEPT_SETTINGS, 0)


def windows_of(reads, count):
    windows, now_s = [], 0.0
    meter = Meter(count, 1.0, windows.append)
    for seconds in reads:
        now_s += seconds
        if meter.add(now_s, seconds, 1000):
            break
    return windows


@given(st.floats(0.01, 30))
def test_a_steady_rate_is_exact_however_long_a_read_takes(seconds):
    assert windows_of([seconds] * 1000, 5) == pytest.approx([1000 / seconds] * 5)


def test_a_stall_gives_zeros_and_loses_no_bytes():
    assert windows_of([0.25] * 4 + [3.5] + [0.25] * 9, 6) == [4000, 0, 0, 0, 3000, 4000]


def test_only_what_follows_the_word_go_counts():
    windows = []
    meter = Meter(1, 1.0, windows.append)
    assert [meter.add(ended_s, 1.0, 1000) for ended_s in (-math.inf, -0.75, 0.25, 1.25)] == [0, 0, 0, 1]
    assert (windows, meter.latencies.buckets.total()) == ([1000], 2)


@given(st.lists(st.floats(1e-6, 100), min_size=1), st.sampled_from([50, 95, 99]))
def test_percentiles_are_close_after_a_merge(seconds, percent):
    ours, theirs = Latencies(), Latencies()
    for number, each in enumerate(seconds):
        (ours if number % 2 else theirs).add(each)
    ours.merge(theirs)
    exact = np.percentile(seconds, percent, method="inverted_cdf")
    assert ours.percentile_s(percent) == pytest.approx(exact, rel=0.011)


@given(st.integers(1, 3000), st.integers())
def test_a_random_pass_reads_each_block_once_with_no_stride(count, seed):
    order = list(shuffled(count, random.Random(seed)))
    assert sorted(order) == list(range(count))
    assert count < 500 or len(set(np.diff(order))) > 20


@given(st.integers(1, 1 << 34), st.integers(1, 256), st.integers(1, 4096), st.integers(1, 256))
def test_readers_share_out_all_files_and_each_has_a_block(data_bytes, readers, pages, threads):
    layout, threads = Layout.plan("place", data_bytes, readers, pages << 12), min(threads, readers)
    shares = [layout.names(number, threads) for number in range(threads)]
    assert all(shares) and sorted(name for share in shares for name in share) == sorted(layout.names(0, 1))
    assert layout.data_bytes >= data_bytes and layout.file_bytes >= pages << 12


def test_buffers_past_the_limit_are_refused():
    with pytest.raises(InputError, match="more than 8 GiB of buffers"):
        WORKLOADS[READ].resolve({"threads": [256], "blocks_kib": [262_144]}, [CPU])


@pytest.mark.parametrize("pattern", ["sequential", "random"])
@pytest.mark.parametrize("mode", ["direct", "buffered", "mmap"])
def test_every_cold_byte_comes_from_the_disk_in_every_pass(disk, mode, pattern):
    others = psutil.Process().children()
    with written(disk) as readers:
        children = [child for child in psutil.Process().children() if child not in others]
        read_bytes = 0
        while read_bytes < 16 * MIB:
            assert readers.call(Reader.evict, mode) == ["", ""]
            # A block that does not divide a file.
            tallies, window_bytes = read_briefly(readers, ReadSetting(mode, pattern, 384 << 10, 2))
            assert [tally.doubt for tally in tallies] == ["", ""]
            read_bytes += window_bytes
        assert sum(child.io_counters().read_bytes for child in children) >= read_bytes


def test_windows_hold_exactly_the_bytes_of_their_time(tmp_path, monkeypatch):
    clock, windows = SimpleNamespace(now_s=0.0), []

    def steady(descriptor, buffers, offset):
        clock.now_s += len(buffers[0]) / 1e9
        return len(buffers[0])

    layout = Layout.plan(str(tmp_path / "data"), 4 * MIB, 1, MIB)
    reader = Reader(FolderStore(tmp_path / "data", tmp_path), layout, 0, [0.0123], [0], windows.append)
    reader.write()
    monkeypatch.setattr(os, "preadv", steady)
    monkeypatch.setattr(
        "seatrial_workloads.storage.reader.time", SimpleNamespace(monotonic=lambda: clock.now_s)
    )
    tally = reader.read(ReadSetting("direct", "random", 96 << 10, 1), 3, 0.02)
    assert windows == pytest.approx([2e7] * 3)
    assert tally.latencies.percentile_s(50) == pytest.approx((96 << 10) / 1e9, rel=0.011)


@pytest.mark.parametrize("mode", ["buffered", "mmap"])
def test_a_cached_setting_must_be_cached(disk, mode):
    setting = ReadSetting(mode, "sequential", 128 << 10, 2, cached=True)
    with written(disk) as readers:
        readers.call(Reader.fill_cache, setting, math.inf, MIB)
        assert [tally.doubt for tally in read_briefly(readers, setting)[0]] == ["", ""]
        readers.call(Reader.evict, mode)
        readers.begin_at(time.monotonic() - 1)  # so one read ends it
        assert all("did not hold" in tally.doubt for tally in readers.call(Reader.read, setting, 1, 0.1))


def test_a_cache_that_pretends_to_forget_is_seen(disk, monkeypatch):
    monkeypatch.setattr(FolderStore, "forget", lambda self, name: "")
    with written(disk) as readers:
        tallies, _ = read_briefly(readers, ReadSetting("buffered", "sequential", MIB, 2))
    assert all("fetched only 0%" in tally.doubt for tally in tallies)


def test_a_stuck_reader_silences_the_rest(tmp_path):
    signs, others = [], psutil.Process().children()
    with written(tmp_path, lambda: signs.append(None)) as readers:
        stuck, working = (child for child in psutil.Process().children() if child not in others)
        readers.begin_at(math.inf)
        readers.start(Reader.read, ReadSetting("buffered", "sequential", MIB, 2), 1, 1.0)
        stuck.suspend()
        wait_for(lambda: stuck.status() == psutil.STATUS_STOPPED, "the reader to stop")
        signs.clear()
        for _ in range(4):
            reads = working.io_counters().read_count + 3
            wait_for(lambda reads=reads: working.io_counters().read_count > reads, "the other's reads")
            readers.poll(0)
        assert len(signs) <= 1  # for what it read before it stopped
        signs.clear()
        stuck.resume()
        wait_for(lambda: readers.poll() or signs, "a sign of life")


@pytest.mark.parametrize(("mode", "problem"), [("direct", Problem.CORRUPT), ("mmap", Problem.IO_ERROR)])
def test_a_file_cut_short_under_a_reader_is_a_storage_error(tmp_path, monkeypatch, mode, problem):
    def cutting(self, setting, files, file_bytes):
        signal.signal(signal.SIGBUS, signal.SIG_DFL)  # pytest would print a stack
        os.truncate(next((tmp_path / "data").glob("data-0*")), 4096)
        yield 0, 0

    monkeypatch.setattr(Reader, "_blocks", cutting)
    with written(tmp_path) as readers, pytest.raises(StorageError, match=str(tmp_path)) as raised:
        readers.call(Reader.read, ReadSetting(mode, "sequential", MIB, 1), 1, 1.0, count=1)
    assert raised.value.problem is problem


def test_a_trial_keeps_to_the_clock_and_reports_every_setting(disk):
    with StorageWorker(READ, disk, BRIEF | {"sweep": True}) as worker:
        finished = worker.finish()
        assert time.monotonic() >= worker.iterations()[-1].ended_at_s + 4 * 0.25
    iterations = worker.iterations()
    assert np.diff([each.ended_at_s for each in iterations]) == pytest.approx([0.05] * 2)
    assert finished.figures[names.GB_S] == pytest.approx(np.mean([each.value for each in iterations]))
    assert finished.details[names.HEADLINE] == "direct/sequential/131072/2/cold"
    assert finished.details.keys() == {names.HEADLINE, names.ENGINE, names.FILE_SYSTEM}
    settings, missed = swept(finished)
    assert settings <= set(WORKLOADS[READ].sweep(WORKLOADS[READ].resolve(BRIEF, [CPU])))
    assert len(settings) + missed == 5
    for prefix in ("", *(f"{setting.key}/" for setting in settings)):
        assert (
            0
            < finished.figures[prefix + names.LATENCY_P50_S]
            <= finished.figures[prefix + names.LATENCY_P99_S]
        )
        assert finished.figures[prefix + names.IOPS] * 131072 / 1e9 == pytest.approx(
            finished.figures[prefix + names.GB_S]
        )
    data = b"".join(file.read_bytes() for file in (disk / "trial").iterdir())
    assert len(data) == finished.figures[names.DATA_BYTES] == 4 * MIB <= len(zlib.compress(data, 1))
    assert len({data[start : start + 512] for start in range(0, len(data), 512)}) == len(data) // 512


def test_memory_is_never_reported_as_storage():
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        StorageWorker(READ, Path(folder), BRIEF | {"sweep": True, "modes": ["direct", "mmap"]}) as worker,
    ):
        finished = worker.finish()
    assert "memory" in finished.details[names.CACHED]
    assert ReadSetting.parse(finished.details[names.HEADLINE]).cached
    assert all(setting.cached for setting in swept(finished)[0])


def test_a_refused_direct_read_falls_back_and_leaves_its_slot_idle(disk):
    parameters = BRIEF | {"sweep": True, "modes": ["direct"]}
    with StorageWorker(READ, disk, parameters, REFUSES_DIRECT) as worker:
        finished = worker.finish()
    assert "refuses O_DIRECT: Invalid argument" in finished.details[names.DIRECT_REFUSED]
    assert finished.details[names.HEADLINE] == "buffered/sequential/131072/2/cold"
    assert swept(finished) == (set(), 0)


def test_a_failed_read_ends_the_trial(tmp_path):
    failing = "import os\ndef fail(*_): raise OSError(5, 'Input/output error')\nos.preadv = fail"
    with StorageWorker(READ, tmp_path, BRIEF, failing) as worker, pytest.raises(WorkerFailed) as raised:
        worker.finish()
    assert raised.value.failed.details[names.PROBLEM] == Problem.IO_ERROR
    assert raised.value.failed.message == f"cannot read from {tmp_path}: Input/output error"


def test_readers_die_with_their_worker(tmp_path):
    def lives(reader):
        try:
            return reader.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with StorageWorker(READ, tmp_path, BRIEF | {"iterations": 10_000}) as worker:
        worker.until(Warm)
        readers = psutil.Process(worker.process.pid).children()
    assert len(readers) == 2
    wait_for(lambda: not any(map(lives, readers)), "the readers to end")
