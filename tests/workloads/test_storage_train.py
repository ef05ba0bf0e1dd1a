"""Training fed from storage: real workers, loaders and files. A prelude makes the target slow or faulty."""

import io
import os
import shutil
import signal
import statistics
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from seatrial_analysis.outcomes import Ending
from seatrial_analysis.storage import readings
from seatrial_analysis.storage.readings import Problem
from seatrial_workloads.catalogue import WORKLOADS, Unsupported
from seatrial_workloads.direct import WorkerFailed
from seatrial_workloads.protocol import Alive, Finished, Go, Spec, Warm
from seatrial_workloads.storage import emulated
from seatrial_workloads.storage.batches import Recipe
from seatrial_workloads.storage.folder_store import FolderStore
from seatrial_workloads.storage.images import Mosaics, write_images
from seatrial_workloads.storage.loaders import loaders_for
from seatrial_workloads.storage.pace import Effort, Pace, Step
from tests.object_store import ObjectStore
from tests.rig import is_alive, wait_for
from tests.workloads.examples import CPU, H100
from tests.workloads.forked import CORES, ForkedWorker

TRAIN = WORKLOADS["storage-train"]
BRIEF = {"iterations": 4, "iteration_seconds": 0.05, "warmup_seconds": 0.0, "images": 6, "batch_size": 2}
EMULATED = {"emulated_step_seconds": 0.02, "image_kib": 8, "loaders": 1}
BEFORE_EACH_READ = """
import os, time
from seatrial_workloads.storage.folder_store import FolderStore
from seatrial_workloads.storage.kernel_cache import resident_share
read = FolderStore.read_and_forget
def hooked(self, name, **how):
    {}
    return read(self, name, **how)
FolderStore.read_and_forget = hooked
"""


@contextmanager
def worker_on(location, parameters, *, ranks=1, mode="buffered", **options):
    settings = TRAIN.resolve(BRIEF | parameters, [CPU])
    settings |= {"location": str(location), "ranks": ranks, "mode": mode}
    spec = Spec(TRAIN.name, settings, CPU.kind, CPU.uuid, CORES[:1])
    spec = replace(spec, storage_root=str(location), storage_place=f"{location}/own")
    with ForkedWorker(spec, **options) as worker:
        yield worker


def measure(worker):
    worker.until(Warm)
    worker.send(Go(1))
    finished = worker.until(Finished)
    return [iteration.value for iteration in worker.iterations()], finished


def failure(worker):
    with pytest.raises(WorkerFailed) as raised:
        worker.until(Finished)
    return raised.value.failed


def loaders_of(worker):
    return psutil.Process(worker.process.pid).children()


