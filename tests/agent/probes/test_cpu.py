import os
import subprocess
import sys

import pytest

from seatrial_agent.probes.cpu import find_cpu_devices, group_cores
from seatrial_agent.probes.machine import Machine
from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import DeviceKind
from tests.fake_nvml import Code


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def pair_up(root, pairs):
    path = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    write(root, {path.format(core): f"{pair[0]},{pair[1]}" for pair in pairs for core in pair})


@pytest.fixture
def no_gpus(make_fake):
    fake = make_fake(0)
    (fake.system_root / "dev/nvidiactl").unlink()
    return fake


@pytest.mark.parametrize(
    ("allowed", "siblings", "count", "groups"),
    [
        ([3], [], None, [(3,)]),
        ([0, 1], [], None, [(0,), (1,)]),
        ([0, 1], [(0, 1)], None, [(0,), (1,)]),
        ([0, 1], [], 1, [(0, 1)]),
        (range(4), [(0, 2), (1, 3)], None, [(0, 2), (1, 3)]),
        (range(4), [(0, 2), (1, 3)], 4, [(0,), (2,), (1,), (3,)]),
        (range(8), [(n, n + 4) for n in range(4)], None, [(0, 4), (1, 5), (2, 6), (3, 7)]),
        (range(9), [], None, [(0, 1), (2, 3), (4, 5), (6, 7)]),
        (range(6), [(0, 1), (2, 3)], 2, [(0, 1), (4, 5)]),
    ],
)
def test_groups_are_equal_and_keep_siblings_together(tmp_path, allowed, siblings, count, groups):
    pair_up(tmp_path, siblings)
    assert group_cores(allowed, count, tmp_path) == groups


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step",
            "sys/fs/cgroup/job/cpu.max": "250000 100000",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
        },
        {
            "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/abc",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 200000,
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
        },
    ],
)
def test_a_cgroup_quota_limits_the_cores(tmp_path, files):
    write(tmp_path, files)
    assert group_cores(range(64), None, tmp_path) == [(0,), (32,)]
    with pytest.raises(InputError, match="3 CPU devices need 3 cores, and this process may use 2"):
        group_cores(range(64), 3, tmp_path)


def test_identity_follows_the_name_and_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3})
    write(tmp_path, {"proc/cpuinfo": "processor\t: 0\nmodel name\t: AMD EPYC 9654  96-Core"})
    first, other = find_cpu_devices("a", 2, tmp_path), find_cpu_devices("b", 2, tmp_path)
    assert first == find_cpu_devices("a", 2, tmp_path)
    assert len({device.uuid for device in first + other + find_cpu_devices("a", 4, tmp_path)}) == 8
    assert first[0].model == "AMD EPYC 9654 96-Core (2 cores)"


@pytest.mark.parametrize("code", [0, Code.LIBRARY_NOT_FOUND, Code.DRIVER_NOT_LOADED])
def test_a_machine_without_gpus_has_cpu_devices_and_no_child(no_gpus, probe, nvml_children, until, code):
    no_gpus.fail(code, "nvmlInit")
    machine = probe(no_gpus)
    inventory = machine.inventory()
    assert {device.kind for device in inventory.devices} == {DeviceKind.CPU}
    assert (inventory.driver_problem, inventory.pci_gpus, "driver" in inventory.versions) == (None, (), False)

    def measured_frame():
        frame = machine.sample()
        loads = [frame.host.cpu_percent, *(sample.utilization_percent for sample in frame.devices)]
        return None not in loads and all(0 <= load <= 100 for load in loads) and frame

    frame = until(measured_frame)
    assert [sample.uuid for sample in frame.devices] == [device.uuid for device in inventory.devices]
    assert 0 < frame.host.memory_used_bytes < frame.host.memory_total_bytes
    assert (machine.busy_devices(), nvml_children()) == ({}, [])


def test_options_that_do_not_fit_are_input_errors(no_gpus, probe):
    with pytest.raises(InputError, match="100000 CPU devices need"):
        probe(no_gpus, cpu_devices=100_000).inventory()
    with pytest.raises(InputError, match="no NVIDIA GPU"):
        probe(no_gpus, only_gpus=["0"]).inventory()
    for options in ({"cpu_devices": 0}, {"only_gpus": []}, {"poll_timeout_s": 0}):
        with pytest.raises(InputError):
            Machine(**options)


def test_versions_are_read_without_importing_torch():
    script = (
        "import sys, seatrial_agent.readiness, seatrial_agent.probes.machine as machine\n"
        "print('torch' in machine.software_versions(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"
