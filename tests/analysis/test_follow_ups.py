from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.evidence import NodeRecord, Retest, RunEvidence, StageEvidence
from seatrial_analysis.findings import Action, Finding, Kind, State, Verdict
from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.live import NodeResult, PastResult
from seatrial_analysis.outcomes import Ending, Outcome, Scope
from seatrial_analysis.results import Judgement, StageResult
from seatrial_analysis.retests.choice import CardMoves, beside_switch, choose_peers, stage_for
from seatrial_analysis.retests.follow_ups import follow_up as followed_up
from seatrial_analysis.retests.follow_ups import open_findings
from seatrial_analysis.standing import Standing, results_by_node
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage.evidence import READ, Client, StorageEvidence, StorageSetup, Target, Tried
from seatrial_analysis.storage.results import StorageResult, StorageTrial
from tests.analysis.retested import judged, node

PEERS = [node(name) for name in "bcd"]
FIRST = [node("a"), *PEERS]
SLOW = {"a0": 80}
FAN = Finding("a", State.WARNING, Kind.FAN, "fan 2 stands still", Action.CHECK_COOLING, part="fan2")


def by_name(nodes):
    return {each.name: each for each in nodes}


def retested(nodes, speeds=None, *, fleet=None, earlier=None, health=()):
    moves = CardMoves(by_name(FIRST), by_name(fleet or nodes))
    findings = tuple(map(moves.noted, (earlier or judged(FIRST, SLOW)).findings))
    return judged(nodes, speeds, Retest(1, findings, {"matmul": sorted({"a", *by_name(nodes)})}), health)


@pytest.mark.parametrize(
    ("nodes", "speeds", "verdict", "resolution", "text"),
    [
        (FIRST, {}, "pass", "cleared", "100 TFLOPS, where it had 80"),
        (FIRST, SLOW, "abnormal", "remains", "20.0% below"),
        (FIRST, {"c1": 80}, "abnormal", "cleared", "passed"),
        ([node("a", "new", "a1"), *PEERS], {}, "pass", "replaced", "serial a0 is now new, which passed"),
        ([node("a", "new", "a1"), *PEERS], {"new": 80}, "abnormal", "remains", "has a finding too"),
        ([node("a", "a1", "a0"), *PEERS], SLOW, "abnormal", "remains", "moved to a/gpu1"),
        (
            [node("a", "b0", "a1"), node("b", "a0", "b1"), *PEERS[1:]],
            SLOW,
            "abnormal",
            "remains",
            "to b/gpu0",
        ),
        ([node("a", "b0", "a1"), node("b", "new", "b1"), *PEERS[1:]], {}, "pass", "replaced", "not new"),
        ([node("a", "b0", "a1"), NodeRecord("b"), *PEERS[1:]], {}, "incomplete", "untested", "may have gone"),
        ([NodeRecord("a", absence="is offline"), *PEERS], {}, "incomplete", "untested", "is offline"),
        (PEERS, {}, "incomplete", "untested", "not part of this retest"),
        ([node("a")], {"a0": 80, "a1": 80}, "incomplete", "untested", "too few or no faster"),
    ],
)
def test_what_becomes_of_a_slow_card(nodes, speeds, verdict, resolution, text):
    judgement = retested(nodes, speeds)

    (follow_up,) = judgement.follow_ups
    assert (judgement.verdict, follow_up.resolution, judgement.retest_of) == (verdict, resolution, 1)
    assert text in follow_up.text
    assert bool(judgement.findings) == (verdict != "pass")


def test_a_card_is_not_cleared_by_leaving_for_a_node_that_is_not_tested():
    nodes = [node("a", "new", "a1"), *PEERS]

    judgement = retested(nodes, fleet=[*nodes, node("spare", "a0", "s1")])

    assert (judgement.verdict, judgement.follow_ups[0].resolution) == ("incomplete", "untested")
    assert [(each.kind, each.serial) for each in open_findings(judgement)] == [("slow", "a0")]


