"""Inventory and telemetry, through the real pynvml and the fake library."""

import ctypes.util
import shutil
import time
from dataclasses import replace

import pytest

from seatrial_analysis.errors import InputError
from seatrial_analysis.inventory import Device, DeviceKind, DeviceProblem, DriverProblem
from seatrial_analysis.telemetry import DeviceSample
from tests.fake_nvml import MIB, Code, make_gpu


def uuids(things):
    return [thing.uuid for thing in things]


def problems(inventory):
    return [device.problem for device in inventory.devices]


def test_healthy_cards_are_described_and_sampled_in_full(make_fake, probe):
    fake = make_fake(8)
    fake.update(1, utilization_percent=97, memory_used_bytes=5 * MIB, ecc_corrected=3, pcie_replays=7)
    fake.update(1, compute_processes={41: MIB, 42: None}, clock_events=0x84)
    fake.update(1, memory_activity_percent=61, pcie_sent_bytes=11, pcie_received_bytes=12)
    fake.update(1, nvlink_sent_kib=100, nvlink_received_kib=2**40)
    machine, card = probe(fake), fake.gpus[1]

    inventory = machine.inventory()
    assert inventory.devices[1] == Device(
        uuid=card.uuid,
        kind=DeviceKind.GPU,
        model="NVIDIA H100 80GB HBM3",
        serial=card.serial,
        pci="0000:28:00.0",
        memory_bytes=81559 * MIB,
        compute_capability="9.0",
        vbios="96.00.99.00.01",
        power_limit_w=700.0,
    )
    assert inventory.pci_gpus == tuple(device.pci for device in inventory.devices)
    assert (inventory.hidden_pci_gpus, inventory.driver_problem) == ((), None)
    assert (
        inventory.versions.items()
        >= {"driver": "580.105.08", "cuda": "13.0", "nvml": "13.580.105.08"}.items()
    )
    assert inventory.versions.keys() >= {"torch", "transformers", "python", "kernel", "seatrial"}

    before_s = time.monotonic()
    frame = machine.sample()
    assert before_s <= frame.monotonic_s <= time.monotonic()
    assert (frame.error, uuids(frame.devices)) == (None, uuids(fake.gpus))
    assert frame.devices[1] == DeviceSample(
        uuid=card.uuid,
        utilization_percent=97,
        memory_used_bytes=5 * MIB,
        temperature_c=29,
        memory_temperature_c=37,
        power_w=68.57,
        energy_j=81_234_567.0,
        sm_clock_mhz=345,
        memory_clock_mhz=2619,
        clock_events=0x84,
        ecc_corrected=3,
        ecc_uncorrected=0,
        pcie_generation=5,
        pcie_width=16,
        pcie_replays=7,
        process_count=2,
        memory_activity_percent=61,
        pcie_sent_bytes=11,
        pcie_received_bytes=12,
        nvlink_sent_bytes=102_400,
        nvlink_received_bytes=2**50,
    )


def test_devices_are_in_pci_order_whatever_the_index(make_fake, probe):
    addresses = ["10000:01:00.0", "000a:00:00.0", "0000:db:00.0", "0000:1a:00.0"]
    fake = make_fake([make_gpu(index, pci=address) for index, address in enumerate(addresses)])
    assert [device.pci for device in probe(fake).inventory().devices] == addresses[::-1]


def test_unsupported_is_neither_zero_nor_a_fault(fake, probe):
    fake.update(0, memory_bytes=None, serial=None, mig=None, memory_temperature_c=None, ecc_corrected=None)
    machine = probe(fake)
    device, sample = machine.inventory().devices[0], machine.sample().devices[0]
    assert (device.memory_bytes, device.serial, device.problem) == (None, None, None)
    assert (sample.memory_used_bytes, sample.memory_temperature_c, sample.ecc_corrected) == (None, None, None)
    assert (sample.ecc_uncorrected, sample.utilization_percent, sample.error) == (0, 0, None)

    fake.fail(Code.NOT_SUPPORTED, gpu=0)
    assert machine.sample().devices[0] == DeviceSample(device.uuid)
    assert machine.busy_devices() == {}


