import numpy as np
import pytest

from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.evidence import Attempt, Group, NodeRecord, RunEvidence, StageEvidence, Unit
from seatrial_analysis.findings import Action, Kind, Note, State, Verdict
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.outcomes import HARDWARE_ENDINGS, Ending, Scope
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run

ITERATIONS = 60
HOT = Conditions(samples=30, thermal_samples=20, max_temperature_c=91)
SHARED = Conditions(samples=30, shared_samples=30)
CORRUPT = Conditions(samples=30, new_ecc_uncorrected=2)


def gpu(node, index):
    return Device(f"GPU-{node}-{index}", DeviceKind.GPU, "H100", label=f"gpu{index}", serial=f"S{index}")


def ran(speed=100.0, conditions=None, on="gpu0"):
    """`speed` is one figure, or one for each iteration."""
    values = np.broadcast_to(speed, ITERATIONS).astype(np.float32)
    return Attempt(Ending.FINISHED, values=values, conditions=((on, conditions),) if conditions else ())


def failed(ending, message="it broke"):
    return Attempt(ending, message=message, task=1)


def dipping(depth):
    return np.where(np.arange(ITERATIONS) % 5 == 0, depth, 100.0)


def stage(name, scope, places, tries, retests, floor, kind=DeviceKind.GPU, **rest):
    units = []
    for node, device in places:
        subject = f"{node}/{device.label}" if device else node
        attempts = (tries or {}).get(subject, ran())
        attempts = attempts if isinstance(attempts, list) else [attempts]
        again = [retests[subject]] if subject in (retests or {}) else []
        units.append(Unit(node, device, attempts, retests=again))
    group = Group("Work", "H100", kind, floor, "the plan's minimum", units)
    return StageEvidence(name, scope, "TFLOPS", groups=[group], **rest)


def cards(tries=None, retests=None, *, nodes=4, gpus=8, floor=None, name="cards", **rest):
    places = [(f"n{n}", gpu(f"n{n}", g)) for n in range(nodes) for g in range(gpus)]
    return stage(name, Scope.DEVICE, places, tries, retests, floor, **rest)


def machines(tries=None, retests=None, *, nodes=4, floor=None, **rest):
    return stage(
        "machines", Scope.NODE, [(f"n{n}", None) for n in range(nodes)], tries, retests, floor, **rest
    )


def judge(*stages, rule=Rule.ROBUST, absent=(), **rest):
    names = sorted({unit.node for each in stages for group in each.groups for unit in group.units})
    nodes = {n: NodeRecord(n, inventory=Inventory(devices=tuple(gpu(n, g) for g in range(8)))) for n in names}
    nodes |= {name: NodeRecord(name, absence="is offline") for name in absent}
    return judge_run(RunEvidence(rule, nodes, stages, **rest))


def found(judgement):
    return [(finding.subject, finding.state, finding.kind) for finding in judgement.findings]


def noted(judgement):
    return {note.subject: note.text for note in judgement.notes}


@pytest.mark.parametrize("rule", Rule)
def test_a_healthy_fleet_passes_in_silence(rule):
    judgement = judge(cards(), machines(), rule=rule)
    assert (judgement.verdict, judgement.findings, judgement.notes) == (Verdict.PASS, (), ())
    assert [each.verdict for each in judgement.stages] == [Verdict.PASS, Verdict.PASS]


@pytest.mark.parametrize("ending", Ending)
def test_no_ending_without_values_passes_and_only_the_hardwares_accuse(ending):
    judgement = judge(cards({"n1/gpu2": failed(ending)}))
    (finding,) = judgement.findings
    accused = ending in HARDWARE_ENDINGS
    assert (finding.subject, finding.uuid) == ("n1/gpu2", "GPU-n1-2")
    assert finding.state is (State.FAULTY if accused else State.UNTESTED)
    assert judgement.verdict is (Verdict.ABNORMAL if accused else Verdict.INCOMPLETE)


