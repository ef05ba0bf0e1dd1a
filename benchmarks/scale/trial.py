"""One fleet against one server, on loopback, and the figures of it."""

import contextlib
import gc
import subprocess
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from seatrial_analysis.errors import InputError
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run
from seatrial_cli.endpoints import read_access
from seatrial_collector.evidence.run import gather
from seatrial_collector.store.opening import connect_reader
from seatrial_collector.store.reader import reading
from seatrial_proto.client import Client
from seatrial_simulator.fleet import node_names
from tests.rig import Rig, wait_for

GPUS_PER_NODE = 8
_CRASHES = 200
_SETTLE_S = 10
_NODES_PER_PROCESS = 1024

Load = dict[str, subprocess.Popen[str]]  # the generator of each node


@dataclass
class Figures:
    cores: float = 0.0
    load_cores: float = 0.0
    frames_per_s: float = 0.0
    early_mb: float = 0.0
    late_mb: float = 0.0
    peak_mb: float = 0.0
    event_p50_s: float = 0.0
    event_p99_s: float = 0.0
    median_s: float = 0.0
    judge_s: float = 0.0
    read_s: float = 0.0
    rejudge_call_s: float = 0.0
    longest_gap_s: float = 0.0
    run_mb_per_gpu_day: float = 0.0
    idle_mb_per_gpu_day: float = 0.0
    rejoin_s: float = 0.0


@contextlib.contextmanager
def _child(script: str, *arguments: object) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, str(Path(__file__).with_name(script)), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def _fleet(join_file: Path, nodes: int) -> Iterator[Load]:
    names = node_names(nodes)
    with contextlib.ExitStack() as stack:
        shares = [names[start : start + _NODES_PER_PROCESS] for start in range(0, nodes, _NODES_PER_PROCESS)]
        children = [stack.enter_context(_child("load.py", join_file, *share)) for share in shares]
        yield {name: child for child, share in zip(children, shares, strict=True) for name in share}


@contextlib.contextmanager
def _metering(figures: Figures, server: int, load: Load, frames: Callable[[], int]) -> Iterator[None]:
    def cpu_s(pid: int) -> float:
        return sum(psutil.Process(pid).cpu_times()[:2])

    def read() -> np.ndarray:
        return np.array(
            [time.monotonic(), cpu_s(server), sum(cpu_s(each.pid) for each in set(load.values()))]
        )

    frames_before, before = frames(), read()
    yield
    seconds, *used_s = read() - before
    figures.cores, figures.load_cores = (each / seconds for each in used_s)
    figures.frames_per_s = (frames() - frames_before) / seconds


def _query(store: Path, query: str, *values: object) -> list[tuple]:
    with contextlib.closing(connect_reader(store)) as db:
        return db.execute(query, values).fetchall()


def _store_mb(store: Path) -> float:
    return _query(store, "SELECT page_count * page_size / 1e6 FROM pragma_page_count, pragma_page_size")[0][0]


def _memory_mb(pid: int, field: str = "VmRSS") -> float:
    words = Path(f"/proc/{pid}/status").read_text().split()
    return int(words[words.index(f"{field}:") + 1]) * 1024 / 1e6


def try_bare(folder: Path, nodes: int, seconds: float) -> Figures:
    figures = Figures()

    def frames() -> int:
        return _query(folder / "bare.db", "SELECT max(rowid) FROM frames")[0][0]

    with _child("bare.py", folder) as server, _fleet(folder / "bare.toml", nodes) as load:
        time.sleep(_SETTLE_S)
        with _metering(figures, server.pid, load, frames):
            time.sleep(seconds)
        figures.peak_mb = _memory_mb(server.pid, "VmHWM")
    return figures


