"""Pretend storage, and the workers that load it. Clients share a server's bandwidth evenly."""

import random
from collections.abc import Sequence

from seatrial_agent.supervisor import TICK_S
from seatrial_analysis.storage import readings
from seatrial_analysis.storage.evidence import CHECKPOINT, READ
from seatrial_analysis.storage.readings import ReadSetting
from seatrial_simulator.cards import Load
from seatrial_simulator.faults import SHARED_STORAGE, Fault, FaultKind
from seatrial_simulator.jobs import PretendWorker
from seatrial_simulator.paces import NOISE
from seatrial_workloads import protocol
from seatrial_workloads.storage.read import WORKLOAD as READS

SHARED, LOCAL = "/simulated/shared", "/simulated/local"
_CLIENT_GB_S, _CACHE_GB_S = 10.0, 60.0
_SERVER_GB_S_PER_NODE = 4.0
_WRITE_SHARE = 0.6  # of the read rate
_REQUEST_S, _THREAD_GB_S = 0.0003, 2.0
_MODE_SHARES = {"direct": 1.0, "get": 0.8, "buffered": 0.9, "mmap": 0.6}
_IMAGES_PER_S = 2500.0  # of a typical card
_DECODE_S_PER_IMAGE = 0.002


class Storage:
    def __init__(self, nodes: int, faults: Sequence[Fault]) -> None:
        self._kept = {each.node: 1 - each.amount for each in faults if each.kind is FaultKind.STORAGE}
        self._server_gb_s = max(_CLIENT_GB_S, _SERVER_GB_S_PER_NODE * nodes) * self._kept.get(
            SHARED_STORAGE, 1
        )
        self._jobs: list[StorageJob] = []
        self._limits: dict[tuple[str, str], float] | None = None

    def join(self, job: "StorageJob") -> None:
        self._jobs.append(job)
        self._limits = None

    def leave(self, job: "StorageJob") -> None:
        self._jobs.remove(job)
        self._limits = None

    def limit_gb_s(self, job: "StorageJob") -> float:
        """What its node can have just now."""
        if self._limits is None:
            self._limits = {}
            for location in {each.location for each in self._jobs}:
                self._share([each for each in self._jobs if each.location == location])
        return self._limits[job.location, job.node]

    def _share(self, jobs: Sequence["StorageJob"]) -> None:
        assert self._limits is not None
        is_local = jobs[0].location.endswith(("/local", "/scratch"))
        paths = {job: _CLIENT_GB_S * (1 if is_local else self._kept.get(job.node, 1)) for job in jobs}
        left_gb_s, ranks = self._server_gb_s, sum(job.ranks for job in jobs)
        for job in sorted(jobs, key=lambda each: min(paths[each], each.wanted_gb_s) / each.ranks):
            limit = paths[job] if is_local else min(paths[job], left_gb_s * job.ranks / ranks)
            self._limits[job.location, job.node] = limit
            left_gb_s, ranks = left_gb_s - min(limit, job.wanted_gb_s), ranks - job.ranks


