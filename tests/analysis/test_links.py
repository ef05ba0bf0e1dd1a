"""The link stage's search, played against a pretend fabric."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.evidence import NodeRecord
from seatrial_analysis.findings import Action, Cause, Finding, Kind, State
from seatrial_analysis.inventory import Device, DeviceKind, Inventory
from seatrial_analysis.links.evidence import LinkGroup, LinksEvidence, PairTest
from seatrial_analysis.links.isolation import Isolation
from seatrial_analysis.links.judge import judge_links
from seatrial_analysis.links.results import Pairing
from seatrial_analysis.models.evidence import Job, Rank
from seatrial_analysis.outcomes import PULSE_AGE_S, Ending, Outcome
from seatrial_analysis.readings import DEFECT
from seatrial_analysis.results import TaskState

CARDS = [Device(f"GPU-{n}", DeviceKind.GPU, "H100", f"gpu{n}") for n in range(4)]
RAIL_GB_S = 50.0


@dataclass
class Fabric:
    size: int
    per_switch: int = 0
    per_pod: int = 0  # switches
    speeds: dict = field(default_factory=dict)  # by node, (node, rail), pair, or switch
    uplinks: float = 1.0  # of what a switch's nodes can send
    endings: dict = field(default_factory=dict)  # by node
    versions: dict = field(default_factory=dict)
    on_sockets: tuple = ()
    noise: float = 0.0

    def __post_init__(self):
        self.random = np.random.default_rng(self.size)
        self.nodes = {
            (name := f"n{n:02}"): NodeRecord(
                name,
                Inventory(versions={"driver": self.versions.get(name, "580")}, rdma_ports=("mlx5_0/1",)),
                switches=self._path(n),
            )
            for n in range(self.size)
        }

    def _path(self, n):
        leaf = n // self.per_switch if self.per_switch else None
        return (
            ()
            if leaf is None
            else (f"leaf{leaf}", *[f"pod{leaf // (self.per_pod or 1)}"] * bool(self.per_pod))
        )

    def search(self, earlier=(), **plan):
        domains = {name: "".join(node.switches[:1]) for name, node in self.nodes.items()}
        first = Isolation(()).next_round(
            domains, scan=plan.get("all_pairs", False), apart=plan.get("retested", ())
        )
        pairings, self.tests, self.rounds = [Pairing(pair, 0) for pair in first], [], 0
        while True:
            self.rounds += 1
            assert self.rounds < 60
            loads = Counter(switch for each in pairings for switch in self._crossed(each.nodes))
            for pairing in pairings:
                self.tests.append(self._test(pairing, loads))
            group = LinkGroup("All-reduce", "4 x H100", DeviceKind.GPU, list(self.nodes), self.tests)
            self.judgement = judge_links(LinksEvidence([group], **plan), "links", self.nodes, earlier, False)
            if not (pairings := self.judgement.next_round):
                self.notes = [note.text for note in self.judgement.remarks.notes]
                return self.judgement.remarks.findings

    def _crossed(self, pair):
        return set(self.nodes[pair[0]].switches) ^ set(self.nodes[pair[1]].switches)

    def _test(self, pairing, loads):
        pair = pairing.nodes
        shares = [self.speeds.get(key, 1) for key in (*pair, pair, pair[::-1])]
        for switch in self._crossed(pair):
            nodes = sum(switch in node.switches for node in self.nodes.values())
            shares.append(self.speeds.get(switch, 1) * self.uplinks * nodes / loads[switch])
        share = min(shares) * self.random.normal(1, self.noise)
        rails = tuple(
            RAIL_GB_S * share * min(self.speeds.get((n, rail), 1) for n in pair) for rail in range(4)
        )
        total = 4 * min(rails) * min(self.speeds.get((node, "inside"), 1) for node in pair)
        failed = not total or any(node in self.endings for node in pair)
        usual = Ending.FINISHED if not failed else Ending.STOPPED if total else Ending.HUNG
        details = {"nccl_network": "Socket" if set(pair) & set(self.on_sockets) else "IB"}

        def outcome(node):
            if self.endings.get(node) == "wrong":
                return Outcome(0, Ending.DEVICE_ERROR, "a wrong sum", details={DEFECT: "corrupt"})
            return Outcome(0, self.endings.get(node, usual), "it ended", "", details, {PULSE_AGE_S: 0})

        ranks = [Rank(node, card, outcome(node)) for node in pair for card in CARDS]
        job = Job(len(self.tests) + 1, TaskState.FAILED if failed else TaskState.SUCCEEDED, 8, ranks=ranks)
        return PairTest(job, pair, self.rounds, pairing.level, True, *(() if failed else (total, rails)))


def named(findings):
    assert len({finding.subject for finding in findings}) == len(findings)
    return {finding.subject: (finding.state, finding.kind) for finding in findings}


SLOW = (State.WARNING, Kind.LINK)


@given(st.integers(2, 70), st.integers(0, 9), st.integers(0, 3))
def test_a_healthy_fabric_of_any_shape_passes(size, per_switch, per_pod):
    assert Fabric(size, per_switch, per_pod, noise=0.01).search() == []


@given(st.integers(4, 70), st.sampled_from([0, 4, 5, 8]), st.randoms(use_true_random=False))
def test_slow_nodes_are_named_and_nobody_else(size, per_switch, random):
    bad = random.sample([f"n{n:02}" for n in range(size)], max(1, size // 10))
    fabric = Fabric(size, per_switch, speeds={node: random.uniform(0.1, 0.8) for node in bad}, noise=0.01)
    whole_switch = any(
        len(under := [n for n in fabric.nodes if fabric.nodes[n].switches == node.switches]) > 1
        and set(under) <= set(bad)
        for node in fabric.nodes.values()
    )

    findings = fabric.search()

    assert whole_switch or named(findings) == dict.fromkeys(bad, SLOW)
    assert len({test.round for test in fabric.tests if not test.level}) <= 3


def test_a_finding_gives_its_figures_partners_and_action():
    (finding,) = Fabric(4, speeds={"n01": 0.5}, versions={"n01": "575"}).search()

    assert finding.reason.endswith("each of 2 good partners: 100 GB/s, 50% below the 200 of good pairs")
    assert (finding.measured, finding.expected, finding.action) == (100, 200, Action.CHECK_CABLE)
    assert finding.evidence[0] == "round 1, n00 with n01: 100 GB/s; see task 1"
    assert "no good node has its driver, 575" in finding.evidence[-1]


def test_three_nodes_are_enough_to_name_one():
    assert named(Fabric(3, speeds={"n00": 0.5}).search()) == {"n00": SLOW}


def test_one_slow_rail_is_named():
    (finding,) = Fabric(8, speeds={("n03", 2): 0.5}).search()

    assert (finding.subject, finding.part, finding.measured, finding.expected) == ("n03", "rail 2", 25, 50)
    assert "(of gpu2)" in finding.reason


def test_a_dead_link_is_faulty_and_its_partners_are_not():
    assert named(Fabric(6, speeds={"n04": 0}).search()) == {"n04": (State.FAULTY, Kind.LINK)}


def test_whichever_end_sees_a_wrong_sum_only_isolation_blames():
    fabric = Fabric(6, endings={"n02": "wrong"})

    (finding,) = fabric.search()

    assert (finding.subject, finding.state, fabric.rounds) == ("n02", State.FAULTY, 2)
    assert (finding.kind, finding.action) == (Kind.CORRUPT, Action.CHECK_NODE)
    assert "a wrong sum" in finding.reason


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (Ending.CRASHED, (State.FAULTY, Kind.CRASH)),
        (Ending.OFFLINE, (State.UNTESTED, Kind.OFFLINE)),
        (Ending.BUSY, (State.UNTESTED, Kind.BUSY)),
    ],
)
def test_the_partner_of_a_node_that_fails_by_itself_is_tested_with_another(ending, expected):
    assert named(Fabric(6, endings={"n02": ending}).search()) == {"n02": expected}


@pytest.mark.parametrize("switches", [3, 4, 5, 9])
def test_a_slow_uplink_is_the_switchs_and_a_slow_node_under_it_is_still_found(switches):
    findings = Fabric(8 * switches, 8, speeds={"leaf1": 0.5, "n09": 0.5}).search()

    assert named(findings) == {"switch:leaf1": SLOW, "n09": SLOW}


def test_a_dead_uplink_blames_no_node_even_one_paired_across_it():
    assert named(Fabric(20, 5, speeds={"leaf2": 0}).search()) == {"switch:leaf2": (State.FAULTY, Kind.LINK)}


def test_an_uplink_higher_in_the_tree_is_blamed_at_its_level():
    assert named(Fabric(64, 4, 4, speeds={"pod2": 0.5}).search()) == {"switch:pod2": SLOW}


def test_a_switch_whose_every_node_is_slow_is_the_culprit():
    speeds = dict.fromkeys(["n04", "n05", "n06", "n07"], 0.5)

    assert named(Fabric(24, 4, speeds=speeds).search()) == {"switch:leaf1": SLOW}


def test_of_two_switches_neither_can_be_singled_out():
    (finding,) = Fabric(8, 4, speeds={"leaf1": 0.3}).search()

    assert finding.subject == "fleet" and "leaf[0-1]" in finding.reason


def test_oversubscription_is_a_finding_unless_the_plan_declares_it_and_hides_no_switch():
    fabric = Fabric(44, 8, uplinks=0.5, speeds={"leaf3": 0.5})

    assert named(fabric.search()) == {"fleet": SLOW, "switch:leaf3": SLOW}
    assert named(fabric.search(oversubscription=2)) == {"switch:leaf3": SLOW}


def test_a_minimum_that_all_miss_is_one_finding_and_a_lone_pair_is_measured_twice():
    assert named(Fabric(8).search(minimum_gb_s=300)) == {"fleet": SLOW}
    pair = Fabric(2)
    assert (named(pair.search(minimum_gb_s=300)), pair.rounds) == ({"fleet": SLOW}, 2)


def test_a_minimum_catches_what_is_within_the_tolerance_of_peers():
    fabric = Fabric(8, speeds={"n03": 0.95})

    assert fabric.search() == []
    assert named(fabric.search(minimum_gb_s=195)) == {"n03": SLOW}


def test_a_scan_of_all_pairs_finds_the_one_pair_that_hangs():
    fabric = Fabric(8, speeds={("n01", "n06"): 0})
    assert fabric.search() == []

    (finding,) = fabric.search(all_pairs=True)

    assert finding.reason.startswith("the link between n01 and n06 broke down")
    assert (finding.subject, fabric.rounds) == ("fleet", 8)


def test_a_scan_of_all_pairs_still_blames_the_switch():
    findings = Fabric(16, 4, speeds={"leaf1": 0.3, "n12": 0.5}).search(all_pairs=True)

    assert named(findings) == {"switch:leaf1": SLOW, "n12": SLOW}


def test_what_an_earlier_stage_found_is_not_found_again():
    def earlier(subject, kind, cause=None):
        return Finding(subject, State.WARNING, kind, "", Action.RESEAT, cause=cause)

    fabric = Fabric(8, speeds={("n01", "inside"): 0.5, ("n04", 3): 0.5})

    assert fabric.search([earlier("n01/gpu0", Kind.LINK), earlier("n04/gpu3", Kind.SLOW, Cause.PCIE)]) == []
    assert "the PCIe link of n04/gpu3 explains" in fabric.notes[0]


def test_a_node_on_sockets_needs_its_configuration_fixed_not_a_cable():
    (finding,) = Fabric(8, speeds={"n05": 0.1}, on_sockets=("n05",)).search()

    assert (finding.subject, finding.action) == ("n05", Action.FIX_CONFIGURATION)


def test_a_node_with_no_partner_is_untested():
    assert named(Fabric(1).search()) == {"n00": (State.UNTESTED, Kind.TOO_FEW_NODES)}


def test_a_slow_uplink_is_loaded_in_full_though_other_switches_have_lost_nodes():
    lost = [f"n{n:02}" for first in (8, 12, 16, 20) for n in (first, first + 1)]
    fabric = Fabric(28, 4, speeds={"leaf1": 0.5}, endings=dict.fromkeys(lost, Ending.CRASHED))

    (finding,) = [each for each in fabric.search() if each.subject not in lost]

    assert (finding.subject, finding.expected) == ("switch:leaf1", 200)
    assert "the uplinks of leaf[2-5] carried under 75%" in fabric.notes[-2]


@pytest.mark.parametrize(
    ("shape", "speeds", "words"),
    [
        ((16, 5, 3), {"pod0": 0.5}, "the uplinks of pod0 carried under 75%"),
        ((22, 8, 2), {"leaf2": 0.5}, "the uplinks of leaf2 could not be told from others"),
        ((8, 4, 0), {"leaf1": 0.57, "n04": 0}, "the uplinks of leaf[0-1] passed under a part of their load"),
    ],
)
def test_a_slow_uplink_that_cannot_be_named_has_a_note(shape, speeds, words):
    fabric = Fabric(*shape, speeds=speeds)

    assert f"switch:{next(iter(speeds))}" not in named(fabric.search())
    assert words in " ".join(fabric.notes)


def test_a_sound_and_even_tree_has_no_note_on_its_uplinks():
    fabric = Fabric(32, 4, 2, uplinks=0.8)

    assert fabric.search() == [] and "uplinks" not in " ".join(fabric.notes)


def test_a_finding_names_the_uplink_that_may_be_the_cause_instead():
    (finding,) = Fabric(20, 4, 2, speeds={"leaf4": 0.3}).search()

    assert finding.subject == "switch:pod2" and "the uplink of leaf4" in finding.evidence[-1]


def test_two_nodes_with_different_faults_do_not_accuse_their_switch():
    assert named(Fabric(20, 2, speeds={("n02", 1): 0.5, "n03": 0}).search()).keys() == {"n02", "n03"}
