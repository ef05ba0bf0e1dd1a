from dataclasses import replace

import numpy as np
import pytest

from seatrial_analysis.evidence import Attempt
from seatrial_analysis.failures import doubt_common_defects, failure_findings
from seatrial_analysis.findings import Action, Cause, Finding, Kind, Remarks, State
from seatrial_analysis.health.during_run import add_health
from seatrial_analysis.outcomes import Ending
from seatrial_analysis.repeats import fold_repeats
from tests.analysis.fleets import HOT, found, judge, ran, said, stage

CARD = "n1/gpu2"
UNCAPPED = {"power_cap_samples": 0, "mean_power_w": 500}


def only(workload, attempt, retest=None, **rest):
    (finding,) = judge(stage(workload, {CARD: attempt}, {CARD: retest or attempt}, **rest)).findings
    return finding


def test_heat_is_set_beside_the_peers():
    assert only("matmul", ran(88, **HOT)).reason == (
        "12.0% below the median of 31 peers in 100% of iterations: "
        "thermal slowdown for 94% of the test, 87 °C against the peers' 68 °C"
    )


@pytest.mark.parametrize(
    ("workload", "telemetry", "cause", "action"),
    [
        ("matmul", HOT, "heat", "check_cooling"),
        ("matmul", HOT | {"slowdown_samples": 100}, "heat", "check_cooling"),
        ("matmul", HOT | {"thermal_samples": 20}, "heat", "check_cooling"),
        ("matmul", {"mean_temperature_c": 88, "mean_sm_clock_mhz": 1320}, "heat", "check_cooling"),
        ("matmul", HOT | {"new_ecc_uncorrected": 1}, "heat", "reset"),
        ("matmul", {"power_brake_samples": 90, "slowdown_samples": 90}, "power_limit", "check_power"),
        ("matmul", {"mean_power_w": 480, "mean_sm_clock_mhz": 1300}, "power_limit", "check_power"),
        ("matmul", {"slowdown_samples": 90}, "low_clocks", "check_node"),
        (
            "matmul",
            UNCAPPED | {"set_clock_samples": 99, "mean_sm_clock_mhz": 1300},
            "low_clocks",
            "fix_configuration",
        ),
        ("matmul", UNCAPPED | {"mean_sm_clock_mhz": 1300}, "low_clocks", "fix_configuration"),
        ("matmul", {"new_ecc_uncorrected": 1}, "memory_errors", "reset"),
        ("matmul", {"shared_samples": 100, "new_ecc_corrected": 1}, "other_process", "retest"),
        ("memory", {"new_ecc_corrected": 5000}, "memory_errors", "reset"),
        ("memory", {"mean_memory_clock_mhz": 2200}, "low_clocks", "fix_configuration"),
        ("memory", {"thermal_samples": 90}, "heat", "check_cooling"),
        ("host-copy", {"pcie_width": 8}, "pcie", "reseat"),
        ("host-copy", {"pcie_generation": 4}, "pcie", "reseat"),
        ("host-copy", {"new_pcie_replays": 900}, "pcie", "reseat"),
    ],
)
def test_each_cause_is_told_apart(workload, telemetry, cause, action):
    finding = only(workload, ran(88, **telemetry))
    assert (finding.cause, finding.action) == (cause, action)


def test_a_lower_power_limit_is_a_setting():
    attempt = ran(88, mean_power_w=495, mean_sm_clock_mhz=1300)
    finding = only("matmul", attempt, devices={CARD: {"power_limit_w": 500}})
    assert (finding.cause, finding.action) == ("power_limit", "fix_configuration")
    assert "a power limit of 500 W against the peers' 700 W" in finding.reason


@pytest.mark.parametrize(
    ("workload", "telemetry"),
    [
        ("matmul", {}),
        ("matmul", {"mean_sm_clock_mhz": 900}),  # capped at its peers' power
        ("matmul", {"pcie_width": 4}),
        ("matmul", {"thermal_samples": 8}),
        ("matmul", HOT | {"mean_sm_clock_mhz": 1450}),
        ("matmul", {"mean_power_w": 600, "mean_sm_clock_mhz": 1450}),
        ("matmul", {"set_clock_samples": 100}),
        ("matmul", {"shared_samples": 6}),
        ("memory", {"new_ecc_corrected": 2}),
        ("host-copy", HOT),
    ],
)
def test_what_cannot_account_for_the_gap_is_no_cause(workload, telemetry):
    finding = only(workload, ran(60, **telemetry))
    assert (finding.state, finding.cause) == ("warning", "unexplained")
    assert ": unexplained" in finding.reason


def test_an_unexplained_card_is_to_be_retested_and_shows_what_was_read():
    finding = only("matmul", ran(88))
    assert finding.action == "retest"
    assert "690 W against the peers' 690 W" in finding.evidence[-1]


def test_brief_throttling_explains_brief_dips():
    dips = np.where(np.arange(100) % 10 == 0, 60, 100)
    assert only("matmul", ran(dips, thermal_samples=9, mean_sm_clock_mhz=1440)).cause == "heat"


def test_a_card_that_is_still_slow_once_it_is_alone_is_no_longer_excused():
    finding = only("matmul", ran(50, shared_samples=100), ran(88, **HOT))
    assert (finding.state, finding.cause) == ("warning", "heat")


def test_a_lone_card_under_the_floor_has_a_cause_without_peers():
    (finding,) = judge(
        stage("matmul", usual=ran(50, set_clock_samples=100), nodes=1, gpus=1, floor=70)
    ).findings
    assert (finding.kind, finding.cause) == ("below_floor", "low_clocks")


