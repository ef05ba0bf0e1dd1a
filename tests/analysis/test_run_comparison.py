import gzip
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.comparison.judge import compare_runs
from seatrial_analysis.comparison.records import GroupSetup, RecordedNode, RunRecord, StageSetup
from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Action, Finding, Kind, State, Verdict
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.links.results import Link, LinkMatrix
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import GroupResult, Judgement, RunState, RunSummary, StageResult, UnitResult
from seatrial_analysis.stats.outliers import GPU_TOLERANCE
from seatrial_analysis.stats.shifts import find_shifts
from seatrial_formats.baselines import read_baseline, render_baseline
from tests.analysis.retested import judged, node
from tests.strategies import instances_of

NODES = [node(f"n{index}") for index in range(6)]
SERIALS = [device.serial for each in NODES for device in each.inventory.devices]


def record(speeds=None, nodes=NODES, *, size="8192", kind=DeviceKind.GPU, simulated=False, network=None):
    return RunRecord(
        RunSummary(1, "quick", RunState.COMPLETED, 0, simulated=simulated),
        judged(nodes, speeds),
        tuple(RecordedNode(each.name, each.inventory) for each in nodes),
        (StageSetup("matmul", "matmul", {}, (GroupSetup("MatMul", "H100", kind, {"size": size}),)),),
        network or {},
    )


def named(comparison):
    return comparison.verdict, [(each.subject, each.kind) for each in comparison.findings]


@pytest.mark.parametrize("deviation", [0.002, 0.01, 0.013])
def test_chance_alone_moves_none_of_16384_cards_and_a_real_loss_is_found(deviation):
    for seed in range(10):
        changes = np.random.default_rng(seed).normal(0, deviation, 16_384)
        changes[7] = math.log(0.9)

        shifts = find_shifts(changes.tolist(), [0.001] * len(changes), GPU_TOLERANCE)

        assert (list(shifts.moved), shifts.together) == ([7], False)


def test_half_a_fleet_that_slows_is_named_card_by_card_and_a_noisy_card_is_not():
    shifts = find_shifts([-0.1] * 8 + [0.0] * 8, [0.05] + [0.001] * 15, GPU_TOLERANCE)

    assert (list(shifts.moved), shifts.together) == (list(range(1, 8)), False)


def test_a_shift_of_the_whole_fleet_is_one_finding():
    comparison = compare_runs(record(), record(dict.fromkeys(SERIALS, 90)))

    assert named(comparison) == ("abnormal", [("fleet", "regression")])
    assert (comparison.units, comparison.findings[0].measured) == ((), pytest.approx(90))
    assert named(compare_runs(record(dict.fromkeys(SERIALS, 90)), record())) == ("pass", [])


def test_a_card_that_is_still_among_its_peers_regresses_against_its_own_past_wherever_it_now_is():
    swapped = [node("n0", "n10", "n01"), node("n1", "n00", "n11"), *NODES[2:]]

    comparison = compare_runs(record({"n00": 102.5}), record({"n00": 98}, swapped))

    assert named(comparison) == ("abnormal", [("n1/gpu0", "regression")])
    assert comparison.findings[0].serial == "n00"
    assert {each.what for each in comparison.configuration} == {f"card moved from n{i}/gpu0" for i in (0, 1)}


def test_a_new_finding_is_told_once_and_an_old_one_is_gone_only_if_it_was_measured():
    slow = record({"n00": 80})

    assert named(compare_runs(record(), slow)) == ("abnormal", [("n0/gpu0", "slow")])
    assert named(compare_runs(slow, slow)) == ("pass", [])
    assert [each.subject for each in compare_runs(slow, record()).gone_findings] == ["n0/gpu0"]
    assert compare_runs(slow, record(nodes=NODES[1:])).gone_findings == ()


def test_cpu_devices_have_a_wider_floor():
    runs = [record(dict.fromkeys(SERIALS, speed), kind=DeviceKind.CPU) for speed in (100, 70, 40)]

    assert [compare_runs(runs[0], each).verdict for each in runs[1:]] == ["pass", "abnormal"]


