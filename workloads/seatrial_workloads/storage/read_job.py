"""A node's part in a trial of reads. All is timed from the word go, so that nodes stay in step."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import psutil

from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.readings import ReadSetting
from seatrial_workloads.storage.core_wait import core_wait_figure
from seatrial_workloads.storage.read_meter import Latencies
from seatrial_workloads.storage.reader import Layout, Reader, Tally
from seatrial_workloads.storage.readers import Readers
from seatrial_workloads.storage.session import Session
from seatrial_workloads.storage.store import Store
from seatrial_workloads.workload import Settings

_LEAD_SECONDS = 0.01  # for all readers to learn when a window opens
_LEAST_SLOT_SHARE = 0.2  # with less left of its slot, a setting is not measured
_FILLING_SLOT_SHARE = 0.4
_CACHE_MEMORY_SHARE = 0.25
_PERCENTS = {names.LATENCY_P50_S: 50, names.LATENCY_P95_S: 95, names.LATENCY_P99_S: 99}


@dataclass(frozen=True, slots=True)
class Measured:
    figures: dict[str, float]
    doubt: str  # why it may not have been as cold, or as cached, as its setting says


class ReadJob:
    def __init__(self, readers: Readers, session: Session) -> None:
        self._readers, self._session = readers, session

    def headline(self, setting: ReadSetting, settings: Settings) -> tuple[float, Measured]:
        """Warms up, and sends the iterations. Gives also the time at which the last was due."""
        readers, iterations, seconds = self._readers, settings["iterations"], settings["iteration_seconds"]
        stays = self._evict(setting)
        self._session.warm(seconds)  # and idle, since other nodes may still write
        go_s = self._session.wait_for_go(lambda: readers.poll(0))
        readers.begin_at(begin_s := go_s + _LEAD_SECONDS + settings["warmup_seconds"])
        readers.start(Reader.read, setting, iterations, seconds, count=setting.threads)
        read_bytes = 0.0
        for number in range(1, iterations + 1):
            window_bytes = readers.next_window_bytes()
            self._session.iteration(window_bytes / seconds / 1e9, seconds, begin_s + number * seconds)
            read_bytes += window_bytes
        rate = read_bytes / (iterations * seconds)
        measured = _measured(setting, rate, tallies := readers.answers(), stays)
        measured.figures.update(core_wait_figure([tally.core_wait_share for tally in tallies]))
        return begin_s + iterations * seconds, measured

    def slot(self, setting: ReadSetting, opens_s: float, slot_s: float) -> Measured | None:
        """None if reads of an earlier setting, or getting the cache ready, took most of the slot."""
        readers, closes_s = self._readers, opens_s + slot_s
        self._wait_until(opens_s)
        latest_s, stays = closes_s - _LEAST_SLOT_SHARE * slot_s - _LEAD_SECONDS, ""
        if time.monotonic() > latest_s:
            return None
        if setting.cached:
            most_bytes = int(psutil.virtual_memory().available * _CACHE_MEMORY_SHARE / setting.threads)
            until_s = opens_s + _FILLING_SLOT_SHARE * slot_s
            readers.call(Reader.fill_cache, setting, until_s, most_bytes, count=setting.threads)
        else:
            stays = self._evict(setting)
        if (now_s := time.monotonic()) > latest_s:
            return None
        seconds = closes_s - now_s - _LEAD_SECONDS
        readers.begin_at(now_s + _LEAD_SECONDS)
        tallies = readers.call(Reader.read, setting, 1, seconds, count=setting.threads)
        return _measured(setting, readers.next_window_bytes() / seconds, tallies, stays)

    def _evict(self, setting: ReadSetting) -> str:
        return max(self._readers.call(Reader.evict, setting.mode))

    def _wait_until(self, until_s: float) -> None:
        while (left_s := until_s - time.monotonic()) > 0:
            self._readers.poll(min(left_s, 0.1))


def run_reads(
    headline: ReadSetting,
    sweep: Sequence[ReadSetting],
    settings: Settings,
    place: str,
    store: Store,
    session: Session,
) -> None:
    blocks = [kib << 10 for kib in settings["blocks_kib"]]
    layout = Layout.plan(place, settings["data_mib"] << 20, max(settings["threads"]), max(blocks))
    store.require_space(layout.data_bytes, layout.files)
    store.expect(layout.data_bytes, settings.get("client_cache_mib"))
    details = {names.ENGINE: "python", names.FILE_SYSTEM: store.file_system}
    with Readers(store, layout, session.alive) as readers:
        readers.call(Reader.write)
        if any(setting.mode == "direct" for setting in (headline, *sweep)):
            probe = ReadSetting("direct", "sequential", min(blocks), 1)
            if refusal := readers.call(Reader.direct_refusal, probe, count=1)[0]:
                details[names.DIRECT_REFUSED] = refusal
                headline = replace(headline, mode="buffered") if headline.mode == "direct" else headline
        job = ReadJob(readers, session)
        ended_s, measured = job.headline(headline, settings)
        details[names.HEADLINE] = replace(headline, cached=bool(measured.doubt)).key
        if measured.doubt:
            details[names.CACHED] = measured.doubt
        figures = measured.figures | {names.DATA_BYTES: float(layout.data_bytes)}
        slot_s, unswept = settings["setting_seconds"], 0
        for number, setting in enumerate(sweep):
            if setting.mode == "direct" and names.DIRECT_REFUSED in details:
                continue
            swept = job.slot(setting, ended_s + number * slot_s, slot_s)
            if swept is None or (setting.cached and swept.doubt):
                unswept += 1
                continue
            key = replace(setting, cached=setting.cached or bool(swept.doubt)).key
            figures |= {f"{key}/{name}": value for name, value in swept.figures.items()}
        if unswept:
            figures[names.UNSWEPT_SETTINGS] = float(unswept)
    session.finish(details, figures)


def _measured(setting: ReadSetting, bytes_per_s: float, tallies: Sequence[Tally], stays: str) -> Measured:
    latencies = Latencies()
    for tally in tallies:
        latencies.merge(tally.latencies)
    figures = {names.GB_S: bytes_per_s / 1e9, names.IOPS: bytes_per_s / setting.block_bytes}
    figures |= {name: latencies.percentile_s(percent) for name, percent in _PERCENTS.items()}
    return Measured(figures, stays or max(tally.doubt for tally in tallies))