@pytest.mark.parametrize("size_kib", [4, 112, 4096])
def test_images_are_jpegs_of_the_wanted_size_that_share_no_block(size_kib):
    mosaics, random = Mosaics(size_kib << 10), np.random.default_rng(0)
    one, other = mosaics.draw(random), mosaics.draw(random)
    assert len(one) == pytest.approx(size_kib << 10, rel=0.12)
    assert not any(one[at : at + 1024] in other for at in range(0, len(one) - 1024, len(one) // 50))
    pixels = np.asarray(Image.open(io.BytesIO(one)))
    assert pixels[-16:, -16:].std() > 20  # a decoder that loses its way leaves the rest grey


@given(st.lists(st.floats(0.01, 5), min_size=1, max_size=4), st.floats(0.05, 3), st.floats(0, 7))
def test_steady_ranks_give_their_exact_rate_wherever_batches_end(periods_s, span_s, from_s):
    pace = Pace(len(periods_s), from_s)
    for rank, period_s in enumerate(periods_s):
        assert pace.take(span_s) is None
        ends_s = accumulate([period_s] * int(2 + (from_s + 3 * span_s) / period_s), initial=0)
        effort = Effort(0, images=8, ready_at_s=4, reading_s=1, read_bytes=10**9)
        for began_s, ended_s in pairwise(ends_s):
            pace.add(rank, Step(began_s, ended_s, 0.9 * period_s, 0.06 * period_s, effort))
    steps_per_s = sum(1 / period_s for period_s in periods_s)
    assert [pace.take(span_s) for _ in range(3)] == pytest.approx([8 * steps_per_s] * 3)
    assert pace.figures() == pytest.approx(
        {"utilization": 0.9, "waiting_share": 0.06, "reading_share": 0.25, "gb_s": steps_per_s}
    )


@pytest.mark.parametrize(("cached_images", "details"), [(1, {}), (100, {readings.CACHED: "it stayed"})])
def test_a_stray_file_in_the_cache_does_not_spoil_a_trial(cached_images, details):
    pace = Pace(1, 0)
    pace.add(0, Step(0, 1, 1, 0, Effort(0, 1000, 1, cached_images=cached_images, cached_reason="it stayed")))
    pace.take(1)
    assert pace.details() == details


def test_an_emulated_accelerator_loses_time_to_late_batches_and_none_to_late_wakes(monkeypatch):
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    clock.sleep = lambda seconds: setattr(clock, "now_s", clock.now_s + seconds + 0.3)
    monkeypatch.setattr(emulated, "time", clock)
    batches = (SimpleNamespace(effort=Effort(0, 1, ready_at_s)) for ready_at_s in (0, 0.5, 1.9, 3.25, 3.5))
    steps = [(step.until_s, step.waiting_s) for step in emulated.emulate(1.0, batches)]
    assert steps == [(1, 0), (2, 0), (3, 0), (4.25, 0.25), (5.25, 0)]


@pytest.mark.parametrize("mode", ["buffered", "mmap"])
def test_emulated_ranks_run_under_a_long_tmpdir_and_their_loaders_die_with_the_worker(tmp_path, mode):
    scratch = tmp_path / ("long" * 40)
    scratch.mkdir()
    options = {"env": {"TMPDIR": str(scratch)}, "prelude": "import tempfile; tempfile.tempdir = None"}
    with worker_on(tmp_path, EMULATED | {"loaders": 2}, ranks=2, mode=mode, **options) as worker:
        values, finished = measure(worker)
        worker.until(Alive)  # the load goes on
        loaders = loaders_of(worker)
        ours = {Path(f"/proc/self/fd/{end.fileno()}").readlink() for end in (worker.input, worker._output)}
        for loader in loaders:
            loader.suspend()  # so that it cannot look for its parent, as when a read hangs
            wait_for(lambda: loader.status() == psutil.STATUS_STOPPED)  # noqa: B023
            assert not ours & {fd.readlink() for fd in Path(f"/proc/{loader.pid}/fd").iterdir()}
    wait_for(lambda: not any(map(is_alive, loaders)), "the loaders' end")
    figures, files = finished.figures, list((tmp_path / "own").iterdir())
    assert (len(values), len(loaders), len({file.read_bytes() for file in files})) == (4, 4, 12)
    assert figures[readings.DATA_BYTES] == sum(file.stat().st_size for file in files)
    assert statistics.mean(values) == pytest.approx(figures[readings.UTILIZATION] * 2 * 2 / 0.02)
    assert figures[readings.GB_S] == pytest.approx(statistics.mean(values) * 8192 / 1e9, rel=0.2)
    assert figures[readings.UTILIZATION] + figures[readings.WAITING_SHARE] == pytest.approx(1)
    assert 0 < figures[readings.READING_SHARE] < 1
    assert not list(scratch.iterdir())


def test_every_epoch_reads_every_image_past_the_cache_in_a_new_order(tmp_path):
    log = tmp_path / "reads"
    share = "resident_share(file.fileno(), self.path(name).stat().st_size)"
    note = (
        f"with self.path(name).open() as file, open({str(log)!r}, 'a') as log: print(name, {share}, file=log)"
    )
    with worker_on(tmp_path, EMULATED | {"images": 7}, prelude=BEFORE_EACH_READ.format(note)) as worker:
        _, finished = measure(worker)
        wait_for(lambda: log.read_text().count("\n") > 28)
    names, shares = zip(*map(str.split, log.read_text().splitlines()[:28]), strict=True)
    epochs = [names[at : at + 7] for at in range(0, 28, 7)]
    assert all(len(set(epoch)) == 7 for epoch in epochs) and len(set(epochs)) > 1
    assert readings.CACHED in finished.details or set(shares) == {"0.0"}


def test_a_warm_worker_leaves_the_target_alone_until_go(tmp_path):
    log = tmp_path / "reads"
    prelude = BEFORE_EACH_READ.format(f"with open({str(log)!r}, 'a') as log: log.write('.')")
    with worker_on(tmp_path, EMULATED, prelude=prelude) as worker:
        worker.until(Warm)
        worker.until(Alive)
        worker.until(Alive)
        assert log.stat().st_size <= 3 * BRIEF["batch_size"]  # one step, and a full queue
        worker.send(Go(1))
        worker.until(Finished)


def test_many_images_take_one_sync(tmp_path, monkeypatch):
    store, syncs = FolderStore(tmp_path / "own", tmp_path), []
    monkeypatch.setattr(os, "fsync", lambda _: syncs.append("file"))
    monkeypatch.setattr(store, "sync", lambda real=store.sync: (syncs.append("all"), real()))

    write_images(store, SimpleNamespace(alive=lambda: None), 2, 20, 8192)

    assert (syncs, len(list((tmp_path / "own").iterdir()))) == (["all"], 40)


@pytest.mark.parametrize(
    ("cores", "shm_gb", "loaders"), [(112, 1000, 13), (224, 1000, 16), (32, 1000, 8), (224, 10, 11)]
)
def test_the_default_loaders_follow_the_cores(monkeypatch, cores, shm_gb, loaders):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=shm_gb * 10**9))
    settings, recipe = TRAIN.resolve({}, [H100] * 8), Recipe("/data", None, 1024, 256, 224)

    assert loaders_for(settings["loaders"], 8, settings["cores_shared_by"], recipe) == loaders
    assert "cores_shared_by" not in TRAIN.resolve({"loaders": 4}, [H100] * 8)


