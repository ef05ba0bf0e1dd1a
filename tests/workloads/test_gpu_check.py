import subprocess
import sys
from pathlib import Path

import pytest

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
    assert result.stderr.endswith("there are: collectives, links\n")
