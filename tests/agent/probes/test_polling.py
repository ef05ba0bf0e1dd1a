"""What a poll asks of NVML, and what comes with it: vitals, byte counters, processes and the wait."""

import asyncio
import ctypes
import itertools

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_agent.probes.gpus import Gpus
from seatrial_agent.probes.nvml import layouts
from seatrial_agent.probes.nvml.failure import DriverFailure
from seatrial_agent.probes.nvml.sample_reader import Unwrapped
from tests.fake_nvml import MIB, Code

PERIOD = "seatrial_agent.probes.gpus._VITALS_PERIOD_S"


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def gpus(fake, run):
    gpus = Gpus(only_gpus=None, system_root=fake.system_root, poll_timeout_s=60, start_timeout_s=60)
    yield gpus
    run(gpus.close())


def test_vitals_come_with_the_first_sample_and_then_when_due(fake, gpus, run, monkeypatch):
    monkeypatch.setattr(PERIOD, 3600)
    uuids = [gpu.uuid for gpu in fake.gpus]
    run(gpus.inventory())
    assert gpus.vitals() == {}
    run(gpus.sample())
    fake.update(0, recovery_action=1)
    fake.fail(Code.GPU_IS_LOST, gpu=3)
    run(gpus.sample())
    assert {uuid: each.recovery_action for uuid, each in gpus.vitals().items()} == dict.fromkeys(uuids[:3], 0)

    fake.fail(Code.CRASH, "nvmlDeviceGetPowerUsage")
    with pytest.raises(DriverFailure):
        run(gpus.sample())
    assert (gpus.vitals(), run(gpus.processes())) == ({}, None)
    fake.heal()
    run(gpus.inventory())
    run(gpus.sample())
    assert [gpus.vitals()[uuid].recovery_action for uuid in uuids] == [1, 0, 0, 0]


def test_what_is_fixed_or_unsupported_is_not_asked_again(fake, gpus, run, monkeypatch):
    monkeypatch.setattr(PERIOD, 0)
    for place in range(4):
        fake.update(place, energy_mj=None, memory_temperature_c=None, nvlinks=None)
    run(gpus.inventory())
    fake.take_calls()
    run(gpus.sample())
    first = fake.take_calls()
    run(gpus.sample())
    second = fake.take_calls()
    once = {"field 82", "field 29", "field 165"} | {
        f"nvmlDeviceGet{name}"
        for name in ("TotalEnergyConsumption", "NvLinkState", "MaxPcieLinkWidth", "EccMode")
    }
    assert once <= first.keys() - second.keys()
    assert (second["nvmlDeviceGetPowerUsage"], second["field 230"]) == (4, 4)
    assert "nvmlDeviceGetPcieThroughput" not in first


def test_byte_counters_rise_through_a_wrap_and_on_blackwell(fake, gpus, run):
    fake.update(
        0, pcie_sent_bytes=2**32 - 5, compute_capability="10.0", nvlink_sent_kib=7, nvlink_received_kib=9
    )
    run(gpus.inventory())
    run(gpus.sample())
    fake.update(0, pcie_sent_bytes=2**32 + 20)
    fake.fail(Code.UNKNOWN, "field198")
    sample = run(gpus.sample())[0]
    assert (sample.pcie_sent_bytes, sample.pcie_received_bytes, sample.error) == (2**32 + 20, None, None)
    assert (sample.nvlink_sent_bytes, sample.nvlink_received_bytes) == (7168, 9216)


@given(st.lists(st.integers(0, 2**32 - 1)), st.sampled_from([2**32, 2**64]))
def test_unwrapping_restores_the_total(steps, modulus):
    counter, totals = Unwrapped(), list(itertools.accumulate(steps))
    assert [counter.add(total % modulus) for total in totals] == totals


def test_processes_leave_out_a_card_whose_list_cannot_be_read(fake, gpus, run):
    crowd = dict.fromkeys(range(100, 200), MIB)
    fake.update(0, compute_processes={7: MIB}, mps_processes={7: MIB, 8: None}, graphics_processes={9: MIB})
    fake.update(1, compute_processes=crowd, mps_processes=None)
    fake.update(2, compute_processes=None)
    fake.fail(Code.UNKNOWN, "nvmlDeviceGetMPSComputeRunningProcesses", gpu=3)
    run(gpus.inventory())
    assert run(gpus.processes()) == {fake.gpus[0].uuid: [7, 8], fake.gpus[1].uuid: list(crowd)}
    assert [sample.process_count for sample in run(gpus.sample())] == [1, 100, None, 0]


def test_the_wait_counts_for_each_card_of_a_poll_and_not_for_the_start(fake, gpus, run):
    async def scenario():
        fake.fail(Code.HANG, "nvmlInit")
        starting = asyncio.create_task(gpus.inventory())
        while not fake.hung_pids():
            await asyncio.sleep(0.01)
        assert gpus.waiting_s == 0
        fake.heal()
        await starting
        for card in (0, 1):
            fake.fail(Code.HANG, "nvmlDeviceGetRemappedRows", gpu=card)
        sampling = asyncio.create_task(gpus.sample())
        while gpus.waiting_s < 1.1 or len(fake.hung_pids()) < 2:  # longer than two ticks
            assert not sampling.done()
            await asyncio.sleep(0.01)
        fake.fail(Code.NOT_SUPPORTED, "nvmlDeviceGetRemappedRows", gpu=0)
        while gpus.waiting_s >= 0.5:
            await asyncio.sleep(0.01)
        assert not sampling.done()
        fake.heal()
        assert (len(await sampling), gpus.waiting_s) == (4, 0)

    run(scenario())


@pytest.mark.parametrize(
    ("ours", "name"),
    [
        (layouts.Utilization, "c_nvmlUtilization_t"),
        (layouts.MemoryV1, "c_nvmlMemory_t"),
        (layouts.MemoryV2, "c_nvmlMemory_v2_t"),
        (layouts.Temperature, "c_nvmlTemperature_v1_t"),
        (layouts.Margin, "c_nvmlMarginTemperature_v1_t"),
        (layouts.SramStatus, "c_nvmlEccSramErrorStatus_v1_t"),
        (layouts.FabricV1, "c_nvmlGpuFabricInfo_t"),
        (layouts.FabricV2, "c_nvmlGpuFabricInfo_v2_t"),
        (layouts.FabricV3, "c_nvmlGpuFabricInfo_v3_t"),
    ],
)
def test_the_layouts_are_nvidias(ours, name):
    theirs = getattr(pynvml, name)
    members = [member for member, _ in ours._fields_ if member != "counts"]
    assert ctypes.sizeof(ours) == ctypes.sizeof(theirs)
    assert [getattr(ours, m).offset for m in members] == [getattr(theirs, m).offset for m in members]