def test_files_in_memory_are_reported_as_cached():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, worker_on(folder, EMULATED) as worker:
        details = measure(worker)[1].details
    assert details[readings.FILE_SYSTEM] == "tmpfs" and "memory" in details[readings.CACHED]


def test_batches_from_before_go_do_not_hide_a_target_that_is_then_too_slow(tmp_path):
    crowded = tmp_path / "crowded"
    prelude = BEFORE_EACH_READ.format(f"time.sleep(0.22 * os.path.exists({str(crowded)!r}))")
    parameters = EMULATED | {"emulated_step_seconds": 0.2, "batch_size": 1, "warmup_seconds": 0.01}
    with worker_on(tmp_path, parameters | {"iterations": 12}, prelude=prelude) as worker:
        worker.until(Warm)
        crowded.touch()
        worker.send(Go(1))
        figures = worker.until(Finished).figures
    assert all(0 < iteration.value <= 1 / 0.22 for iteration in worker.iterations())
    assert figures[readings.WAITING_SHARE] > 0.09


def test_a_real_model_trains_on_the_batches(tmp_path):
    prelude = """
from seatrial_workloads.models.classifier import ImageClassifier
loss_on = ImageClassifier.loss_on
def told(self, module, images, labels):
    print("batch", tuple(images.shape), images.dtype, bool(images.min() < 0 < images.max() < 2))
    return loss_on(self, module, images, labels)
ImageClassifier.loss_on = told
"""
    with worker_on(tmp_path, {}, prelude=prelude) as worker:
        values, finished = measure(worker)
        said = {line for line in worker.log().split("\n")[:-1] if line.startswith("batch")}
    assert "batch (2, 3, 32, 32) torch.float32 True" in said
    assert len(values) == 4 and min(values) > 0
    assert 0 < finished.figures[readings.UTILIZATION] <= 1.0001 - finished.figures[readings.WAITING_SHARE]


def test_an_object_store_feeds_forked_loaders():
    with (
        ObjectStore() as server,
        worker_on(server.location, EMULATED, ranks=2, env=server.environment) as worker,
    ):
        values, finished = measure(worker)
        assert len(server.keys()) == 12
    assert min(values) > 0 and finished.details == {readings.FILE_SYSTEM: "s3"}


