"""Memory, slowdown and recovery faults, and what all GPU probes do with cards that say little."""

from dataclasses import replace

import pytest

from seatrial_agent.health.probe import Look, Memory
from seatrial_agent.health.probes.slowdown import Slowdown
from seatrial_agent.probes.vitals import CardVitals
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.telemetry import DeviceSample, Frame
from tests.agent.health.gpu_node import A100, GPU_PROBES, V100
from tests.agent.health.gpu_node import gpu_node as gpu_node
from tests.fake_nvml import Code, Link

FAULTS = {
    "H100": (
        {},
        [
            ({"ecc_uncorrected": 1}, "faulty ecc reset"),
            ({"sram_threshold_exceeded": True}, "faulty ecc replace"),
            ({"remap_pending": True}, "warning row_remap reset"),
            ({"remap_pending": True, "remap_failed": True}, "faulty row_remap replace"),
            ({"remapped_rows_uncorrected": 512}, "faulty row_remap replace"),
            ({"remapped_rows_uncorrected": 7, "remapped_rows_corrected": 3}, None),
            ({"ecc_lifetime_uncorrected": 9, "ecc_lifetime_corrected": 10**6}, None),
            ({"clock_events": 0x4, "utilization_percent": 100, "temperature_c": 87}, None),
            ({"clock_events": 0x1 | 0x2 | 0x10 | 0x100 | 0x200 | 0x400}, None),
            ({"clock_events": 0x88}, "faulty power_brake check_power"),
            ({"clock_events": 0x8}, "faulty slowdown check_power"),
            ({"clock_events": 0x48}, "faulty thermal check_cooling"),
            ({"clock_events": 0x24, "temperature_c": 87}, "faulty thermal check_cooling"),
            ({"clock_events": 0x21}, None),
            ({"clock_events": 0x21, "temperature_c": 87}, "faulty thermal check_cooling"),
            ({"clock_events": 0x20}, "warning thermal check_cooling"),
            ({"temperature_c": 88}, "warning thermal check_cooling"),
            ({"recovery_action": 1}, "faulty recovery reset"),
            ({"recovery_action": 2}, "faulty recovery reboot"),
            ({"recovery_action": 4}, "faulty recovery reset"),
            ({"recovery_action": 99}, "warning recovery check_node"),
        ],
    ),
    "V100": (
        V100 | {"recovery_action": None, "reset_required": False},
        [
            ({"retired_pages_corrected": 40, "retired_pages_uncorrected": 22}, None),
            (
                {"retired_pages_corrected": 40, "retired_pages_uncorrected": 23},
                "faulty retired_pages replace",
            ),
            ({"retirement_pending": True}, "warning retired_pages reboot"),
            (
                {"retirement_pending": True, "retirement_pending_uncorrected": True},
                "faulty retired_pages reboot",
            ),
            ({"temperature_c": 85, "memory_temperature_c": 95}, None),
            ({"temperature_c": 86}, "warning thermal check_cooling"),
            ({"memory_temperature_c": 96}, "warning thermal check_cooling"),
            ({"memory_temperature_c": 95, "clock_events": 0x20}, "faulty thermal check_cooling"),
            ({"reset_required": True}, "faulty recovery reset"),
        ],
    ),
}


@pytest.mark.parametrize("model", FAULTS)
def test_each_fault_gives_one_finding_on_its_card_and_goes_with_its_cause(gpu_node, model):
    healthy, faults = FAULTS[model]
    node = gpu_node(**healthy)
    before = vars(node.fake.gpus[1])
    for changes, verdict in faults:
        assert node.look() == [], changes
        node.fake.update(1, **changes)
        assert node.verdicts() == ([(1, verdict)] if verdict else []), changes
        node.fake.update(1, **before)
    assert node.look() == []


def test_a_card_that_tells_no_limit_can_still_be_plainly_cool(gpu_node):
    cards = [{"clock_events": 0x21}, {"clock_events": 0x20}, {"clock_events": 0x20, "temperature_c": 85}]
    node = gpu_node(cards, margin_zero_at_c=None)
    assert node.verdicts() == [(1, "warning thermal check_cooling"), (2, "faulty thermal check_cooling")]
    assert ["idle and cool" in note for note in node.notes] == [True]


def test_an_uncorrected_error_is_faulty_only_while_it_is_new(gpu_node):
    node = gpu_node([{"ecc_uncorrected": 2}, {}])
    assert node.verdicts() == [(0, "warning ecc reset")]
    node.restart_probes()
    node.fake.update(0, ecc_uncorrected=3)
    [finding] = node.look(after_s=300)
    card = node.fake.gpus[0]
    assert (finding.state, finding.measured, finding.expected) == ("faulty", 3, 0)
    assert (finding.uuid, finding.serial, finding.pci) == (card.uuid, card.serial, card.pci)
    assert node.look(after_s=3000) == [finding]
    assert node.verdicts(after_s=700) == [(0, "warning ecc reset")]
    node.fake.update(0, ecc_uncorrected=0)
    assert node.look() == []


def test_corrected_errors_count_by_their_rate_in_words_that_hold_still(gpu_node):
    node = gpu_node(1, ecc_corrected=10**6)
    assert node.look() == []
    node.fake.update(0, ecc_corrected=10**6 + 99)
    assert node.look() == []
    node.fake.update(0, ecc_corrected=10**6 + 310)
    [finding] = node.look()
    assert (finding.state, finding.action, finding.measured) == ("warning", "monitor", 300)
    node.fake.update(0, ecc_corrected=10**6 + 350)
    assert node.look() == [finding]
    assert node.look(after_s=601) == []