@pytest.mark.parametrize(
    ("changed", "cause"),
    [({"size": "4096"}, "size was 8192, and is 4096"), ({"simulated": True}, "simulated")],
)
def test_unlike_results_are_not_compared(changed, cause):
    comparison = compare_runs(record(), record(dict.fromkeys(SERIALS, 50), **changed))

    assert (comparison.verdict, comparison.fleet) == ("incomplete", ())
    assert cause in comparison.findings[0].reason


def test_changes_of_configuration_are_folded_by_host_list():
    def updated(each):
        devices = tuple(replace(device, power_limit_w=500) for device in each.inventory.devices)
        return replace(each, inventory=replace(each.inventory, devices=devices, versions={"driver": "580"}))

    nodes = [*map(updated, NODES[:3]), node("n3", "new", "n31"), NODES[4], node("n9")]

    changes = compare_runs(record(), record(nodes=nodes, network={"NCCL_ALGO": "Tree"})).configuration

    assert [(each.what, each.before, each.after, each.where) for each in changes] == [
        ("driver", "570", "580", "n[0-2]"),
        ("power limit", None, "500 W", "n[0-2]"),
        ("nodes gone", None, None, "n5"),
        ("nodes added", None, None, "n9"),
        ("card replaced", "n30", "new", "n3/gpu0"),
        ("NCCL_ALGO", None, "Tree", "fleet"),
    ]


@settings(max_examples=15)
@given(st.data())
def test_any_record_survives_its_file(tmp_path_factory, data):
    original, path = data.draw(instances_of(RunRecord)), tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(render_baseline(original, "1"))

    assert read_baseline(str(path)) == original


def test_a_baseline_reads_as_people_save_it(tmp_path):
    text = json.dumps(json.loads(render_baseline(record(), "1")), indent=2).replace("\n", "\r\n")
    for data in (text.encode("utf-16"), text.encode("utf-8-sig"), gzip.compress(text.encode())):
        (tmp_path / "b").write_bytes(data)

        assert read_baseline(str(tmp_path / "b")) == record()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ('{"verdict": "pass"}', "is no baseline"),
        ('{"format": 2, "kind": "run"}', "upgrade"),
        ('{"format": 1, "kind": "recipe"}', "not of a run"),
        ('{"format": 1, "kind": "run", "run": {"id": 1}}', "damaged at run.plan"),
        ('{"format": 1, "kind": "run", "x": 1e999}', "no finite number"),
    ],
)
def test_what_is_no_baseline_is_refused(tmp_path, text, cause):
    (tmp_path / "b").write_text(text)

    with pytest.raises(InputError, match=cause):
        read_baseline(str(tmp_path / "b"))


def paired(first_gb_s, *findings):
    """n0 with n1 at that rate, and two sound pairs."""
    links = [Link("n0", "n1", first_gb_s), Link("n2", "n3", 360), Link("n4", "n5", 360)]
    units = tuple(UnitResult(end, link.gb_s, 12) for link in links for end in (link.source, link.target))
    group = GroupResult("MatMul", "H100", 6, units=units, links=(LinkMatrix("Pairs", (), tuple(links)),))
    stage = StageResult("matmul", Scope.CLUSTER, "GB/s", Verdict.PASS, (group,))
    return replace(record(), judgement=Judgement(Verdict.PASS, "", "robust", findings, (), (stage,)))


def test_a_node_is_not_blamed_for_the_pace_of_a_partner_with_a_finding():
    faulty = paired(180, Finding("n0/gpu1", State.WARNING, Kind.LINK, "slow", Action.RESEAT))

    comparison = compare_runs(paired(360), faulty)

    assert named(comparison) == ("abnormal", [("n0/gpu1", "link")])
    assert [each.subject for each in (*comparison.units, *comparison.notes)] == ["n0", "n1"]
    assert [each.subject for each in compare_runs(faulty, paired(360)).units] == ["n0"]
    assert named(compare_runs(paired(360), paired(180)))[1] == [("n0", "regression"), ("n1", "regression")]
