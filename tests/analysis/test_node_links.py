import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis import readings
from seatrial_analysis.cards.conditions import Conditions
from seatrial_analysis.evidence import Attempt, Group, NodeRecord, RunEvidence, StageEvidence, Unit
from seatrial_analysis.findings import Action, Cause, Kind, State, Verdict
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.links.bus_bandwidth import COLLECTIVES, bus_gb
from seatrial_analysis.node_links.blame import blame_devices
from seatrial_analysis.outcomes import Ending, Outcome, Scope
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run

H100, L40S, V100 = "NVIDIA H100 80GB HBM3", "NVIDIA L40S", "Tesla V100-SXM2-32GB"
SIZES = (2**20, 2**30)
SWITCHED = np.full((8, 8), 350.0)
# Two sockets, and cards in twos behind bridges.
NEAR_AND_FAR = np.array(
    [[24.0 if a // 2 == b // 2 else 18 if a // 4 == b // 4 else 9 for b in range(8)] for a in range(8)]
)


def attempt(copies=SWITCHED, busbw=360.0, collectives=(), kind="gpu", conditions=()):
    ranks = len(copies)
    figures = [{readings.copy_gb_s(b): copies[a, b] for b in range(ranks) if b != a} for a in range(ranks)]
    for name in COLLECTIVES:
        for size in SIZES:
            seconds = bus_gb(name, size, ranks) / dict(collectives).get(name, 360)
            figures[0][readings.sweep_seconds(name, size)] = seconds
    outcomes = tuple((f"{kind}{r}", Outcome(r, Ending.FINISHED, figures=figures[r])) for r in range(ranks))
    return Attempt(Ending.FINISHED, np.full(20, busbw, np.float32), conditions=conditions, outcomes=outcomes)


def slowed(copies=SWITCHED, cards=(), pairs=(), share=0.5):
    slow = np.zeros(copies.shape, bool)
    slow[list(cards), :] = slow[:, list(cards)] = True
    for pair in pairs:
        slow[pair] = True
    return np.where(slow, copies * share, copies)


def judge(attempts, retest=None, model=H100, rule=Rule.ROBUST, floor=None, kind=DeviceKind.GPU):
    """The retest is the first node's."""
    units = [
        Unit(f"n{i}", None, [each], [retest] if retest and not i else []) for i, each in enumerate(attempts)
    ]
    nodes = {}
    for unit in units:
        places = range(len(attempts[-1].outcomes))
        cards = [Device(f"{unit.node}-{i}", kind, model, f"{kind}{i}", f"S{unit.node}{i}") for i in places]
        nodes[unit.node] = NodeRecord(unit.node, Inventory(tuple(cards)))
    group = Group("All-reduce", model, kind, floor, "the plan's minimum", units)
    stage = StageEvidence("inside-node", Scope.NODE, "GB/s", groups=[group], workload="collectives")
    return judge_run(RunEvidence(rule, nodes, [stage]))


def named(judgement):
    return [(finding.subject, finding.kind, finding.part) for finding in judgement.findings]


@pytest.mark.parametrize(("model", "copies", "noise"), [(H100, SWITCHED, 0.01), (L40S, NEAR_AND_FAR, 0.03)])
@pytest.mark.parametrize("nodes", [1, 2, 16, 200])
def test_healthy_nodes_pass_with_near_and_far_pairs_and_noise(model, copies, noise, nodes):
    random = np.random.default_rng(0)
    attempts = [attempt(copies * random.uniform(1 - 2 * noise, 1 + 2 * noise, (8, 8))) for _ in range(nodes)]
    judgement = judge(attempts, model=model)
    assert (judgement.verdict, judgement.findings) == (Verdict.PASS, ())
    assert not judgement.stages[0].unconfirmed_nodes


@pytest.mark.parametrize(("model", "copies"), [(H100, SWITCHED), (L40S, NEAR_AND_FAR)])
def test_a_card_with_slow_links_is_named_in_place_of_its_node(model, copies):
    bad = attempt(slowed(copies, cards=[5]), busbw=180, collectives=dict.fromkeys(COLLECTIVES, 180))
    judgement = judge([bad, *[attempt(copies)] * 4], model=model)
    (finding,) = judgement.findings
    assert (finding.subject, finding.kind, finding.action) == ("n0/gpu5", Kind.LINK, Action.RESEAT)
    assert (finding.uuid, finding.serial, finding.measured / finding.expected) == ("n0-5", "Sn05", 0.5)
    assert finding.reason == "14 of the 14 copies to and from it are 50.0% below the same on 4 peers"
    assert "not confirmed" in finding.evidence[1] and "all-reduce is 50.0% below" in finding.evidence[2]
    assert judgement.stages[0].unconfirmed_nodes == ("n0",)


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        (attempt(slowed(cards=[1, 6])), [("n0/gpu1", None), ("n0/gpu6", None)]),
        (attempt(slowed(pairs=[(3, b) for b in range(8)])), [("n0/gpu3", None)]),
        (attempt(slowed(pairs=[(6, 2)])), [("n0", "gpu2-gpu6")]),
        (attempt(slowed(cards=[0], pairs=[(2, 6)])), [("n0", "gpu2-gpu6"), ("n0/gpu0", None)]),
        (attempt(slowed(cards=range(8)), busbw=180), [("n0", None)]),
        (attempt(slowed(pairs=[(a, b) for a in range(4) for b in range(4, 8)])), [("n0", None)]),
        (attempt(slowed(pairs=[(a, b) for a in range(2) for b in range(2, 8)])), [("n0", None)]),
        (attempt(collectives={"all_to_all": 200}), [("n0", "all_to_all")]),
        (attempt(busbw=200), [("n0", None)]),
    ],
    ids=[
        "two cards",
        "outbound",
        "pair",
        "card and pair",
        "all",
        "sockets",
        "bridge",
        "collective",
        "all-reduce",
    ],
)
def test_each_fault_is_named_once_at_its_own_level(bad, expected):
    judgement = judge([bad, *[attempt()] * 4], retest=bad)
    assert named(judgement) == [(subject, Kind.LINK, part) for subject, part in expected]
    assert all(any("confirmed by a retest" in text for text in each.evidence) for each in judgement.findings)
    assert not judgement.stages[0].unconfirmed_nodes


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(3, 16).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), max_size=n // 2))
    )
)
def test_up_to_half_of_the_cards_are_named_and_none_of_their_partners(case):
    devices, bad = case
    slow = (slowed(np.ones((devices, devices)), cards=bad) < 1) & ~np.eye(devices, dtype=bool)
    assert blame_devices(slow) == sorted(bad)