def test_abnormal_outranks_incomplete_and_the_worst_comes_first():
    judgement = judge(cards({"n1/gpu0": ran(80), "n3/gpu0": failed(Ending.HUNG)}), absent=["a"])
    assert judgement.verdict is Verdict.ABNORMAL
    assert [state for _, state, _ in found(judgement)] == [State.FAULTY, State.WARNING, State.UNTESTED]


def test_an_absent_node_keeps_every_stage_from_passing():
    judgement = judge(cards(), machines(), absent=["n9"])
    assert found(judgement) == [("n9", State.UNTESTED, Kind.OFFLINE)]
    assert {judgement.verdict, *(each.verdict for each in judgement.stages)} == {Verdict.INCOMPLETE}


def test_a_second_try_makes_up_for_an_interruption_but_not_for_a_crash():
    tries = {"n0/gpu0": [failed(Ending.INTERRUPTED), ran()], "n1/gpu0": [failed(Ending.CRASHED), ran()]}
    assert found(judge(cards(tries))) == [("n1/gpu0", State.FAULTY, Kind.CRASH)]


def test_a_crash_in_a_retest_counts():
    judgement = judge(cards(retests={"n0/gpu1": failed(Ending.CRASHED)}))
    assert found(judgement) == [("n0/gpu1", State.FAULTY, Kind.CRASH)]


def test_a_node_that_stays_offline_is_one_finding():
    offline = failed(Ending.OFFLINE)
    judgement = judge(cards({f"n2/gpu{g}": offline for g in range(8)}), machines({"n2": offline}))
    assert found(judgement) == [("n2", State.UNTESTED, Kind.OFFLINE)]
    assert judgement.stages[1].verdict is Verdict.INCOMPLETE


def test_a_card_that_cannot_run_the_workload_is_untested():
    refused = [Unit("n0", gpu("n0", 7), [failed(Ending.UNSUPPORTED, "no fp8")])]
    assert found(judge(cards(gpus=7, refused=refused))) == [("n0/gpu7", State.UNTESTED, Kind.UNSUPPORTED)]


def test_a_node_left_out_for_its_faulty_card_is_not_accused_again():
    left_out = [Note("n3", "was left out")]
    judgement = judge(cards({"n3/gpu0": failed(Ending.CRASHED)}), machines(nodes=3, left_out=left_out))
    assert found(judgement) == [("n3/gpu0", State.FAULTY, Kind.CRASH)]
    assert judgement.stages[1].verdict is Verdict.INCOMPLETE


def test_a_confirmed_warning_gives_its_figures_and_identity():
    judgement = judge(cards({"n1/gpu2": ran(85)}, {"n1/gpu2": ran(86)}))
    (finding,) = judgement.findings
    assert (finding.kind, finding.measured, finding.expected, finding.serial) == (Kind.SLOW, 85, 100, "S2")
    assert (
        finding.reason
        == "15.0% below the median of 31 peers in 100% of iterations: unexplained, with no telemetry"
    )
    assert "confirmed by a retest: 86 TFLOPS" in finding.evidence
    assert judgement.stages[0].unconfirmed_nodes == ()


@pytest.mark.parametrize("retests", [{}, {"n1/gpu2": failed(Ending.OFFLINE)}])
def test_a_warning_stands_until_a_retest_has_finished(retests):
    judgement = judge(cards({"n1/gpu2": ran(85)}, retests))
    assert judgement.verdict is Verdict.ABNORMAL
    assert judgement.stages[0].unconfirmed_nodes == ("n1",)


def test_a_warning_that_does_not_repeat_is_a_note_under_robust_and_stands_under_sigma():
    evidence = cards({"n1/gpu2": ran(85)}, {"n1/gpu2": ran()})
    assert judge(evidence).verdict is Verdict.PASS
    assert "a retest was normal" in noted(judge(evidence))["n1/gpu2"]
    assert found(judge(evidence, rule=Rule.SIGMA)) == [("n1/gpu2", State.WARNING, Kind.SLOW)]


def test_sigma_asks_for_no_retest():
    assert judge(cards({"n1/gpu2": ran(85)}), rule=Rule.SIGMA).stages[0].unconfirmed_nodes == ()


