import asyncio
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from seatrial_agent.probes.machine import Machine
from tests.fake_nvml import FakeNvml, Link

SCRIPT = Path(__file__).resolve().parents[2] / "benchmarks" / "gpu_check.py"

pytestmark = pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="this machine has a GPU")


def gpu_check(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, timeout=120)


def test_with_no_gpu_nothing_passes():
    result = gpu_check()
    assert (result.returncode, result.stdout.split(".")[0]) == (3, "No GPU on this machine")


def test_a_check_runs_on_cpu_devices_and_says_so():
    result = gpu_check("--cpu", "--only", "matmul fp32")
    remark, _, row = result.stdout.splitlines()
    assert (result.returncode, row.split()[:3]) == (0, ["matmul", "fp32", "ok"])
    assert "says nothing of the CUDA path" in remark


def test_a_part_holds_only_its_own_checks():
    result = gpu_check("--cpu", "--part", "links", "--only", "matmul")
    assert result.returncode == 2
    assert result.stderr.endswith("there are: collectives, links, NVLink bytes\n")


@pytest.fixture
def fake(tmp_path, monkeypatch):
    fake = FakeNvml(tmp_path / "node", gpus=2)
    for name, value in fake.environment.items():
        monkeypatch.setenv(name, value)
    return fake


@pytest.fixture
def bench(fake, monkeypatch):
    """Over pretend cards, whose counters rise with each copy. PCIe's wrap as they do."""
    monkeypatch.syspath_prepend(SCRIPT.parent)
    from gpu_checks.bench import COPY_BYTES, Bench

    class PretendBench(Bench):
        def load(self):
            return nullcontext()

        @contextmanager
        def copier(self, peer=None):
            def copy(way):
                way = {"send": "sent", "receive": "received"}[way]
                name, size = (
                    (f"nvlink_{way}_kib", COPY_BYTES >> 10) if peer else (f"pcie_{way}_bytes", COPY_BYTES)
                )
                fake.update(0, **{name: getattr(fake.gpus[0], name) + size})

            yield copy

    fake.update(0, compute_processes={4_000_000: 1 << 20}, pcie_sent_bytes=2**32 - 1)
    with asyncio.Runner() as runner:
        machine = Machine(system_root=fake.system_root)
        inventory = runner.run(machine.inventory())
        yield PretendBench(
            runner, machine, inventory, inventory.devices, time.monotonic() + 120, fake.system_root
        )
        runner.run(machine.close())


def test_the_nvml_checks_pass_sound_cards_and_fail_a_counter_that_stands_still(fake, bench, monkeypatch):
    from gpu_checks import counters, discovery, older_forms
    from gpu_checks.bench import CheckFailed

    fake.set_links(0, Link.ASLEEP, 5)
    fake.take_calls()
    assert ";" not in older_forms.check_older_forms(bench)  # nothing was left out
    older = ("Temperature", "CurrentClocksThrottleReasons", "MemoryInfo", "GpuFabricInfo", "NvLinkState")
    assert {f"nvmlDeviceGet{name}" for name in (*older, "ComputeRunningProcesses_v2")} <= set(
        fake.take_calls()
    )

    for check in (counters.check_pcie_bytes, counters.check_nvlink_bytes):
        assert check(bench) == "1.00 sent, 1.00 received for each byte copied"
    assert "index 1" in discovery.check_selection(bench)
    assert "/dev/nvidia0" in discovery.check_visibility(bench)
    assert "same cards" in discovery.check_new_child(bench)

    monkeypatch.setattr(counters, "POWER_SETTLING_S", 0)
    monkeypatch.setattr(counters, "POWER_GAP_S", 0)
    with pytest.raises(CheckFailed, match=r"^0 W by the energy counter, 69 W by"):
        counters.check_energy(bench)
