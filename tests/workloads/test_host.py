"""Made-up /proc and /sys trees, and this process's real affinity."""

import os
from types import SimpleNamespace

import pytest
import torch

from seatrial_workloads import allocation, host
from seatrial_workloads.host_copy_job import pci_address

GIB = 2**30
CORES = sorted(os.sched_getaffinity(0))
MACHINE = {"proc/meminfo": f"MemTotal: {100 * 2**20} kB\nMemFree: 1 kB\nMemAvailable: {60 * 2**20} kB\n"}


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("files", "spare_gib"),
    [
        ({}, 52),
        ({"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/step/memory.max": "max"}, 52),
        (
            {
                "proc/self/cgroup": "0::/job/step",
                "sys/fs/cgroup/job/step/memory.max": "max",
                "sys/fs/cgroup/job/memory.max": 10 * GIB,
                "sys/fs/cgroup/job/memory.current": 7 * GIB,
                "sys/fs/cgroup/job/memory.stat": f"anon 5\ninactive_file {2 * GIB}",
            },
            4,
        ),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.high": GIB}, 0.75),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/docker/not-mounted-here",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": 2 * GIB,
                "sys/fs/cgroup/memory/memory.usage_in_bytes": 2 * GIB,
            },
            0,
        ),
    ],
)
def test_spare_memory_is_the_least_that_any_limit_leaves(tmp_path, files, spare_gib):
    assert host.spare_memory_bytes(tree(tmp_path, MACHINE | files)) == spare_gib * GIB


@pytest.mark.parametrize(("integrated", "free_gib"), [(0, 90), (1, 20)])
def test_a_card_that_shares_the_hosts_memory_has_only_what_the_host_spares(monkeypatch, integrated, free_gib):
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(is_integrated=integrated)
    )
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (90 * GIB, 96 * GIB))
    monkeypatch.setattr(host, "spare_memory_bytes", lambda: 20 * GIB)
    assert allocation.free_bytes("cuda:0") == free_gib * GIB


@pytest.mark.parametrize(
    ("node", "cores", "bound"),
    [
        (1, f"{CORES[-1]},9000-9003", True),
        (1, "9000-9003", False),  # outside our cpuset
        (-1, CORES[-1], False),
        (1, "", False),
        ("", "", False),
    ],
)
def test_a_worker_moves_to_its_cards_numa_node_where_it_may(tmp_path, monkeypatch, node, cores, bound):
    card = SimpleNamespace(pci_domain_id=0, pci_bus_id=0x1A, pci_device_id=0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    folder = "sys/bus/pci/devices/0000:1a:00.0"
    root = tree(tmp_path, {f"{folder}/numa_node": node, f"{folder}/local_cpulist": cores})
    try:
        found = host.bind_near(pci_address("cuda:0"), root), sorted(os.sched_getaffinity(0))
    finally:
        os.sched_setaffinity(0, CORES)
    assert found == ((1, CORES[-1:]) if bound else (None, CORES))