def try_collector(folder: Path, nodes: int, seconds: float, iterations: int) -> Figures:
    figures = Figures()
    per_gpu_day = 86_400 / GPUS_PER_NODE
    with contextlib.closing(Rig(folder)) as rig:
        collector, store = rig.collector("--listen", "127.0.0.1:0"), rig.state / "seatrial.db"
        endpoint = read_access(str(rig.state / "operator.toml")).endpoint
        with _fleet(rig.state / "join.toml", nodes) as load, Client(endpoint) as client:

            def frames(table: str = "task_frames") -> int:
                return _query(store, f"SELECT coalesce(max(rowid), 0) FROM {table}")[0][0]

            time.sleep(_SETTLE_S)
            size_mb, count = _store_mb(store), frames("routine_frames")
            time.sleep(_SETTLE_S)
            grown = (_store_mb(store) - size_mb) / (frames("routine_frames") - count)
            figures.idle_mb_per_gpu_day = grown * per_gpu_day

            timing = (
                f"iterations = {iterations}\niteration_seconds = {seconds / iterations}\nwarmup_seconds = 1"
            )
            run = client.start_run(f'[[stages]]\nworkload = "matmul"\n[stages.parameters]\n{timing}').id
            heard: dict[str, float] = {}
            watcher = threading.Thread(target=_watch, args=(client, run, heard), daemon=True)
            watcher.start()
            threading.Thread(target=_watch_fleet, args=(client,), daemon=True).start()
            wait_for(lambda: client.runs()[0].stages[0].fraction > 0.02, "the run to measure", 600)
            size_mb, count, figures.early_mb = _store_mb(store), frames(), _memory_mb(collector.pid)
            with _metering(figures, collector.pid, load, frames):
                crashed = _crash_cards(load, 0.92 * seconds)
            figures.late_mb = _memory_mb(collector.pid)
            figures.run_mb_per_gpu_day = (_store_mb(store) - size_mb) / (frames() - count) * per_gpu_day
            watcher.join()
            delays = [heard[node] - moment for node, moment in crashed.items()]
            figures.event_p50_s, figures.event_p99_s = np.percentile(delays, [50, 99])

            _time_judging(figures, client, store, run)
            figures.peak_mb = _memory_mb(collector.pid, "VmHWM")
            collector.kill()
            collector.wait()
            rig.collector("--listen", rig.addresses[0])
            began_s = time.monotonic()
            query = "SELECT count(DISTINCT node) FROM routine_frames WHERE id > ?"
            count = frames("routine_frames")
            while _query(store, query, count)[0][0] < nodes:
                assert time.monotonic() - began_s < 300, "not every node came back"
                time.sleep(0.5)
            figures.rejoin_s = time.monotonic() - began_s
        _time_analysis(figures, store, run, iterations)
    return figures


def _watch(client: Client, run: int, heard: dict[str, float]) -> None:
    for update in client.watch(run):
        for event in update.events:
            heard[event.partition("/")[0]] = time.monotonic()


def _watch_fleet(client: Client) -> None:
    """As a dashboard does."""
    with contextlib.suppress(InputError):
        for _ in client.watch_fleet():
            pass


def _crash_cards(load: Load, seconds: float) -> dict[str, float]:
    """Spread over that time. Returns when each crashed."""
    victims = list(load)[:: max(1, len(load) // _CRASHES)][:_CRASHES]
    for name in victims:
        print(name, file=load[name].stdin, flush=True)
        time.sleep(seconds / len(victims))
    return {
        name: float(moment) for name, moment in (load[each].stdout.readline().split() for each in victims)
    }


def _time_judging(figures: Figures, client: Client, store: Path, run: int) -> None:
    """Through the collector, while every node goes on sending."""
    time.sleep(_SETTLE_S)
    began_at = time.time()
    client.run(run, rule="robust")
    figures.rejudge_call_s = time.time() - began_at
    time.sleep(2)
    moments = _query(
        store, "SELECT received_at FROM routine_frames WHERE received_at > ? ORDER BY 1", began_at - 1
    )
    figures.longest_gap_s = float(np.diff(np.ravel(moments)).max())


def _time_analysis(figures: Figures, store: Path, run: int, iterations: int) -> None:
    def least_s(work: Callable[[], object]) -> float:
        return min(
            timeit.repeat(work, "gc.enable()", time.process_time, repeat=3, number=1, globals={"gc": gc})
        )

    with reading(store) as reader:
        evidence = gather(reader, reader.run(run), Rule.ROBUST, in_progress=False)
        figures.read_s = least_s(lambda: gather(reader, reader.run(run), Rule.ROBUST, in_progress=False))
    (group,) = evidence.stages[0].groups
    array = np.stack([np.resize(unit.attempts[0].values, iterations) for unit in group.units])
    figures.median_s = min(least_s(lambda axis=axis: np.median(array, axis=axis)) for axis in (0, 1))
    figures.judge_s = least_s(lambda: judge_run(evidence))