@pytest.mark.parametrize(
    ("mode", "damage", "problem", "words"),
    [
        ("buffered", Path.unlink, Problem.MISSING, "No such file or directory"),
        ("mmap", Path.unlink, Problem.MISSING, "No such file or directory"),
        ("buffered", lambda file: os.truncate(file, 2000), Problem.CORRUPT, "does not decode"),
        ("mmap", lambda file: os.pwrite(os.open(file, os.O_WRONLY), bytes(99), 0), Problem.CORRUPT, "JPEG"),
    ],
)
def test_a_loaders_error_comes_through_whole(tmp_path, mode, damage, problem, words):
    with worker_on(tmp_path, EMULATED, mode=mode) as worker:
        worker.until(Warm)
        damage(next((tmp_path / "own").iterdir()))
        worker.send(Go(1))
        failed = failure(worker)
    assert (failed.ending, failed.details) == (Ending.SETUP, {readings.PROBLEM: problem})
    assert words in failed.message and str(tmp_path) in failed.message


@pytest.mark.parametrize(
    ("fatal", "details", "words"),
    [
        (signal.SIGBUS, {readings.PROBLEM: Problem.IO_ERROR}, "a mapped image could not be read"),
        (signal.SIGKILL, {}, "out of memory"),
    ],
)
def test_a_loaders_death_is_explained(tmp_path, fatal, details, words):
    with worker_on(tmp_path, EMULATED, mode="mmap") as worker:
        worker.until(Warm)
        loaders_of(worker)[0].send_signal(fatal)
        worker.send(Go(1))
        failed = failure(worker)
    assert (failed.ending, failed.details) == (Ending.SETUP, details) and words in failed.message


def test_one_ranks_hung_file_silences_the_worker(tmp_path):
    """Until the other rank has read for long enough to have shown life twice."""
    hung, log = tmp_path / "hung", tmp_path / "reads"
    hook = f"""if os.path.exists({str(hung)!r}):
        time.sleep(600 * name.startswith("image-1"))
        with open({str(log)!r}, "a") as log: log.write(".")"""
    prelude = (
        BEFORE_EACH_READ.format(hook) + "import seatrial_workloads.storage.session as s; s._ALIVE_SECONDS = 0"
    )
    log.touch()
    with worker_on(tmp_path, EMULATED | {"iterations": 10_000}, ranks=2, prelude=prelude) as worker:
        worker.until(Warm)
        worker.send(Go(1))
        hung.touch()
        wait_for(lambda: log.stat().st_size > 30)
        os.set_blocking(worker._output.fileno(), False)
        worker._output.read()
        reads = log.stat().st_size
        wait_for(lambda: log.stat().st_size > reads + 30)
        assert worker._output.read() is None


def test_too_little_shared_memory_is_told_before_anything_is_written(tmp_path):
    with worker_on(
        tmp_path, EMULATED | {"batch_size": 4096, "loaders": 64, "images": 64}, ranks=256
    ) as worker:
        failed = failure(worker)
    assert failed.ending == Ending.SETUP and "MB of /dev/shm" in failed.message
    assert not list((tmp_path / "own").iterdir())


def test_the_default_batch_fits_the_card_and_emulation_needs_none():
    small = replace(H100, model="Tesla T4")
    assert TRAIN.resolve({}, [H100])["batch_size"] == 256 > TRAIN.resolve({}, [small])["batch_size"]
    assert TRAIN.resolve({}, [small])["dtype"] == "fp16"
    settings = TRAIN.resolve({"batch_size": 4096, "emulated_step_seconds": 1}, [small])
    assert "emulated" in TRAIN.title(settings) and "transformers" not in " ".join(TRAIN.libraries(settings))
    assert "small CPU configuration" in TRAIN.title(TRAIN.resolve({}, [CPU]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"batch_size": 4096}, "ResNet-50 at batch size 4096 needs about"),
        ({"images": 4, "loaders": 8}, "4 images are too few for 8 loaders"),
        ({"emulated_step_seconds": 1, "emulated_per_node": 65, "loaders": 8}, "limit of 512 loaders"),
    ],
)
def test_what_cannot_run_is_refused(parameters, message):
    with pytest.raises(Unsupported, match=message):
        TRAIN.resolve(parameters, [H100])