def test_a_failed_reading_is_marked_and_not_repeated_from_before(fake, probe):
    fake.update(2, utilization_percent=100)
    machine = probe(fake)
    assert machine.sample().devices[2].utilization_percent == 100
    fake.fail(Code.UNKNOWN, "nvmlDeviceGetUtilizationRates", gpu=2)
    fake.fail(Code.UNKNOWN, "nvmlDeviceGetMemoryInfo", gpu=2)
    sample = machine.sample().devices[2]
    assert (sample.utilization_percent, sample.temperature_c) == (None, 29)
    assert sample.error == "nvmlDeviceGetUtilizationRates failed: Unknown Error"
    assert problems(machine.inventory()) == [None] * 4


def test_each_card_has_its_own_eligibility(make_fake, probe):
    fake = make_fake(5)
    fake.update(1, mig=True)
    fake.update(2, compute_mode=2)
    fake.fail(Code.NO_PERMISSION, "nvmlDeviceGetMemoryInfo", gpu=3)
    fake.fail(Code.RESET_REQUIRED, "nvmlDeviceGetEnforcedPowerLimit", gpu=4)
    machine = probe(fake)
    inventory = machine.inventory()
    assert problems(inventory) == [None, "mig", "prohibited", "no_permission", "fault"]
    assert all(device.problem_detail for device in inventory.devices[1:])
    samples = machine.sample().devices
    assert [(sample.utilization_percent, sample.error) for sample in samples[:2]] == [(0, None), (None, None)]


@pytest.mark.parametrize("code", [Code.GPU_IS_LOST, Code.UNKNOWN])
def test_a_lost_card_keeps_its_identity_and_hides_no_other(fake, probe, code):
    machine = probe(fake)
    before = machine.inventory()
    fake.fail(code, gpu=1)
    lost = machine.inventory().devices[1]
    assert lost.problem is DeviceProblem.FAULT
    assert replace(lost, problem=None, problem_detail="") == before.devices[1]
    samples = machine.sample().devices
    assert [bool(sample.error) for sample in samples] == [False, True, False, False]
    assert [sample.temperature_c for sample in samples] == [29, None, 29, 29]
    fake.heal()
    assert machine.inventory() == before


def test_a_card_lost_from_the_start_shows_only_on_the_bus_until_it_returns(fake, probe):
    fake.fail(Code.GPU_IS_LOST, gpu=1)
    machine = probe(fake)
    inventory = machine.inventory()
    assert uuids(inventory.devices) == uuids(fake.gpus[i] for i in (0, 2, 3))
    assert (len(inventory.pci_gpus), inventory.hidden_pci_gpus, inventory.driver_problem) == (4, (), None)
    fake.heal()
    assert uuids(machine.inventory().devices) == uuids(fake.gpus)


def test_a_card_that_leaves_the_bus_is_a_fault_until_it_returns(fake, probe):
    machine = probe(fake)
    before = machine.inventory()
    fake.update(3, on_bus=False, listed=False)
    inventory = machine.inventory()
    assert (problems(inventory), len(inventory.pci_gpus)) == ([None, None, None, "fault"], 3)
    assert machine.sample().devices[3].error == "the driver no longer lists this GPU"
    fake.update(3, on_bus=True, listed=True)
    assert machine.inventory() == before


def test_a_missing_card_is_looked_for_again(fake, probe, until):
    fake.update(3, listed=False)
    machine = probe(fake, poll_timeout_s=0.02, start_timeout_s=60)
    until(lambda: len(machine.inventory().devices) == 3)
    fake.update(3, listed=True)
    until(lambda: len(machine.inventory().devices) == 4)


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        (Code.LIBRARY_NOT_FOUND, DriverProblem.NOT_INSTALLED),
        (Code.DRIVER_NOT_LOADED, DriverProblem.NOT_LOADED),
        (Code.VERSION_MISMATCH, DriverProblem.VERSION_MISMATCH),
        (Code.NO_PERMISSION, DriverProblem.NO_PERMISSION),
        (Code.UNKNOWN, DriverProblem.FAILED),
        (Code.CRASH, DriverProblem.FAILED),
    ],
)
def test_a_driver_that_will_not_start_is_reported_with_no_cpu_fallback(
    fake, probe, nvml_children, code, problem
):
    fake.fail(code, "nvmlInit")
    machine = probe(fake, cpu_devices=1)
    inventory = machine.inventory()
    assert (inventory.devices, inventory.driver_problem) == ((), problem)
    assert (len(inventory.pci_gpus), inventory.hidden_pci_gpus) == (4, ())
    frame = machine.sample()
    assert frame.error in inventory.driver_problem_detail
    assert frame.host.memory_total_bytes > 0
    assert nvml_children() == []
    fake.heal()
    assert problems(machine.inventory()) == [None] * 4
    assert machine.sample().error is None