def test_a_normal_retest_leaves_a_note_and_one_without_the_figures_clears_nothing():
    attempts = [attempt(slowed(cards=[5])), *[attempt()] * 4]
    cleared = judge(attempts, retest=attempt())
    assert cleared.verdict is Verdict.PASS and "a retest was normal" in cleared.notes[0].text
    assert not any(link.state for matrix in cleared.stages[0].groups[0].links for link in matrix.links)
    assert named(judge(attempts, retest=replace(attempt(), outcomes=()))) == [("n0/gpu5", Kind.LINK, None)]


def test_sigma_asks_for_no_retest():
    judgement = judge([attempt(slowed(cards=[5])), *[attempt()] * 4], retest=attempt(), rule=Rule.SIGMA)
    assert named(judgement) == [("n0/gpu5", Kind.LINK, None)] and not judgement.stages[0].unconfirmed_nodes


@pytest.mark.parametrize(
    ("model", "devices", "found"), [(H100, 8, 1), (H100, 4, 1), (V100, 8, 0), (L40S, 8, 0)]
)
def test_a_lone_node_is_judged_against_itself_only_if_its_pairs_are_wired_alike(model, devices, found):
    judgement = judge([attempt(slowed(SWITCHED[:devices, :devices], cards=[2]))], model=model)
    assert named(judgement) == [("n0/gpu2", Kind.LINK, None)] * found
    assert any("not judged" in fact for fact in judgement.stages[0].groups[0].facts) != found


def test_a_minimum_holds_for_the_node_until_a_card_explains_it():
    assert named(judge([attempt()], floor=400)) == [("n0", Kind.BELOW_FLOOR, None)]
    assert named(judge([attempt(slowed(cards=[2]))], floor=400)) == [("n0/gpu2", Kind.LINK, None)]


def test_what_telemetry_explains_keeps_its_cause():
    hot = (("gpu5", Conditions(20, thermal_samples=20, max_temperature_c=90)),)
    bad = attempt(busbw=250, collectives={"all_gather": 250}, conditions=hot)
    (on_node,) = judge([bad, *[attempt()] * 4]).findings
    assert (on_node.subject, on_node.kind, on_node.cause) == ("n0", Kind.SLOW, Cause.HEAT)
    bad = attempt(slowed(cards=[5]), busbw=250, conditions=hot)
    (on_card,) = judge([bad, *[attempt()] * 4]).findings
    assert (on_card.subject, on_card.cause, on_card.action) == ("n0/gpu5", Cause.HEAT, Action.CHECK_COOLING)


@pytest.mark.parametrize("busbw", [360, 180])
def test_a_card_that_another_process_used_is_not_accused(busbw):
    busy = attempt(slowed(cards=[5]), busbw, conditions=(("gpu5", Conditions(20, shared_samples=20)),))
    (finding,) = judge([busy, *[attempt()] * 4]).findings
    assert (finding.state, finding.kind) == (State.UNTESTED, Kind.BUSY)


