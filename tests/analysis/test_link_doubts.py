"""Fabrics in which the obvious reading of the pairs is wrong."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from seatrial_analysis.evidence import Retest, RunEvidence, StageEvidence
from seatrial_analysis.findings import Action, Cause, Finding, Kind, State
from seatrial_analysis.inventory import Adapter, AdapterPort, DeviceKind, Inventory
from seatrial_analysis.links.evidence import LinkGroup, LinksEvidence
from seatrial_analysis.links.judge import judge_links
from seatrial_analysis.links.search import LinkSearch
from seatrial_analysis.outcomes import Ending, Scope
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.verdict import judge_run
from tests.analysis.test_links import CARDS, SLOW, Fabric, named

HOT = [Finding("n00/gpu1", State.WARNING, Kind.SLOW, "", Action.CHECK_COOLING, cause=Cause.HEAT)]


@dataclass
class Fitful(Fabric):
    """n03 ends so in some rounds."""

    ending: object = "wrong"
    when: tuple = (1,)

    def _test(self, pairing, loads):
        self.endings = {"n03": self.ending} if self.rounds in self.when else {}
        return super()._test(pairing, loads)


@dataclass
class Contagious(Fabric):
    """Whoever meets n03 ends so."""

    ending: Ending = Ending.CRASHED

    def _test(self, pairing, loads):
        self.endings = {n: self.ending for n in pairing.nodes if n != "n03" and "n03" in pairing.nodes}
        return super()._test(pairing, loads)


@dataclass
class Wired(Fabric):
    """With all that the floor by ports rests on. Every node has that `share` of its speed."""

    share: float = 0.1
    ports_gbit_s: tuple = (400,)
    model: str = "NVIDIA H100 80GB HBM3"
    step_gb: float = 2.0

    def __post_init__(self):
        super().__post_init__()
        self.speeds = dict.fromkeys(self.nodes, self.share) | self.speeds
        ports = tuple(AdapterPort(n, "InfiniBand", rate) for n, rate in enumerate(self.ports_gbit_s))
        names = tuple(f"mlx5_0/{port.number}" for port in ports)
        inventory = Inventory(rdma_ports=names, rdma_adapters=(Adapter("mlx5_0", ports=ports),))
        self.nodes = {name: replace(node, inventory=inventory) for name, node in self.nodes.items()}

    def _test(self, pairing, loads):
        test = super()._test(pairing, loads)
        ranks = [replace(rank, device=replace(rank.device, model=self.model)) for rank in test.job.ranks]
        seconds = np.full(3, self.step_gb / test.gb_s, np.float32)
        return replace(test, job=replace(test.job, ranks=ranks, seconds=seconds))


def retest(speeds, earlier, **plan):
    fabric = Fabric(16, 8, speeds=speeds)
    fabric.nodes = {
        name: replace(
            fabric.nodes[name], inventory=Inventory(tuple(replace(c, uuid=name + c.uuid) for c in CARDS))
        )
        for name in ("n00", "n01", "n02", "n08", "n09")
    }
    fabric.search(**plan)
    names = list(fabric.nodes)
    links = LinksEvidence([LinkGroup("All-reduce", "4 x H100", DeviceKind.GPU, names, fabric.tests)], **plan)
    stage = StageEvidence("links", Scope.CLUSTER, "GB/s", workload="links", links=links)
    evidence = RunEvidence(
        Rule.ROBUST, fabric.nodes, [stage], retest=Retest(1, tuple(earlier), {"links": names})
    )
    return [each.resolution for each in judge_run(evidence).follow_ups]


def test_a_retest_clears_a_rail_only_once_it_is_as_fast_as_was_expected():
    speeds, suspects = {("n00", 2): 0.5, ("n08", 2): 0.5}, ["n00", "n08"]
    earlier = Fabric(32, 8, speeds=speeds).search()
    everywhere = {f"n{n:02}": 0.8 for n in range(16)}

    assert retest(speeds, earlier, retested=suspects) == ["remains"] * 2
    assert retest(speeds, earlier) == retest(everywhere, earlier, retested=suspects) == ["untested"] * 2
    assert retest({}, earlier, retested=suspects) == ["cleared"] * 2


def test_in_a_retest_good_peers_meet_though_each_has_a_suspect_beside_it():
    suspects = [f"n{n:02}" for n in range(0, 10, 2)]
    fabric = Fabric(11, 2, speeds=dict.fromkeys(suspects, 0.5))

    assert named(fabric.search(retested=suspects)) == dict.fromkeys(suspects, SLOW)


def test_one_wrong_sum_is_a_finding_that_names_both_ends():
    (finding,) = Fitful(8).search()

    assert (finding.subject, finding.state, finding.kind) == ("fleet", State.WARNING, Kind.CORRUPT)
    assert "between n02 and n03" in finding.reason


def test_wrong_sums_are_not_lost_to_a_pass_or_to_a_test_of_switches():
    assert named(Fitful(8, when=(3, 4)).search(all_pairs=True)) == {"n03": (State.FAULTY, Kind.CORRUPT)}
    assert named(Fitful(16, 4, when=(2,)).search()) == {"fleet": (State.WARNING, Kind.CORRUPT)}


def test_the_partner_of_a_handicapped_node_is_judged_with_another():
    speeds = {("n00", "inside"): 0.5}
    fabric = Fabric(8, speeds=speeds | {("n01", "inside"): 0.3})

    assert (named(fabric.search(HOT)), fabric.rounds) == ({"n01": SLOW}, 3)
    assert Fabric(8, speeds=speeds).search(HOT) == []


def test_a_node_that_kills_its_partners_is_named_and_they_are_not():
    fabric = Contagious(8)

    assert (named(fabric.search()), fabric.rounds) == ({"n03": (State.FAULTY, Kind.LINK)}, 2)


@pytest.mark.parametrize(("ending", "lost"), [(Ending.DEVICE_ERROR, 2), (Ending.SETUP, 3)])
def test_a_node_loses_only_so_many_partners(ending, lost):
    fabric = Contagious(16, ending=ending)

    assert named(fabric.search())["n03"] == (State.UNTESTED, Kind.NO_DATA)
    assert len({node for test in fabric.tests if "n03" in test.nodes for node in test.nodes}) == 1 + lost


@pytest.mark.parametrize("when", [(1,), (2,)])
def test_a_lone_crash_accuses_nobody_and_is_noted(when):
    fabric = Fitful(16, 4, ending=Ending.CRASHED, when=when)

    assert fabric.search() == []
    assert any("a worker died" in note for note in fabric.notes)


@pytest.mark.parametrize(
    ("size", "per_switch", "node", "switch", "speed"),
    [
        (25, 5, "n05", "leaf1", 0.1),
        (28, 7, "n07", "leaf1", 0.1),
        (40, 3, "n06", "leaf2", 0.3),
        (12, 3, "n07", "leaf1", 0.5),
    ],
)
def test_a_slow_uplink_neither_accuses_a_node_nor_hides_one(size, per_switch, node, switch, speed):
    fabric = Fabric(size, per_switch, speeds={node: 0.5, switch: speed})

    assert named(fabric.search()) == {node: SLOW, f"switch:{switch}": SLOW}
    # Of three nodes behind a bad uplink, only one pair at a time can be tested.
    assert len({test.round for test in fabric.tests if not test.level}) <= (4 if size == 40 else 3)


def test_a_rail_that_is_slow_everywhere_is_the_fleets_unless_adapters_are_shared():
    def slow_on(*rails):
        return Fabric(16, speeds={(f"n{n:02}", rail): 0.5 for n in range(16) for rail in rails})

    (finding,) = slow_on(2).search()

    assert (finding.subject, finding.part, finding.measured, finding.expected) == ("fleet", "rail 2", 25, 50)
    shared = slow_on(2, 3)
    assert shared.search() == [] and "by design" in shared.notes[0]


def test_with_no_minimum_the_result_says_that_speed_was_not_judged():
    fabric = Fabric(2, speeds={"n00": 0.1})

    assert fabric.search() == []
    assert "absolute speed was not judged" in fabric.notes[0] and "40 Gb/s" in fabric.notes[0]
    assert fabric.search(minimum_gb_s=10) == [] == fabric.notes


def test_a_small_switch_does_not_clear_a_large_one():
    assert named(Fabric(26, 8, speeds={"leaf2": 0.4}).search()) == {"switch:leaf2": SLOW}


def test_siblings_that_cannot_decide_borrow_a_partner_and_its_path_accuses_neither():
    assert named(Fabric(16, 4, 2, speeds={"leaf0": 0.5}).search()) == {"switch:leaf0": SLOW}
    assert "switch:leaf1" not in {
        f.subject for f in Fabric(16, 4, 2, speeds={"leaf0": 0.5, "pod1": 0.2}).search()
    }


@pytest.mark.parametrize(
    ("size", "per_switch", "speeds"),
    [
        (36, 5, {"n25": 0.63, "n28": 0.3, "leaf5": 0.41}),
        (24, 3, {"n12": 0.46, "n19": 0.46, "leaf4": 0.3, "leaf1": 0.4}),
        (30, 5, {"n02": 0.31, "n00": 0.29, "leaf0": 0.52}),
        (17, 3, {"n03": 0.74, "leaf1": 0.46, "leaf0": 0.14}),
    ],
)
def test_a_good_node_is_not_accused_by_strangers_across_its_slow_uplink(size, per_switch, speeds):
    findings = Fabric(size, per_switch, speeds=speeds, noise=0.01).search()

    assert {each for each in named(findings) if each[0] == "n"} == {each for each in speeds if each[0] == "n"}


def test_nodes_that_their_switch_hides_are_untested_and_show_after_its_repair():
    speeds = {"n04": 0.25, "n05": 0.57}
    fabric = Fabric(27, 3, speeds=speeds | {"leaf1": 0.41}, noise=0.01)

    (finding,) = fabric.search()

    assert finding.subject == "switch:leaf1"
    assert "n[03-05]" in finding.reason and "could not be told apart" in finding.reason
    states = {unit.subject: unit.state for unit in fabric.judgement.groups[0].units if unit.state}
    assert states == dict.fromkeys(["n03", "n04", "n05"], State.UNTESTED)
    assert named(Fabric(27, 3, speeds=speeds).search()) == dict.fromkeys(speeds, SLOW)


@pytest.mark.parametrize(("size", "rounds"), [(2, 2), (8, 1)])
def test_a_fabric_far_under_its_ports_rate_needs_its_configuration_fixed(size, rounds):
    fabric = Wired(size)

    (finding,) = fabric.search()

    assert (finding.subject, finding.action, fabric.rounds) == ("fleet", Action.FIX_CONFIGURATION, rounds)
    assert (finding.measured, finding.expected) == (5, 12.5)


def test_the_ports_floor_accuses_no_node_and_gives_way_to_the_plan():
    fabric = Wired(8, share=0.26, speeds={"n01": 0.24})

    assert fabric.search() == [] and "held only to 12.5 GB/s" in fabric.notes[0]
    assert named(Wired(8, share=1, speeds={"n01": 0.1}).search()) == {"n01": SLOW}
    for plan in ({"minimum_gb_s": 0}, {"minimum_gb_s": 10}, {"oversubscription": 4}):
        assert Wired(8).search(**plan) == []


@pytest.mark.parametrize(
    "doubt",
    [
        {"ports_gbit_s": (400, 100)},
        {"ports_gbit_s": (400, None)},
        {"model": "NVIDIA L4"},
        {"model": "Tesla V100-SXM2-32GB"},
        {"step_gb": 0.001},
        {"on_sockets": ("n00", "n02")},
    ],
)
def test_the_ports_floor_spares_a_fabric_that_may_be_that_slow_by_design(doubt):
    assert Wired(4, **doubt).search(sockets_chosen=True) == []


@pytest.mark.parametrize(
    ("shape", "speeds"),
    [((27, 5, 2), {"leaf4": 0.35}), ((42, 8, 2), {"leaf4": 0.43}), ((39, 2, 2), {"leaf18": 0.49})],
)
def test_a_pod_is_not_accused_when_only_one_of_its_leaves_falls_short(shape, speeds):
    findings = Fabric(*shape, speeds=speeds).search()

    assert named(findings) == {f"switch:{leaf}": SLOW for leaf in speeds}


@pytest.mark.parametrize(
    ("size", "speeds"), [(5, {"leaf0": 0.11, "n01": 0}), (5, {"leaf0": 0.51, "n00": 0.71})]
)
def test_a_good_neighbour_settles_whether_it_is_the_node_or_its_uplink(size, speeds):
    findings = Fabric(size, 3, speeds=speeds, noise=0.01).search()

    assert {each for each in named(findings) if each[0] == "n"} == {each for each in speeds if each[0] == "n"}


@pytest.mark.parametrize("bad", ["n08", "leaf2"])
@pytest.mark.parametrize("speed", [0, 0.5])
def test_a_node_alone_behind_an_uplink_shares_its_warning_with_it(bad, speed):
    (finding,) = Fabric(9, 4, speeds={bad: speed}).search()

    assert (finding.subject, finding.state, finding.action) == ("n08", State.WARNING, Action.CHECK_NETWORK)
    assert finding.reason.endswith("no test could tell the link of n08 from the uplink of leaf2")


def test_a_dead_node_is_faulty_once_its_uplink_has_carried_anything():
    dead, slow = Fabric(10, 4, speeds={"n08": 0, "leaf2": 0.25}).search()

    assert (dead.subject, dead.state, dead.action) == ("n08", State.FAULTY, Action.CHECK_CABLE)
    assert (slow.subject, slow.action) == ("n09", Action.CHECK_NETWORK)


def test_a_slow_node_that_is_in_every_pair_under_a_switch_is_not_its_own_reference():
    assert named(Fabric(4, 3, speeds={"n00": 0.5}).search()) == {"n00": SLOW}


def test_a_stored_run_that_had_no_tie_breaks_is_judged_whole(monkeypatch):
    fabric = Fabric(5, 3, speeds={"leaf0": 0.51, "n00": 0.71}, noise=0.01)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(LinkSearch, "_tie_breaks", lambda _: [])
        fabric.search()
    group = LinkGroup("All-reduce", "4 x H100", DeviceKind.GPU, list(fabric.nodes), fabric.tests)

    again = judge_links(LinksEvidence([group]), "links", fabric.nodes, (), False)

    assert again.next_round and again.remarks == fabric.judgement.remarks