def test_throttling_backs_a_warning_that_does_not_repeat():
    (finding,) = judge(cards({"n1/gpu0": ran(85, HOT)}, {"n1/gpu0": ran()})).findings
    assert (finding.state, finding.action) == (State.WARNING, Action.CHECK_COOLING)


def test_an_intermittent_card_is_found_and_confirmed():
    (finding,) = judge(cards({"n1/gpu0": ran(dipping(70))}, {"n1/gpu0": ran(dipping(70)[::-1])})).findings
    assert finding.reason.startswith("intermittently 30.0% below")


def test_a_fast_card_is_a_note_under_robust_and_a_warning_under_sigma():
    evidence = cards({"n0/gpu0": ran(120)})
    assert (judge(evidence).verdict, list(noted(judge(evidence)))) == (Verdict.PASS, ["n0/gpu0"])
    assert found(judge(evidence, rule=Rule.SIGMA)) == [("n0/gpu0", State.WARNING, Kind.FAST)]


def test_many_fast_cards_cast_doubt_on_the_rest():
    judgement = judge(cards({f"n0/gpu{g}": ran(125) for g in range(8)}))
    assert "the rest may be slow together" in noted(judgement)["fleet"]


def test_a_node_that_is_slow_all_over_is_found_with_a_hint():
    judgement = judge(cards({f"n5/gpu{g}": ran(85) for g in range(8)}, nodes=8))
    assert [subject for subject, _, _ in found(judgement)] == [f"n5/gpu{g}" for g in range(8)]
    assert "all 8 of its devices are slow" in noted(judgement)["n5"]


def test_each_group_has_its_own_baseline():
    (new,) = cards(nodes=3).groups
    old = [Unit("n3", gpu("n3", g), [ran(40)]) for g in range(8)]
    groups = [new, Group("Work", "A100", DeviceKind.GPU, None, "", old)]
    assert judge(StageEvidence("cards", Scope.DEVICE, "TFLOPS", groups=groups)).verdict is Verdict.PASS


@pytest.mark.parametrize(("speed", "verdict"), [(70, Verdict.PASS), (33, Verdict.ABNORMAL)])
def test_cpu_devices_get_a_wide_band(speed, verdict):
    assert judge(cards({"n0/gpu0": ran(speed)}, nodes=3, gpus=1, kind=DeviceKind.CPU)).verdict is verdict


@pytest.mark.parametrize("rule", Rule)
def test_a_floor_catches_a_fleet_that_is_slow_together(rule):
    findings = judge(cards(nodes=1, floor=125), rule=rule).findings
    assert [(f.kind, f.expected) for f in findings] == [(Kind.BELOW_FLOOR, 125)] * 8
    assert judge(cards(nodes=1, floor=100), rule=rule).verdict is Verdict.PASS


def test_with_under_three_peers_floors_alone_decide_and_the_summary_says_so():
    bare = judge(cards({"n0/gpu0": ran(50)}, nodes=1, gpus=2))
    assert bare.verdict is Verdict.PASS
    assert "floors alone decide. No floor is set" in bare.summary
    floored = judge(cards({"n0/gpu0": ran(50)}, nodes=1, gpus=2, floor=70))
    assert found(floored) == [("n0/gpu0", State.WARNING, Kind.BELOW_FLOOR)]
    assert floored.summary.endswith("floors alone decide.")


def test_a_card_slowed_by_someones_job_is_untested():
    judgement = judge(cards({"n0/gpu0": ran(50, SHARED)}, {"n0/gpu0": ran(50, SHARED)}))
    assert found(judgement) == [("n0/gpu0", State.UNTESTED, Kind.BUSY)]


def test_busy_cards_do_not_drag_the_baseline_down():
    busy = {f"n0/gpu{g}": ran(50, SHARED) for g in range(9)}
    judgement = judge(cards(busy | {"n0/gpu9": ran(60)}, nodes=1, gpus=14))
    assert found(judgement) == [
        ("n0/gpu9", State.WARNING, Kind.SLOW),
        *((subject, State.UNTESTED, Kind.BUSY) for subject in busy),
    ]