@pytest.mark.skipif(bool(ctypes.util.find_library("nvidia-ml")), reason="this machine has the real library")
def test_a_library_that_is_really_absent(fake, probe, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    inventory = probe(fake).inventory()
    assert inventory.driver_problem is DriverProblem.NOT_INSTALLED
    assert "kernel module 580.105.08 is loaded" in inventory.driver_problem_detail


def test_a_driver_that_lists_no_card_is_a_problem(make_fake, probe):
    machine = probe(make_fake([make_gpu(0, listed=False)]))
    inventory = machine.inventory()
    assert (inventory.devices, inventory.driver_problem) == ((), DriverProblem.FAILED)
    assert machine.sample().error == inventory.driver_problem_detail


def test_cards_that_a_sandbox_keeps_off_the_bus_are_used(fake, probe):
    shutil.rmtree(fake.system_root)
    machine = probe(fake)
    inventory = machine.inventory()
    assert (uuids(inventory.devices), inventory.pci_gpus) == (uuids(fake.gpus), ())
    fake.fail(Code.DRIVER_NOT_LOADED)
    inventory = machine.inventory()
    assert (inventory.devices, inventory.driver_problem) == ((), DriverProblem.NOT_LOADED)


def test_an_old_driver_falls_back_to_older_functions(make_fake, probe):
    fake = make_fake(1, old_driver=True)
    fake.update(0, compute_processes={7: MIB})
    machine = probe(fake)
    assert machine.inventory().versions["cuda"] == "11.4"
    sample = machine.sample().devices[0]
    assert (sample.temperature_c, sample.clock_events, sample.process_count, sample.error) == (29, 1, 1, None)
    assert sample.memory_used_bytes == 480 * MIB


def test_an_old_pynvml_does_not_limit_the_sample(fake, probe, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import pynvml\ndel pynvml.nvmlDeviceGetTemperatureV, pynvml.nvmlDeviceGetCurrentClocksEventReasons\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    sample = probe(fake).sample().devices[0]
    assert (sample.temperature_c, sample.clock_events, sample.error) == (29, 1, None)


def test_chosen_cards_stay_the_same_when_indices_shift(fake, probe):
    machine = probe(fake, only_gpus=["1", fake.gpus[3].uuid.upper()])
    inventory = machine.inventory()
    chosen = [fake.gpus[1].uuid, fake.gpus[3].uuid]
    assert uuids(inventory.devices) == chosen
    assert inventory.hidden_pci_gpus == (fake.gpus[0].pci, fake.gpus[2].pci)
    fake.update(2, compute_processes={7: MIB})
    fake.update(0, listed=False, on_bus=False)
    assert uuids(machine.inventory().devices) == uuids(machine.sample().devices) == chosen
    assert machine.busy_devices() == {}


@pytest.mark.parametrize("name", ["4", "GPU-1234", "-1"])
def test_an_unknown_choice_is_an_input_error(fake, probe, name):
    machine = probe(fake, only_gpus=["0", name])
    with pytest.raises(InputError, match=f"unknown GPU '{name}': this machine has 0 "):
        machine.inventory()
    assert "unknown GPU" in machine.sample().error


def test_a_chosen_card_that_is_lost_is_missing_and_not_a_typing_error(fake, probe):
    fake.fail(Code.GPU_IS_LOST, gpu=1)
    inventory = probe(fake, only_gpus=["0", "1"]).inventory()
    assert uuids(inventory.devices) == [fake.gpus[0].uuid]
    assert inventory.hidden_pci_gpus == (fake.gpus[2].pci, fake.gpus[3].pci)
    assert len(probe(fake, only_gpus=["0"]).inventory().hidden_pci_gpus) == 3