def test_a_finding_of_the_health_checks_clears_only_once_they_no_longer_see_it():
    earlier = judged(FIRST, health=[FAN])

    outcomes = [
        retested(FIRST, earlier=earlier, health=seen) for seen in ([FAN], [replace(FAN, part="fan3")], [])
    ]

    assert [each.follow_ups[0].resolution for each in outcomes] == ["remains", "cleared", "cleared"]
    assert [each.verdict for each in outcomes] == ["abnormal", "abnormal", "pass"]


@pytest.mark.parametrize("subject", ["a", "a/gpu0"])
def test_nvlinks_that_are_not_yet_counted_after_a_boot_clear_nothing(subject):
    down = Finding(subject, State.FAULTY, Kind.NVLINK, "links are down", Action.RESEAT)
    waiting = Finding("a/gpu0", State.UNTESTED, Kind.UNCHECKED, "not yet", Action.RETEST, part="NVLink")

    outcome = retested(FIRST, earlier=judged(FIRST, health=[down]), health=[waiting])

    assert (outcome.follow_ups[0].resolution, outcome.verdict) == ("untested", "incomplete")


def test_nvlinks_beside_a_hidden_card_are_not_cleared():
    down = Finding("a/gpu0", State.FAULTY, Kind.NVLINK, "links are down", Action.RESET, part="links")
    earlier = judged(FIRST, health=[down])
    hiding = replace(FIRST[0], inventory=replace(FIRST[0].inventory, hidden_pci_gpus=("0000:9a:00.0",)))

    assert retested([hiding, *PEERS], earlier=earlier).follow_ups[0].resolution == "untested"
    assert retested(FIRST, earlier=earlier).follow_ups[0].resolution == "cleared"


def test_a_stage_that_a_node_still_owes_keeps_a_retest_from_passing():
    judgement = judged(FIRST, retest=Retest(1, (), {"matmul": list("abcd"), "train": ["e"]}))

    assert judgement.verdict == "incomplete"
    assert [each.reason for each in judgement.findings] == ["e has yet to take train"]


def test_the_standing_follows_the_retest_and_keeps_what_another_test_found():
    weak = Finding(
        "a/gpu1", State.FAULTY, Kind.MEMORY, "a bit flipped", Action.REPLACE, "memory", uuid="GPU-a1"
    )
    memory = PastResult("a/gpu1", "memory", "Memory", None, 2700, "GB/s", State.FAULTY, "GPU-a1")
    standing, kinds = Standing(), []
    standing.add(NodeResult(1, 0, (memory,), (weak,)))

    for judgement in (judged(FIRST, SLOW), retested(PEERS), retested(FIRST)):
        standing.add(results_by_node(2, 0, judgement, by_name(FIRST))["a"])
        kinds.append({each.kind for each in standing.open_findings(FIRST[0].inventory.devices)})

    assert kinds == [{"memory", "slow"}, {"memory", "slow"}, {"memory"}]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["H100", "A100"]), st.integers(0, 3)), max_size=30))
def test_peers_are_like_the_suspects_and_outnumber_them_where_they_can(fleet):
    records = by_name(
        node(f"n{i}", model=model, switches=(f"s{s}",)) for i, (_, model, s) in enumerate(fleet)
    )
    suspects = {f"n{i}" for i, (suspect, *_) in enumerate(fleet) if suspect}
    good = [name for name in records if name not in suspects]

    peers = choose_peers(suspects, good, records)

    assert len(set(peers)) == len(peers) and set(peers) <= set(good)
    for model in ("H100", "A100"):
        bad, chosen, there = (
            sum(records[name].inventory.devices[0].model == model for name in each)
            for each in (suspects, peers, good)
        )
        assert chosen == (min(there, max(bad + 1, 4 - bad)) if bad else 0)


