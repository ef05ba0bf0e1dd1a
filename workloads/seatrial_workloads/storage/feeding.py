"""A trial of training: write the images, start loaders and accelerators, and measure them as they run."""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.storage import readings
from seatrial_workloads.backends import backend_of
from seatrial_workloads.host import read_text
from seatrial_workloads.models.classifier import ImageClassifier
from seatrial_workloads.protocol import Spec
from seatrial_workloads.storage.batches import Batch, Recipe
from seatrial_workloads.storage.emulated import emulate
from seatrial_workloads.storage.images import write_images
from seatrial_workloads.storage.loaders import Loaders, loaders_for, require_shared_memory
from seatrial_workloads.storage.pace import Pace, Step
from seatrial_workloads.storage.session import Session
from seatrial_workloads.storage.store import Store
from seatrial_workloads.workload import Settings

Accelerator = Callable[[Iterator[Batch]], Iterator[Step]]

_POLL_SECONDS = 0.02
_COLD_STEPS = 3  # of a real device, which load kernels and allocate
_LEAST_LOADERS = {DeviceKind.GPU: 8, DeviceKind.CPU: 1}
_LOADERS = "loaders"  # a figure


def feed(model: ImageClassifier, settings: Settings, spec: Spec, store: Store, session: Session) -> NoReturn:
    emulated = "emulated_step_seconds" in settings
    ranks, images = settings.get("ranks", 1) if emulated else 1, settings["images"]
    location = settings.get("location", spec.storage_place)
    recipe = Recipe(location, settings.get("mode"), images, settings["batch_size"], model.image_size)
    each = settings["loaders"]
    if sharing := settings.get("cores_shared_by"):
        each = loaders_for(each, _LEAST_LOADERS[DeviceKind(spec.device_kind)], sharing, recipe)
    require_shared_memory(recipe, ranks, each, spec.local_world_size)
    accelerator = (
        partial(emulate, settings["emulated_step_seconds"]) if emulated else _real(model, settings, spec)
    )
    data_bytes = write_images(store, session, ranks, images, settings["image_kib"] << 10)
    store.expect(data_bytes * spec.local_world_size, settings.get("client_cache_mib"))
    loaders = Loaders(store, recipe, ranks, each)
    try:
        trial = _Trial(loaders, accelerator, 1 if emulated else _COLD_STEPS, session)
        trial.wait_for_go()
        timing = settings["warmup_seconds"], settings["iterations"], settings["iteration_seconds"]
        details, figures = trial.measure(*timing)
        figures[_LOADERS] = float(each)
        details[readings.FILE_SYSTEM], figures[readings.DATA_BYTES] = store.file_system, float(data_bytes)
        session.finish(details, figures)
        while True:  # other nodes may still be measuring
            trial.next_step()
    except (RuntimeError, OSError, EOFError) as error:
        if death := loaders.death():
            raise death from error
        raise


def _real(model: ImageClassifier, settings: Settings, spec: Spec) -> Accelerator:
    from seatrial_workloads.storage.replica import train

    return partial(train, model, settings, backend_of(spec))


class _Trial:
    """Each rank steps in a thread of its own, to the end of the process. The main thread only watches."""

    def __init__(self, loaders: Loaders, accelerator: Accelerator, cold_steps: int, session: Session) -> None:
        self._loaders, self._session, self._ranks = loaders, session, len(loaders.streams)
        self._news: queue.SimpleQueue[tuple[int, Step] | Exception] = queue.SimpleQueue()
        self._stale_before_s = -math.inf
        self._cold_steps, self._go = cold_steps, threading.Event()
        for rank, batches in enumerate(loaders.streams):
            steps = accelerator(filter(self._is_fresh, batches))
            threading.Thread(target=self._play, args=(rank, steps), daemon=True).start()

    def wait_for_go(self) -> None:
        """Idle once the loaders' queues are full, since other nodes may still write their images."""
        self._session.warm(self._until_all_took(self._cold_steps).working_s)
        self._session.wait_for_go(self._session.alive)

    def measure(
        self, settle_s: float, iterations: int, seconds: float
    ) -> tuple[dict[str, str], dict[str, float]]:
        # What was prefetched while other nodes still started would make up for a target that is too slow.
        self._stale_before_s = time.monotonic()
        self._go.set()
        self._until_all_took(1)
        from_s = time.monotonic() + settle_s
        pace, ticks_before = Pace(self._ranks, from_s), None
        while iterations:
            if news := self.next_step():
                pace.add(*news)
            if ticks_before is None and time.monotonic() >= from_s:
                ticks_before = _core_ticks()
            while iterations and (value := pace.take(seconds)) is not None:
                self._session.iteration(value, seconds)
                iterations -= 1
        figures, ticks = pace.figures(), _core_ticks()
        if ticks_before and ticks[1] > ticks_before[1]:
            figures[readings.HOST_BUSY_SHARE] = (ticks[0] - ticks_before[0]) / (ticks[1] - ticks_before[1])
        return pace.details(), figures

    def next_step(self) -> tuple[int, Step] | None:
        """With its rank, if one ends soon. Raises what a rank raised."""
        if self._loaders.progressed():
            self._session.alive()
        try:
            news = self._news.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None
        if isinstance(news, Exception):
            raise news
        return news

    def _until_all_took(self, steps: int) -> Step:
        """Of fresh batches. Gives the last."""
        taken = [0] * self._ranks
        while True:
            if (news := self.next_step()) and news[1].effort.began_at_s >= self._stale_before_s:
                taken[news[0]] += 1
                if min(taken) >= steps:
                    return news[1]

    def _is_fresh(self, batch: Batch) -> bool:
        return batch.effort.began_at_s >= self._stale_before_s

    def _play(self, rank: int, steps: Iterator[Step]) -> None:
        try:
            for number, step in enumerate(steps, 1):
                self._news.put((rank, step))
                if number == self._cold_steps:
                    self._go.wait()
        except Exception as error:
            self._news.put(error)


def _core_ticks() -> tuple[int, int]:
    """Busy, and in all, of the cores that we may use. A wait for I/O is idle time."""
    ours, busy, total = {f"cpu{core}" for core in os.sched_getaffinity(0)}, 0, 0
    for name, *fields in map(str.split, read_text(Path("/proc/stat")).splitlines()):
        if name in ours:
            user, nice, system, idle, io_wait, *others = map(int, fields[:8])
            working = user + nice + system + sum(others)
            busy, total = busy + working, total + working + idle + io_wait
    return busy, total
