"""`seatrial check`, as a prolog would run it."""

import sys

import pytest

from tests.fake_host import FakeHost
from tests.fake_node import FakeNode
from tests.fake_nvml import Code
from tests.rig import named


@pytest.fixture
def node(rig):
    return FakeNode(rig, "node", 4)


def found(node, *arguments):
    words, options = node.check(*arguments)
    return {
        subject.partition("/")[2]: each for subject, each in named(node.rig.json(*words, **options)).items()
    }


def status(node, *arguments, **environment):
    words, options = node.check(*arguments)
    return node.rig.seatrial(*words, environment=options["environment"] | environment).returncode


def test_only_a_current_hardware_fault_fails_a_prolog(node):
    def statuses():
        return [status(node, "--fail-on", level) for level in ("faulty", "warning", "untested")]

    node.xid(0, 13, "pid=7, name=python, Graphics Exception")
    node.nvml.update(1, mig=True)
    node.nvml.update(2, clock_events=0x4, utilization_percent=100, compute_processes={7: 1 << 30})
    assert statuses() == [0, 0, 0]

    (node.root / "dev/kmsg").unlink()
    assert statuses() == [0, 0, 3]

    node.host.set_memory(available_gib=1)
    assert statuses() == [0, 1, 1]

    node.nvml.update(3, clock_events=0x88)
    assert statuses() == [1, 1, 1]

    node.nvml.update(3, clock_events=0x1)
    assert status(node, "--fail-on", "faulty") == 0


def test_it_remembers_cards_and_ports_until_told_to_forget(node):
    assert found(node) == {}
    assert found(node, "--expect-gpus", 8) == {"": ("faulty", "missing")}

    node.nvml.update(1, listed=False, on_bus=False)
    node.host.take_down("mlx5_1")
    assert found(node) == {"gpu1": ("faulty", "missing"), "mlx5_1": ("faulty", "port_down")}
    node.reboot()
    assert found(node) == {"gpu1": ("faulty", "missing"), "mlx5_1": ("faulty", "port_down")}

    assert found(node, "--forget") == {}
    for gpu in (0, 2, 3):
        node.nvml.update(gpu, listed=False, on_bus=False)
    assert set(found(node).values()) == {("faulty", "missing")}


def test_an_xid_holds_from_check_to_check_until_a_reboot(node):
    node.xid(2, 119)
    assert found(node) == found(node) == {"gpu2": ("faulty", "xid")}

    node.reboot()
    assert found(node) == {}


def test_a_driver_hangs_only_if_it_is_known_to_be_quick(node):
    node.nvml.fail(Code.HANG)
    assert found(node, "--timeout", 1) == {"": ("untested", "driver")}

    node.nvml.heal()
    assert found(node) == {}
    node.nvml.fail(Code.HANG)
    assert found(node, "--timeout", 8) == {"": ("faulty", "driver")}


def test_a_broken_installation_drains_nothing(node, tmp_path):
    (tmp_path / "pynvml.py").write_text("raise ImportError('half installed')")

    assert [status(node, *words, PYTHONPATH=str(tmp_path)) for words in ((), ("--fail-on", "faulty"))] == [
        3,
        0,
    ]


def test_a_call_that_fails_hides_no_other_fault_and_clears_none(node):
    node.nvml.fail(Code.UNKNOWN, "nvmlDeviceGetPowerUsage", gpu=0)
    node.nvml.update(0, clock_events=0x88)
    node.nvml.update(1, remap_failed=True)
    words, options = node.check()

    def faults():
        findings = node.rig.json(*words, **options)["findings"]
        return {(each["subject"][-4:], each["kind"]) for each in findings if each["state"] == "faulty"}

    assert faults() == {("gpu0", "power_brake"), ("gpu1", "row_remap")}
    node.nvml.fail(Code.UNKNOWN, "nvmlDeviceGetCurrentClocksEventReasons", gpu=0)
    node.nvml.update(1, mig=True, remapped_rows_corrected=None)
    assert faults() == {("gpu0", "power_brake"), ("gpu1", "row_remap")}


def test_trouble_with_its_own_state_drains_nothing(node, rig):
    assert status(node, "--fail-on", "faulty", SEATRIAL_HOME="/proc/nowhere") == 0

    rig.state.mkdir(parents=True, mode=0o700)
    for content in ("{", '{"version": 1, "boot": "", "probes": {"kernel log": [{"tallies": 5}, 5]}}'):
        (rig.state / "check.json").write_text(content)
        node.nvml.update(0, remap_failed=True)
        assert found(node) == {"gpu0": ("faulty", "row_remap")}


def test_with_no_gpu_it_checks_the_rest_and_loads_neither_torch_nor_grpc(rig, tmp_path):
    host = FakeHost(tmp_path / "root")
    host.turn_read_only()
    command = (sys.executable, "-X", "importtime", "-m", "seatrial_cli")
    result = rig.seatrial("check", "--system-root", host.root, command=command)

    assert result.returncode == 1
    assert "has no NVIDIA GPU: the rest of it was checked" in result.stdout
    assert "/data" in result.stdout
    assert not {"torch", "grpc"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