def test_uncorrected_memory_errors_never_pass_and_are_reported_once():
    judgement = judge(
        cards({"n1/gpu3": ran(100, CORRUPT, "gpu3")}), machines({"n1": ran(100, CORRUPT, "gpu3")})
    )
    (finding,) = judgement.findings
    assert (finding.subject, finding.kind, finding.uuid) == ("n1/gpu3", Kind.DEVICE_ERROR, "GPU-n1-3")
    assert judgement.stages[1].groups[0].units[1].state is State.WARNING


def test_throttling_at_full_speed_is_a_note():
    judgement = judge(cards({"n1/gpu0": ran(100, HOT)}))
    assert judgement.verdict is Verdict.PASS
    assert "thermal slowdown" in noted(judgement)["n1/gpu0"]


@pytest.mark.parametrize("speed", [80, dipping(60)], ids=["steady", "intermittent"])
def test_a_slow_card_does_not_also_condemn_its_node(speed):
    judgement = judge(cards({"n1/gpu2": ran(speed)}), machines({"n1": ran(speed)}))
    assert found(judgement) == [("n1/gpu2", State.WARNING, Kind.SLOW)]
    assert "its slow card n1/gpu2 explains" in noted(judgement)["n1"]


@pytest.mark.parametrize("speed", [88, dipping(50)], ids=["steady", "intermittent"])
def test_a_node_slower_than_its_card_explains_has_a_fault_of_its_own(speed):
    judgement = judge(cards({"n1/gpu2": ran(speed)}), machines({"n1": ran(60)}))
    assert [subject for subject, _, _ in found(judgement)] == ["n1", "n1/gpu2"]


def test_cards_that_all_miss_the_floor_excuse_no_node_from_its_peers():
    judgement = judge(cards(floor=125), machines({"n1": ran(80)}, floor=120))
    assert [each for each in found(judgement) if "/" not in each[0]] == [("n1", State.WARNING, Kind.SLOW)]


def test_nodes_with_slow_cards_do_not_hide_a_slow_node():
    slow_cards = cards({f"n{n}/gpu0": ran(80) for n in range(5)}, nodes=9)
    judgement = judge(slow_cards, machines({f"n{n}": ran(80) for n in range(6)}, nodes=9))
    assert [subject for subject, _, _ in found(judgement) if "/" not in subject] == ["n5"]


def test_a_stopped_run_keeps_its_findings_and_says_once_what_it_missed():
    tries = {f"n0/gpu{g}": failed(Ending.STOPPED) for g in range(8)} | {"n1/gpu0": failed(Ending.CRASHED)}
    judgement = judge(cards(tries), StageEvidence("machines", Scope.NODE, "", begun=False), stopped=True)
    assert found(judgement) == [
        ("n1/gpu0", State.FAULTY, Kind.CRASH),
        ("fleet", State.UNTESTED, Kind.STOPPED),
    ]
    assert judgement.findings[1].reason.endswith("cards and machines")


def test_a_stage_under_way_has_not_passed():
    judgement = judge(cards(), machines(), in_progress=True)
    assert judgement.verdict is Verdict.INCOMPLETE
    assert [each.verdict for each in judgement.stages] == [Verdict.PASS, Verdict.INCOMPLETE]


@pytest.mark.parametrize("begun", [True, False])
def test_a_stage_that_measured_nothing_keeps_the_run_from_passing(begun):
    assert judge(cards(), StageEvidence("empty", Scope.NODE, "", begun=begun)).verdict is Verdict.INCOMPLETE


def test_the_summary_counts_the_nodes_that_the_plan_left_out():
    judgement = judge(cards(unselected_nodes=["x1", "x2"]), machines(unselected_nodes=["x2"]))
    assert "The plan left 1 node out of every stage." in judgement.summary


def test_one_exception_on_every_unit_is_the_softwares_and_on_some_their_own():
    raised = Attempt(Ending.CRASHED, message="RuntimeError: shapes differ", raised=True)

    everywhere = judge(machines({f"n{n}": raised for n in range(4)}))
    assert {(finding.state, finding.kind) for finding in everywhere.findings} == {("untested", "setup")}
    assert [finding.state for finding in judge(machines({"n0": raised, "n1": raised})).findings] == [
        "faulty"
    ] * 2