@pytest.mark.parametrize("changes", [{"clock_events": 0xE8}, {"clock_events": 0x8}, {"temperature_c": 95}])
def test_a_flicker_in_one_frame_accuses_nothing(gpu_node, changes):
    node = gpu_node(1, **changes)
    for _ in range(3):
        assert node.look(frames=1) == []
        node.fake.update(0, clock_events=1, temperature_c=30)
        assert node.look(frames=1) == []
        node.fake.update(0, **changes)


def test_a_slowdown_keeps_its_words_while_the_readings_waver(gpu_node):
    node = gpu_node(1, clock_events=0xC8, temperature_c=90, sm_clock_mhz=86)
    brake, heat = node.look()
    assert (brake.measured, brake.expected, heat.measured, heat.expected) == (86, 1980, 90, 87)
    node.fake.update(0, temperature_c=91, sm_clock_mhz=90, power_mw=1000, clock_events=0xEC)
    assert node.look() == [brake, heat]


def test_a_slowdown_is_found_in_frames_alone(tmp_path):
    inventory = Inventory(
        (Device("GPU-1", DeviceKind.GPU, "pretend"), Device("cores", DeviceKind.CPU, "cpu"))
    )
    frame = Frame(
        0, None, (DeviceSample("GPU-1", temperature_c=90, clock_events=0x20), DeviceSample("cores"))
    )
    look = Look(0, 0, tmp_path, inventory, [frame, frame])
    [finding] = [finding for probe in GPU_PROBES for finding in probe(Memory()).look(look).findings]
    assert (finding.state, finding.kind, finding.measured) == ("faulty", "thermal", 90)
    assert Slowdown(Memory()).look(replace(look, frames=())).findings == []


def test_mig_on_one_card_hides_no_fault_and_says_what_is_skipped(gpu_node):
    node = gpu_node([{"mig": True, "nvlinks": (Link.DOWN,) * 12}, {"remap_pending": True}], **A100)
    assert node.verdicts() == [(1, "warning row_remap reset")]
    assert [node.fake.gpus[0].pci in note and "MIG" in note for note in node.notes] == [True, True]
    node.fake.update(0, mig=False, nvlinks=(Link.UP,) * 12, remap_failed=True)
    assert node.verdicts() == [(0, "faulty row_remap replace"), (1, "warning row_remap reset")]


def test_a_card_that_supports_nothing_is_not_accused(gpu_node):
    node = gpu_node(1)
    node.fake.fail(Code.NOT_SUPPORTED, gpu=0)
    assert (node.look(), node.notes) == ([], [])
    assert list(node.gpus.vitals().values()) == [CardVitals(node.fake.gpus[0].uuid)]


def test_an_old_driver_is_checked_as_far_as_it_goes(gpu_node):
    node = gpu_node(old_driver=True, **A100)
    assert node.look() == []
    node.fake.set_links(2, Link.DOWN, 11)
    node.fake.update(0, clock_events=0x80)
    assert node.verdicts() == [(0, "faulty power_brake check_power"), (2, "faulty nvlink reset")]


@pytest.mark.parametrize(
    ("code", "call", "part"),
    [
        (Code.UNKNOWN, "nvmlDeviceGetRemappedRows", "row remapping"),
        (Code.NO_PERMISSION, "nvmlDeviceGetTotalEccErrors", "ECC"),
        (Code.UNKNOWN, "field165", "NVLink"),
        (Code.NO_PERMISSION, "field230", "recovery action"),
        (Code.UNKNOWN, "nvmlDeviceGetGpuFabricInfoV", "fabric"),
    ],
)
def test_a_reading_that_fails_is_unchecked_and_no_fault(gpu_node, code, call, part):
    node = gpu_node(2)
    assert node.look() == []
    node.fake.fail(code, call, gpu=1)
    [finding] = node.look(frames=3)
    assert (finding.state, finding.kind, finding.part) == ("untested", "unchecked", part)
    assert (finding.uuid, node.frames[-1].devices[1].error) == (node.fake.gpus[1].uuid, None)
    if code is Code.UNKNOWN:
        node.fake.heal()
        assert node.look() == []


def test_what_only_root_may_read_is_left_out_quietly(gpu_node):
    node = gpu_node(1)
    node.fake.fail(Code.NO_PERMISSION, "nvmlDeviceGetSramEccErrorStatus")
    assert node.look() == []


def test_a_slowdown_holds_from_the_first_frame_after_a_gap_and_no_new_one_does(gpu_node):
    node = gpu_node(1, clock_events=0x48, temperature_c=92)
    (hot,) = node.look()
    node.frames = []
    node.fake.update(0, clock_events=0xC8)
    assert node.look(frames=1) == [hot]


def test_nothing_new_is_said_of_a_silent_card_and_nothing_is_taken_back(gpu_node):
    node = gpu_node(2, remap_failed=True)
    both = node.look()
    node.fake.fail(Code.UNKNOWN, gpu=0)
    node.update_all(remap_failed=False)
    node.fake.update(0, clock_events=0x88, ecc_uncorrected=5)
    assert node.look() == both[:1]
    node.fake.fail(Code.DRIVER_NOT_LOADED)
    node.take_inventory()
    assert (node.look(), node.gpus.vitals()) == (both[:1], {})