def test_a_slow_node_names_the_card_that_holds_it_back():
    seen = tuple(ran(on=f"gpu{g}", **(HOT if g == 5 else {})).conditions[0] for g in range(8))
    (finding,) = judge(stage("train", {"n1": replace(ran(88), conditions=seen)}, gpus=0)).findings
    assert (finding.subject, finding.part, finding.cause) == ("n1", "gpu5", "heat")
    assert "on gpu5, thermal slowdown" in finding.reason


@pytest.mark.parametrize(
    ("slow_in", "node_slow_in", "node_speed", "excused"),
    [
        ("matmul", "train", 50, True),
        ("soak", "train", 50, True),
        ("memory", "train", 62, True),
        ("memory", "train", 50, False),
        ("host-copy", "train", 80, False),
        ("matmul", "collectives", 80, False),
    ],
)
def test_a_slow_card_excuses_only_what_it_can_slow(slow_in, node_slow_in, node_speed, excused):
    judgement = judge(stage(slow_in, {CARD: ran(50)}), stage(node_slow_in, {"n1": ran(node_speed)}, gpus=0))
    assert ("n1" not in {each.subject for each in judgement.findings if each.state == "warning"}) is excused
    assert ("its slow card n1/gpu2 explains" in said(judgement)) is excused


def test_one_cause_in_many_stages_is_one_finding():
    hot, narrow = ran(88, **HOT), "n2/gpu0"
    judgement = judge(
        stage("matmul", {CARD: hot}),
        stage("memory", {CARD: hot}),
        stage("host-copy", {narrow: ran(50, pcie_width=8)}, name="to-device"),
        stage("host-copy", {narrow: ran(pcie_width=8)}, name="to-host"),
        stage("soak", {CARD: ran(**HOT)}),
    )
    heat, link = fold_repeats(judgement.findings)
    assert (heat.stage, heat.cause, link.stage, link.cause) == ("matmul", "heat", "to-device", "pcie")
    assert [line.partition(":")[0] for line in (*heat.evidence[-2:], link.evidence[-1])] == [
        "also in memory",
        "also in soak",
        "also in to-host",
    ]


def warning(kind, cause, action=Action.RETEST, subject=CARD, **rest):
    return Finding(subject, State.WARNING, kind, f"it is {kind}", action, "a stage", cause=cause, **rest)


def test_other_causes_and_other_cards_are_not_folded():
    findings = [
        warning(Kind.SLOW, Cause.HEAT),
        warning(Kind.PCIE, Cause.PCIE),
        warning(Kind.SLOW, Cause.HEAT, subject="n1/gpu3"),
        warning(Kind.FAST, None),
        warning(Kind.FAST, None),
    ]
    assert fold_repeats(findings) == findings


def test_a_fold_keeps_the_gravest_remedy_and_takes_in_a_node_behind_the_same_link():
    node = warning(Kind.SLOW, Cause.PCIE, Action.RESEAT, "n1", part="gpu2")
    (finding,) = fold_repeats([warning(Kind.PCIE, Cause.PCIE), node])
    assert (finding.subject, finding.action) == (CARD, "reseat")


@pytest.mark.parametrize("kind", [Kind.SLOW, Kind.THERMAL])
def test_a_health_finding_joins_the_runs_and_keeps_its_cause(kind):
    remarks = Remarks(
        [warning(kind, Cause.HEAT, evidence=("88 against 100",)), warning(Kind.PCIE, Cause.PCIE)]
    )
    add_health(remarks, [Finding(CARD, State.FAULTY, Kind.THERMAL, "too hot", Action.CHECK_COOLING)])
    heat, link = remarks.findings
    assert (heat.state, heat.cause, link.state) == ("faulty", "heat", "warning")
    assert (heat.kind, heat.reason) == ("thermal", f"it is {kind}")
    assert heat.evidence == ("88 against 100", "also: too hot")


def wrong(kind=Kind.CORRUPT):
    return Attempt(Ending.DEVICE_ERROR, message="bit 3 differs", task=1, defect=kind)


@pytest.mark.parametrize("kind", [Kind.CORRUPT, Kind.MEMORY])
def test_a_wrong_card_is_to_be_replaced_whatever_reset_an_xid_asks_for(kind):
    xid = Finding(CARD, State.FAULTY, Kind.XID, "Xid 48", Action.RESET)
    judgement = judge(stage("memory", {CARD: wrong(kind)}), health=[xid])
    assert found(judgement) == [(CARD, "faulty", kind, "replace")]
    assert judgement.findings[0].reason == "bit 3 differs"


def test_a_wrong_sum_and_a_node_that_is_wrong_all_over_name_no_card_to_replace():
    judgement = judge(stage("collectives", {"n1": wrong()}, nodes=2, gpus=0))
    assert found(judgement)[0] == ("n1", "faulty", "corrupt", "check_node")
    judgement = judge(stage("matmul", {f"n1/gpu{g}": wrong() for g in range(8)}))
    assert [each.action for each in judgement.findings] == ["check_node"] * 8


@pytest.mark.parametrize(
    ("nodes", "gpus", "bad", "doubted"),
    [(3, 1, 2, True), (4, 2, 5, True), (4, 2, 4, False), (2, 1, 2, False)],
)
def test_a_defect_on_most_cards_is_the_softwares(nodes, gpus, bad, doubted):
    units = stage("matmul", nodes=nodes, gpus=gpus).groups[0].units
    failed = doubt_common_defects([(unit, wrong()) for unit in units[:bad]], len(units))
    findings = failure_findings(failed, {unit.node: gpus for unit in units}, "matmul")
    expected = [("fleet", "fix_configuration")] if doubted else [(u.subject, "replace") for u in units[:bad]]
    assert [(each.subject, each.action) for each in findings] == expected
