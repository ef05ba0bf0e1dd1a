from itertools import pairwise

import pytest

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.findings import Action
from seatrial_analysis.telemetry import ClockEvent, DeviceSample

POWER_CAP = 0x4


def gathered(*readings):
    """The first reading is from before the test."""
    conditions = Conditions()
    for previous, sample in pairwise(DeviceSample("GPU-0", **reading) for reading in readings):
        conditions = conditions.add(sample, previous, 1)
    return conditions


def actions(conditions):
    return [action for _, action in conditions.symptoms()]


def test_unsupported_fields_are_neither_zero_nor_a_symptom():
    assert gathered({}, {}, {}) == Conditions(samples=2)


def test_a_power_cap_is_normal():
    assert gathered(*[{"clock_events": POWER_CAP}] * 10).symptoms() == []


@pytest.mark.parametrize(
    ("event", "action"),
    [
        (ClockEvent.SOFTWARE_THERMAL, Action.CHECK_COOLING),
        (ClockEvent.HARDWARE_THERMAL, Action.CHECK_COOLING),
        (ClockEvent.POWER_BRAKE, Action.CHECK_POWER),
        (ClockEvent.HARDWARE_SLOWDOWN, Action.CHECK_NODE),
    ],
)
def test_lasting_throttling_names_its_remedy(event, action):
    assert actions(gathered(*[{"clock_events": int(event) | POWER_CAP}] * 4)) == [action]


@pytest.mark.parametrize(("hot", "samples", "counts"), [(1, 2, False), (2, 40, True), (2, 41, False)])
def test_a_flicker_proves_nothing(hot, samples, counts):
    readings = [{"clock_events": int(ClockEvent.SOFTWARE_THERMAL)}] * hot + [{}] * (samples - hot)
    assert bool(gathered({}, *readings).symptoms()) is counts


def test_heat_is_reported_with_its_share_and_peak():
    hot = {"clock_events": int(ClockEvent.HARDWARE_THERMAL)}
    conditions = gathered({}, hot | {"temperature_c": 92}, hot, {"temperature_c": 70}, {})
    assert conditions.symptoms()[0][0] == "thermal slowdown for 50% of the test, up to 92 °C"


@pytest.mark.parametrize(
    ("counters", "new"), [([500, 500], 0), ([500, 502, 503], 3), ([500, 0, 1], 1), ([None, 500], 0)]
)
def test_only_errors_during_the_test_count(counters, new):
    assert gathered(*({"ecc_corrected": each} for each in counters)).new_ecc_corrected == new


@pytest.mark.parametrize(("replays", "expected"), [(80, []), (81, [Action.RESEAT])])
def test_a_few_pcie_replays_are_normal(replays, expected):
    assert actions(gathered({"pcie_replays": 0}, {"pcie_replays": replays})) == expected


def test_the_gravest_symptom_comes_first():
    conditions = Conditions(samples=9, thermal_samples=9, new_ecc_corrected=1, new_ecc_uncorrected=1)
    assert actions(conditions) == [Action.RESET, Action.CHECK_COOLING, Action.RETEST]


@pytest.mark.parametrize(("processes", "shared"), [(None, False), (1, False), (2, True)])
def test_a_card_is_shared_when_it_has_a_process_too_many(processes, shared):
    assert gathered(*[{"process_count": processes}] * 4).shared is shared


def test_means_pass_over_what_a_sample_lacks():
    conditions = gathered({}, {"power_w": 600, "sm_clock_mhz": 1400}, {"power_w": 700}, {})
    assert (conditions.mean_power_w, conditions.mean_sm_clock_mhz) == (650, 1400)
    assert conditions.mean_memory_clock_mhz is None


def test_the_link_is_the_best_that_was_seen():
    idle, loaded = {"pcie_generation": 1, "pcie_width": 8}, {"pcie_generation": 5, "pcie_width": 16}
    conditions = gathered({}, idle, loaded, idle, {})
    assert (conditions.pcie_generation, conditions.pcie_width) == (5, 16)


def test_power_caps_and_clock_settings_are_counted_apart():
    conditions = gathered({}, *({"clock_events": bits} for bits in (0x4, 0x2, 0x10, 0x104, 0x1)))
    assert (conditions.power_cap_samples, conditions.set_clock_samples) == (2, 3)
