"""What the health checks cost, and how soon they tell. All on the fake NVML library, with eight cards.

    python -m benchmarks.health --exporter PATH/TO/nvitop-exporter

Install nvitop-exporter in an environment of its own. Exits with 1 where a target is missed.
"""

import argparse
import contextlib
import random
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.end_to_end.test_idle_checks import OFTEN, OTHER_PID, Card
from tests.fake_node import FAULT_GROUPS, full_node, open_findings
from tests.rig import Rig, is_alive, wait_for

MAX_CORE_SHARE, MAX_MEMORY_MB, MAX_NOTICE_S, MAX_CHECK_S, MAX_YIELD_S = 0.01, 120, 5.0, 2.0, 2.0


def family(pid):
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]


def cpu_s(pid):
    """By the scheduler's own count, which is finer than clock ticks, and with children that have ended."""
    members = family(pid)
    threads = [path for member in members for path in Path(f"/proc/{member.pid}/task").glob("*/schedstat")]
    ended_s = sum(sum(member.cpu_times()[2:4]) for member in members)
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9 + ended_s


def idle_cost(rig, options):
    rig.collector("--listen", "127.0.0.1:0")
    node = full_node(rig, "idle")
    pids = {"agent": rig.agent("idle", "--join", rig.state / "join.toml", fake=node.nvml).pid}
    if options.exporter:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words = ("--interval", 1, "--bind-address", "127.0.0.1", "--port", port, "--hostname", "idle")
        exporter = rig.start(*map(str, words), command=(options.exporter,), environment=node.nvml.environment)
        pids["nvitop-exporter"] = exporter.pid
    node.wait_seen(rig.client())
    began_s, before_s = time.monotonic(), {name: cpu_s(pid) for name, pid in pids.items()}
    time.sleep(options.seconds)
    shares = {
        name: (cpu_s(pid) - before_s[name]) / (time.monotonic() - began_s) for name, pid in pids.items()
    }
    resident_mb = {name: sum(p.memory_info().rss for p in family(pid)) / 1e6 for name, pid in pids.items()}
    for name in pids:
        print(f"idle {name}: {shares[name]:.2%} of a core, {resident_mb[name]:.0f} MB resident")
    ratio = shares["agent"] / shares["nvitop-exporter"] if options.exporter else 0
    print(f"agent / nvitop-exporter: {f'{ratio:.2f}' if ratio else 'not measured: give --exporter'}")
    return shares["agent"] < MAX_CORE_SHARE and resident_mb["agent"] < MAX_MEMORY_MB and ratio < 1


def notice(rig, _):
    rig.collector()
    client, draws, slowest_s = rig.client(), random.Random(0), 0.0
    for group, faults in FAULT_GROUPS.items():
        node = full_node(rig, name := group.replace(" ", "-")).start("--cluster", name).wait_seen(client)
        for fault in faults:
            time.sleep(draws.uniform(0, 2))  # anywhere in the agent's rhythm
            began_s, due = time.monotonic(), (fault.subject(node), fault.kind)
            fault.inject(node)
            wait_for(lambda due=due: due in {each[:2] for each in open_findings(client)}, fault.name)
            print(f"{fault.name:<24} {(took_s := time.monotonic() - began_s):4.1f} s")
            slowest_s = max(slowest_s, took_s)
        node.stop()
    print(f"slowest finding: {slowest_s:.1f} s")
    return slowest_s < MAX_NOTICE_S


def check(rig, _):
    words, options = full_node(rig, "checked").check()
    times_s = []
    for _ in range(7):
        began_s = time.monotonic()
        assert rig.seatrial(*words, **options).returncode == 0
        times_s.append(time.monotonic() - began_s)
    print(f"seatrial check: median {statistics.median(times_s):.2f} s, slowest {max(times_s):.2f} s")
    return max(times_s) < MAX_CHECK_S


def giving_way(rig, _):
    card, draws, times_s = Card(rig, *OFTEN), random.Random(0), []
    card.accept()
    for _ in range(7):
        worker = card.next_worker()
        time.sleep(draws.uniform(0, 1))
        began_s = time.monotonic()
        card.list(OTHER_PID)
        wait_for(lambda worker=worker: not is_alive(worker), "it to give way")
        times_s.append(time.monotonic() - began_s)
        card.list()
    print(f"an idle check gives way: slowest {max(times_s):.2f} s")
    return max(times_s) < MAX_YIELD_S


def main() -> int:
    parts = {part.__name__: part for part in (idle_cost, notice, check, giving_way)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exporter", help="the nvitop-exporter command")
    parser.add_argument("--seconds", type=float, default=120, help="for which the idle cost is measured")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    missed = []
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Rig(folder)) as rig:
            missed += [name] * (not parts[name](rig, options))
    print(f"missed: {', '.join(missed)}" if missed else "all targets met")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
