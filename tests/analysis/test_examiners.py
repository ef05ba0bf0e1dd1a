"""Memory coverage, the host link and the soak."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.readings import FREE_BYTES, TESTED_BYTES
from seatrial_analysis.stats.decay import find_decay
from tests.analysis.fleets import GIB, HOT, facts, found, judge, ran, said, stage, to_retest

CARD = "n1/gpu2"
HOURS = {"iterations": 100, "iteration_seconds": 144}
HEATING = HOT | {"thermal_samples": 50, "mean_sm_clock_mhz": 1380}


def covered(tested_gib, free_gib=79, **telemetry):
    return ran(figures={FREE_BYTES: free_gib * GIB, TESTED_BYTES: tested_gib * GIB}, **telemetry)


def fading(to, start=100):
    return np.linspace(start, to, 100)


def test_memory_reports_its_coverage_and_its_share_of_the_rating():
    judgement = judge(stage("memory", usual=ran(2680)))
    assert judgement.verdict == "pass"
    assert facts(judgement) == (
        "Patterns covered 94.9% of each card's free memory, 2.344 TiB in all",
        "The median bandwidth, 2,680 GB/s, is 80% of the rated 3,350 GB/s",
    )
    assert judgement.stages[0].groups[0].units[0].figures["coverage"] == pytest.approx(75 / 79)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (covered(71.09), "covered only 89.9%"),
        (covered(0), "covered only 0%"),
        (covered(0, 0), "did not report"),
        (ran(figures={}), "did not report"),
        (covered(39, 40), "only 40 GiB of its 80 GiB was free"),
    ],
)
def test_memory_that_was_not_reached_has_not_passed(attempt, words):
    judgement = judge(stage("memory", {CARD: attempt}))
    (finding,) = judgement.findings
    assert (judgement.verdict, finding.subject) == ("incomplete", CARD)
    assert words in finding.reason


def test_a_plan_may_ask_for_less_coverage():
    judgement = judge(stage("memory", {CARD: covered(30)}, usual=covered(39.4), settings={"share": 0.5}))
    assert found(judgement) == [(CARD, "untested", "no_data", "retest")]


def test_poor_coverage_hides_no_lost_data():
    judgement = judge(stage("memory", {CARD: covered(10, on="gpu2", new_ecc_uncorrected=1)}))
    assert [each.kind for each in judgement.findings] == ["device_error", "no_data"]


def test_the_host_link_and_the_binding_are_facts():
    judgement = judge(stage("host-copy", {CARD: ran(details={})}, usual=ran(pcie_generation=5)))
    assert judgement.verdict == "pass"
    assert facts(judgement) == (
        "Under load, the PCIe link was generation 5 x16 on 32 cards",
        "Copies ran on the card's own NUMA node for 31 of 32 cards",
    )


@pytest.mark.parametrize("link", [{"pcie_width": 8}, {"pcie_generation": 4}])
def test_a_poor_link_is_a_finding_where_the_speed_passes(link):
    judgement = judge(stage("host-copy", {CARD: ran(**link)}))
    assert (found(judgement), to_retest(judgement)) == ([(CARD, "warning", "pcie", "reseat")], ())


def test_a_fleet_of_narrow_links_is_one_finding_and_a_fleet_of_older_hosts_none():
    narrow = ran(pcie_width=8)
    assert found(judge(stage("host-copy", usual=narrow))) == [
        ("fleet", "warning", "pcie", "fix_configuration")
    ]
    assert found(judge(stage("host-copy", usual=narrow, nodes=1, gpus=1)))[0][::2] == ("n0/gpu0", "pcie")
    assert judge(stage("host-copy", usual=ran(pcie_generation=4))).verdict == "pass"


@pytest.mark.parametrize(("model", "width"), [("NVIDIA L4", 8), ("NVIDIA GH200 480GB", 1), ("Unknown", 4)])
def test_a_link_is_held_only_to_its_own_model(model, width):
    evidence = stage(
        "host-copy", usual=ran(pcie_width=width), nodes=1, gpus=1, devices={"n0/gpu0": {"model": model}}
    )
    assert judge(evidence).verdict == "pass"


@pytest.mark.parametrize(
    "unread", [{"samples": 1, "pcie_generation": 1}, {"pcie_generation": None, "pcie_width": None}]
)
def test_a_link_that_was_not_read_under_load_is_a_note(unread):
    judgement = judge(stage("host-copy", {CARD: ran(**unread)}))
    assert judgement.verdict == "pass" and "was not read under load" in said(judgement)


@pytest.mark.parametrize("end", [92, 70], ids=["median passes", "median is slow too"])
def test_decay_that_telemetry_backs_is_one_finding_and_needs_no_retest(end):
    telemetry = HEATING | {"mean_sm_clock_mhz": 15 * fading(end).mean()}
    judgement = judge(stage("soak", {CARD: ran(fading(end), **telemetry)}))
    assert (found(judgement), to_retest(judgement)) == ([(CARD, "warning", "decay", "check_cooling")], ())
    assert judgement.findings[0].cause == "heat"


def test_unexplained_decay_is_retested_only_after_a_short_soak():
    tries = {CARD: ran(fading(92, 102))}
    assert to_retest(judge(stage("soak", tries))) == ("n1",)
    long = judge(stage("soak", tries, settings=HOURS))
    assert (found(long), to_retest(long)) == ([(CARD, "warning", "decay", "retest")], ())
    assert judge(stage("soak", tries, {CARD: ran()})).verdict == "pass"
    assert "confirmed by a retest" in judge(stage("soak", tries, {CARD: ran(93)})).findings[0].evidence[1]


def test_a_slow_card_does_not_double_a_long_soak():
    assert to_retest(judge(stage("soak", {CARD: ran(80)}))) == ("n1",)
    long = judge(stage("soak", {CARD: ran(80)}, settings=HOURS))
    assert (found(long), to_retest(long)) == ([(CARD, "warning", "slow", "retest")], ())
    assert "not run again, as the soak took 4 h 0 min" in long.findings[0].evidence


@pytest.mark.parametrize(("telemetry", "cause"), [({}, "unexplained"), (HEATING, "heat")])
def test_a_fleet_that_decays_together_is_one_finding(telemetry, cause):
    judgement = judge(stage("soak", usual=ran(fading(80), **telemetry)))
    assert found(judgement) == [("fleet", "warning", "decay", "check_cooling")]
    assert judgement.findings[0].cause == cause


def test_a_lone_card_can_decay():
    assert found(judge(stage("soak", usual=ran(fading(80)), nodes=1, gpus=1)))[0][::2] == ("n0/gpu0", "decay")


def test_warming_up_a_cold_start_and_cpu_drift_are_no_decay():
    assert judge(stage("soak", usual=ran(fading(95)))).verdict == "pass"
    assert find_decay([fading(100, 108), *[fading(100)] * 9]).decayed == []
    assert (
        judge(
            stage("soak", {CARD: ran(fading(55))}, usual=ran(fading(75)), device_kind=DeviceKind.CPU)
        ).verdict
        == "pass"
    )


def test_a_soak_too_short_for_a_trend_says_so():
    assert "too few to show decay" in said(judge(stage("soak", usual=ran(iterations=5))))


@pytest.mark.parametrize(
    ("telemetry", "kind", "action"),
    [
        ({"thermal_samples": 30}, "thermal", "check_cooling"),
        ({"power_brake_samples": 30}, "power_brake", "check_power"),
        ({"new_ecc_corrected": 100}, "ecc", "reset"),
        ({"new_ecc_uncorrected": 1}, "device_error", "reset"),
        ({"new_pcie_replays": 8000}, "pcie", "reseat"),
    ],
)
def test_throttling_and_errors_fail_a_soak_though_the_speed_holds(telemetry, kind, action):
    judgement = judge(stage("soak", {CARD: ran(on="gpu2", **telemetry)}, settings=HOURS))
    assert (found(judgement), to_retest(judgement)) == ([(CARD, "warning", kind, action)], ())


def test_the_stray_errors_of_hours_do_not():
    stray = ran(thermal_samples=1, new_ecc_corrected=3, new_pcie_replays=500)
    assert judge(stage("soak", {CARD: stray}, settings=HOURS)).verdict == "pass"


def test_a_fleet_that_is_hot_all_over_is_one_finding():
    assert found(judge(stage("soak", usual=ran(**HOT)))) == [("fleet", "warning", "thermal", "check_cooling")]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    cards=st.sampled_from([1, 2, 3, 8, 64, 512]),
    iterations=st.sampled_from([20, 40, 300]),
    noise=st.floats(0, 0.02),
    warming=st.floats(0, 0.04),
)
def test_healthy_cards_never_decay(seed, cards, iterations, noise, warming):
    random = np.random.default_rng(seed)
    settling = warming * random.uniform(0.5, 1, (cards, 1)) * (1 - np.exp(-np.linspace(0, 3, iterations)))
    values = random.normal(600, 9, (cards, 1)) * (1 - settling) * random.normal(1, noise, (cards, iterations))
    decay = find_decay(list(values.astype(np.float32)))
    assert (decay.decayed, decay.together) == ([], False)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sets(st.integers(0, 63), max_size=20))
def test_cards_that_lose_a_seventh_are_all_found(seed, bad):
    random = np.random.default_rng(seed)
    values = random.normal(600, 9, (64, 1)) * random.normal(1, 0.005, (64, 100))
    values[list(bad)] *= fading(0.85, 1)
    assert find_decay([row[: random.integers(95, 101)] for row in values]).decayed == sorted(bad)