class StorageJob:
    """All of one node's workers."""

    def __init__(self, workers: Sequence[PretendWorker], storage: Storage, noise: random.Random) -> None:
        self._workers, self._storage, self._noise = workers, storage, noise
        self._workload, self._settings = workers[0].spec.workload, workers[0].spec.settings
        self.node, self.location = workers[0].card.node, self._settings["location"]
        self.ranks = len(workers) * self._settings["ranks"]
        self._image_gb = self._settings.get("image_kib", 0) * 1024 / 1e9
        self.wanted_gb_s = sum(map(self._images_per_s, workers)) * self._image_gb or _CLIENT_GB_S
        self._age_s = self._measured_s = 0.0
        self._limit_gb_s = 0.0
        self._iterations = 0
        self._warm = self._finished = False

    def advance(self, now_s: float) -> None:
        self._age_s += TICK_S
        if self._age_s == TICK_S:
            for worker in self._workers:
                worker.card.load = Load.CORES if self._trains_for_real else None
            self._all_say(protocol.Loaded())
        elif not self._storage.limit_gb_s(self):
            return  # a hung mount
        elif not self._warm and self._age_s > self._settings["warmup_seconds"]:
            self._warm = True
            self._all_say(protocol.Warm(1.0))
        else:
            self._all_say(protocol.Alive())
            if self._warm and not self._finished and all(worker.steps for worker in self._workers):
                self._limit_gb_s = self._limit_gb_s or self._storage.limit_gb_s(self)
                self._measure(now_s)

    @property
    def _trains_for_real(self) -> bool:
        return bool(self._image_gb) and "emulated_step_seconds" not in self._settings

    def _images_per_s(self, worker: PretendWorker) -> float:
        if step_s := self._settings.get("emulated_step_seconds"):
            return float(self._settings["ranks"] * self._settings["batch_size"] / step_s)
        return _IMAGES_PER_S * worker.card.speed

    def _measure(self, now_s: float) -> None:
        planned, seconds = self._settings["iterations"], self._settings["iteration_seconds"]
        self._measured_s += TICK_S
        while self._iterations < min(planned, self._measured_s // seconds):
            self._iterations += 1
            for worker in self._workers:
                worker.say(
                    protocol.Iteration(self._value(worker) * self._noise.gauss(1, NOISE), seconds, now_s)
                )
        if self._iterations == planned:
            self._finished = True
            for worker in self._workers:
                worker.say(self._last_word(worker))

    def _value(self, worker: PretendWorker) -> float:
        if self._workload == READ:
            return self._read_gb_s(READS.headline(self._settings))
        if self._workload == CHECKPOINT:
            return self._limit_gb_s * _WRITE_SHARE
        return self._images_per_s(worker) * min(1.0, self._limit_gb_s / self.wanted_gb_s)

    def _read_gb_s(self, setting: ReadSetting) -> float:
        if setting.cached:
            return _CACHE_GB_S * _MODE_SHARES[setting.mode]
        block_gb, seeks = setting.block_bytes / 1e9, 2 if setting.pattern == "random" else 1
        thread_gb_s = block_gb / (seeks * _REQUEST_S + block_gb / _THREAD_GB_S) * _MODE_SHARES[setting.mode]
        return min(self._limit_gb_s, setting.threads * thread_gb_s)

    def _read_figures(self, setting: ReadSetting, prefix: str) -> dict[str, float]:
        gb_s = self._read_gb_s(setting) * self._noise.gauss(1, NOISE)
        iops = gb_s * 1e9 / setting.block_bytes
        figures = {
            readings.GB_S: gb_s,
            readings.IOPS: iops,
            readings.LATENCY_P50_S: 0.9 * setting.threads / iops,
            readings.LATENCY_P95_S: 1.8 * setting.threads / iops,
            readings.LATENCY_P99_S: 3.0 * setting.threads / iops,
        }
        return {prefix + name: value for name, value in figures.items()}

    def _last_word(self, worker: PretendWorker) -> protocol.Finished:
        settings, details = self._settings, {readings.FILE_SYSTEM: "simulated"}
        if self._workload == READ:
            headline = READS.headline(settings)
            details |= {readings.ENGINE: "simulated", readings.HEADLINE: headline.key}
            figures = {readings.DATA_BYTES: settings["data_mib"] << 20, **self._read_figures(headline, "")}
            for setting in READS.sweep(settings) if settings.get("sweep") else ():
                figures |= self._read_figures(setting, f"{setting.key}/")
        elif self._workload == CHECKPOINT:
            size_bytes = settings["ranks"] * settings["rank_mib"] << 20
            read_s = size_bytes / 1e9 / self._limit_gb_s * self._noise.gauss(1, NOISE)
            figures = {
                readings.DATA_BYTES: size_bytes,
                readings.WRITE_S: read_s / _WRITE_SHARE,
                readings.READ_S: read_s,
            }
        else:
            value = self._value(worker)
            fed = value / self._images_per_s(worker)
            decoding = value * _DECODE_S_PER_IMAGE / (settings["ranks"] * settings["loaders"])
            figures = {
                readings.DATA_BYTES: settings["ranks"] * settings["images"] * settings["image_kib"] << 10,
                readings.GB_S: value * self._image_gb,
                readings.UTILIZATION: 0.995 * fed,
                readings.WAITING_SHARE: 1 - fed,
                readings.READING_SHARE: 0.2 if fed > 0.999 else max(0.2, 1 - decoding),
                readings.HOST_BUSY_SHARE: 0.4 * fed,
            }
        return protocol.Finished(details, figures)

    def _all_say(self, event: protocol.Event) -> None:
        for worker in self._workers:
            worker.say(event)