@pytest.mark.parametrize(("share", "found"), [(0.6, 0), (0.3, 1)])
def test_shared_cores_may_stray_far(share, found):
    healthy, slow = (attempt(slowed(SWITCHED[:4, :4], [1], share=s), kind="cpu") for s in (1, share))
    judgement = judge([slow, *[healthy] * 3], model="EPYC", kind=DeviceKind.CPU)
    assert named(judgement) == [("n0/cpu1", Kind.LINK, None)] * found


@pytest.mark.parametrize("value", [None, 0.0, -1.0, np.nan, np.inf, 5e-324])
@pytest.mark.parametrize("name", [readings.copy_gb_s(3), readings.sweep_seconds("all_gather", 2**30)])
def test_a_figure_that_is_missing_or_senseless_is_untested(name, value):
    broken = attempt()
    figures = broken.outcomes[0][1].figures
    figures.pop(name) if value is None else figures.update({name: value})
    judgement = judge([broken, *[attempt()] * 3])
    assert (judgement.verdict, named(judgement)) == (Verdict.INCOMPLETE, [("n0", Kind.NO_DATA, None)])


NAMES = st.builds(
    "{}/{}/{}".format,
    st.sampled_from(["sweep_seconds", "copy_gb_s", ""]),
    st.sampled_from([*COLLECTIVES, "1", "gather"]),
    st.sampled_from(["0", "-1", "64", "064", "٣", "²", "", "1/2", "9" * 5000]),
) | st.sampled_from([readings.copy_gb_s(rank) for rank in (-1, 0, 1, 2, 99)])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.dictionaries(NAMES, st.floats(), max_size=6), max_size=3), min_size=1, max_size=4)
)
@pytest.mark.filterwarnings("error")
def test_nothing_that_agents_send_crashes_it_or_passes(nodes):
    attempts = []
    for ranks in nodes:
        outcomes = [(f"gpu{r}", Outcome(r, Ending.FINISHED, figures=each)) for r, each in enumerate(ranks)]
        attempts.append(replace(attempt(), outcomes=tuple(outcomes)))
    judgement = judge(attempts)
    assert judgement.verdict is not Verdict.PASS
    json.dumps(asdict(judgement), allow_nan=False)


@pytest.mark.parametrize(("nodes", "drawn"), [(4, [None, "n0", "n1", "n2", "n3"]), (65, [None, "n0"])])
def test_the_results_hold_the_sweep_and_the_matrices(nodes, drawn):
    bad = attempt(slowed(pairs=[(6, 2)]), collectives={"all_reduce": 100})
    group = judge([bad, *[attempt()] * (nodes - 1)]).stages[0].groups[0]
    assert [(point.collective, point.size_bytes) for point in group.sweep] == [
        (name, size) for name in COLLECTIVES for size in SIZES
    ]
    assert (group.sweep[1].busbw_gb_s, group.sweep[1].algbw_gb_s) == pytest.approx((360, 360 / 1.75))
    assert [matrix.node for matrix in group.links] == drawn
    assert [link.gb_s for link in group.links[0].links] == [350] * 56
    (slow,) = (link for link in group.links[1].links if link.state)
    assert (slow.source, slow.target, slow.gb_s, slow.expected_gb_s) == ("gpu6", "gpu2", 175, 350)


@pytest.mark.parametrize(("bad", "sound"), [(3, 0), (8, 0), (5, 3)])
def test_one_slot_that_is_slow_on_most_nodes_is_one_finding_on_the_fleet(bad, sound):
    judgement = judge([*[attempt(slowed(cards=[3]))] * bad, *[attempt()] * sound])
    assert named(judgement) == [("fleet", Kind.LINK, "gpu3")]
    assert (
        f"on {bad} of {bad + sound} nodes, copies to and from gpu3 are 50.0%" in judgement.findings[0].reason
    )
    assert sum(bool(link.state) for link in judgement.stages[0].groups[0].links[0].links) == 14
    assert not judgement.stages[0].unconfirmed_nodes


def test_the_fleet_is_named_only_for_what_peers_cannot_show_on_an_even_board():
    slot, pair = attempt(slowed(cards=[3])), attempt(slowed(pairs=[(6, 2)]))
    busy = attempt(slowed(cards=[3]), conditions=(("gpu3", Conditions(20, shared_samples=20)),))
    assert named(judge([pair] * 4)) == [("fleet", Kind.LINK, "gpu2-gpu6")]
    assert named(judge([slot, slot, attempt(), attempt()])) == [
        (f"n{n}/gpu3", Kind.LINK, None) for n in (0, 1)
    ]
    assert named(judge([slot] * 4, model=V100)) == named(judge([busy] * 4)) == []


def test_an_all_reduce_that_a_link_explains_is_not_called_unexplained():
    (finding,) = judge([attempt(slowed(cards=[5]), busbw=180), *[attempt()] * 4]).findings
    assert finding.evidence[-1].endswith("in 100% of iterations")