def test_the_nearest_nodes_and_switches_come_first():
    records = by_name(node(f"n{i:02}", switches=(f"leaf{i // 4}", f"spine{i // 12}")) for i in range(24))
    good = [name for name in records if name != "n17"]

    assert choose_peers({"n17"}, good, records) == ["n16", "n18", "n19"]
    assert {records[name].switches[0] for name in beside_switch("leaf4", records, good)} == {"leaf3", "leaf5"}


def test_a_health_finding_gets_the_load_that_would_show_it():
    workloads = {"first": "train", "cards": "matmul", "hot": "soak"}

    assert [stage_for(replace(FAN, kind=kind), workloads) for kind in (Kind.FAN, Kind.ECC)] == [
        "hot",
        "cards",
    ]


@pytest.mark.parametrize("kind", [Kind.CORRUPT, Kind.MEMORY])
def test_a_card_that_lost_data_stays_condemned_until_it_is_replaced(kind):
    proof = Finding("a/gpu0", State.FAULTY, kind, "a bit flipped", Action.REPLACE, "matmul", uuid="GPU-a0")
    swapped = [node("a", "a1", "a0"), *PEERS]
    findings, standing = [proof], Standing()

    def again(nodes, findings, speeds=None):
        return judged(nodes, speeds, Retest(1, tuple(findings), {"matmul": list("abcd")}))

    for nodes, speeds in ((FIRST, None), (FIRST, SLOW), (swapped, None)):
        judgement = again(nodes, findings, speeds)
        findings = open_findings(judgement)
        standing.add(results_by_node(2, 0, judgement, by_name(nodes))["a"])
        assert judgement.verdict == "abnormal"
        for each in (findings, standing.open_findings(nodes[0].inventory.devices)):
            assert [(f.uuid, f.state) for f in each if f.kind is kind] == [("GPU-a0", "faulty")]

    assert judgement.follow_ups[0].text.startswith("moved to a/gpu1: not seen again")
    assert again([node("a", "a1", "new"), *PEERS], findings).verdict == "pass"
    assert again(FIRST, [replace(proof, action=Action.CHECK_NODE)]).verdict == "pass"


@pytest.mark.parametrize(
    ("change", "of_target", "of_client"),
    [
        ({}, "cleared", "cleared"),
        ({"left": True}, "untested", "untested"),
        ({"target": "other"}, "untested", "untested"),
        ({"nodes": PEERS}, "untested", "untested"),
        ({"found": True}, "remains", "untested"),
    ],
)
def test_storage_clears_only_once_its_stage_has_run_whole(change, of_target, of_client):
    slow = Finding("storage:data", State.WARNING, Kind.SLOW, "slow", Action.CHECK_STORAGE, "reads")
    earlier = slow, replace(slow, subject="a", part="data")
    nodes, target = by_name(change.get("nodes", FIRST)), change.get("target", "data")
    trial = StorageTrial(target, tuple(nodes), (1,) * len(nodes))
    clients = [
        Client(n, r.inventory.devices[0], 1, 1, Outcome(0, Ending.FINISHED), (), ()) for n, r in nodes.items()
    ]
    setup = StorageSetup(READ, [Target(target, "/data")], dict.fromkeys(nodes, 1), "H100", DeviceKind.GPU, {})
    stage = StageEvidence(
        "reads", Scope.CLUSTER, "GB/s", storage=StorageEvidence(setup, [Tried(trial, clients)])
    )
    result = StageResult(
        "reads", Scope.CLUSTER, "GB/s", Verdict.PASS, storage=(StorageResult(target, "/data"),)
    )
    result = replace(result, next_trials=(trial,) * change.get("left", 0))
    judgement = Judgement(Verdict.PASS, "", Rule.ROBUST, (slow,) * change.get("found", 0), (), (result,))
    evidence = RunEvidence(Rule.ROBUST, nodes, [stage], retest=Retest(1, earlier, {"reads": list("abcd")}))

    resolutions = {
        each.earlier.subject: each.resolution for each in followed_up(evidence, judgement).follow_ups
    }

    assert resolutions == {"storage:data": of_target, "a": of_client}
