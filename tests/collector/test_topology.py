import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Action, Finding, Kind, State
from seatrial_analysis.live import NodeResult, PastResult
from seatrial_analysis.results import Cluster, Switch
from seatrial_collector import board
from seatrial_collector.topology import MAX_LEVELS, MAX_SWITCHES, checked, paths_of, switches_of
from tests.collector.outlets.stand_ins import fleet_of


def leaf(name, hosts):
    return Switch(name, tuple(hosts))


def over(name, *below):
    return Switch(name, (), below)


def labels(fleet, cluster=None, names="abcd"):
    return {name: record.switches for name, record in fleet.snapshot(names, cluster).items()}


def test_twins_count_as_one_at_every_level():
    rails = [leaf(f"{pod}{rail}", hosts) for pod, hosts in (("x", "ab"), ("y", "cd")) for rail in (1, 2)]
    spines = [over("spine1", "x1", "y1"), over("spine2", "x2", "y2")]
    paths = paths_of([*spines, *rails])
    assert (paths["a"], paths["d"]) == (("x[1-2]", "spine[1-2]"), ("y[1-2]", "spine[1-2]"))


def test_of_unlike_parents_the_lowest_and_smallest_counts():
    switches = [Switch("top", ("a", "z"), ("big",)), leaf("big", "abc"), leaf("small", "ab")]
    assert paths_of(switches) == {"a": ("small",), "b": ("small",), "c": ("big", "top"), "z": ("top",)}


@st.composite
def fabrics(draw):
    switches = []
    for number in range(draw(st.integers(1, 7))):
        below = draw(st.sets(st.sampled_from([each.name for each in switches]))) if switches else ()
        switches.append(Switch(f"s{number}", tuple(draw(st.sets(st.sampled_from("abcde")))), tuple(below)))
    return switches


@given(fabrics(), st.randoms())
def test_any_fabric_becomes_one_tree_whatever_the_order_of_its_lines(switches, random):
    paths = paths_of(checked(switches))
    random.shuffle(switches)
    assert paths == paths_of(checked(switches))
    assert set(paths) == {host for each in switches for host in each.hosts}
    tails = {path[at:] for path in paths.values() for at in range(len(path))}
    assert len(tails) == len({tail[0] for tail in tails})


@pytest.mark.parametrize(
    ("switches", "cause"),
    [
        ([over("a", "b"), over("b", "a")], "form a loop"),
        ([over("a", "a")], "form a loop"),
        ([over("a", "b")], "'b', which is not declared"),
        ([leaf("a", "x"), leaf("a", "y")], "declared twice"),
        ([leaf("a/b", "x")], "no switch name"),
        ([leaf("a", ["x y"])], "no node name"),
        ([leaf("a", "x")] * (MAX_SWITCHES + 1), "at most 10,000"),
        ([leaf("s0", "x"), *(over(f"s{n + 1}", f"s{n}") for n in range(MAX_LEVELS))], "16 levels"),
    ],
)
def test_bad_switches_are_refused_and_change_nothing(switches, cause):
    fleet, good = fleet_of("a"), Cluster("hall", ("a",), switches=(leaf("r", "a"),))
    fleet.clusters.put(good)
    with pytest.raises(InputError, match=cause):
        fleet.clusters.put(Cluster("hall", switches=tuple(switches)))
    assert fleet.clusters.with_members() == {"hall": good}


def test_halls_share_a_sites_topology_but_not_each_others_names():
    fleet, site = fleet_of(*"abcd"), (leaf("r1", "ac"), leaf("r2", "bz"))
    fleet.clusters.put(Cluster("east", ("a", "b"), switches=site))
    fleet.clusters.put(Cluster("west", ("c", "d"), switches=site))
    assert labels(fleet) == {"a": ("r1",), "b": ("r2",), "c": ("r1",), "d": ()}

    fleet.clusters.put(Cluster("west", switches=(leaf("r1", "cd"),)))
    assert labels(fleet) == {"a": ("east.r1",), "b": ("r2",), "c": ("west.r1",), "d": ("west.r1",)}
    assert labels(fleet, "west", "cd") == {"c": ("r1",), "d": ("r1",)}
    assert fleet.select([], None, online_only=False) == [*"abcd"]

    fleet.clusters.delete("west")
    assert labels(fleet)["d"] == ()


@pytest.mark.parametrize(
    ("stage", "measured", "shown"),
    [("links", "ac", False), ("links", "ab", True), ("links", "cd", True), ("train", "abcd", True)],
)
def test_a_switchs_finding_is_on_the_board_until_its_uplink_is_tested_again(
    monkeypatch, stage, measured, shown
):
    fleet = fleet_of(*"abcd")
    fleet.clusters.put(Cluster("hall", switches=(leaf("r1", "ab"), leaf("r2", "cd"))))
    finding = Finding("switch:r1", State.WARNING, Kind.LINK, "slow", Action.CHECK_CABLE, "links")
    results = [("switch:r1", NodeResult(1, 0.0, findings=(finding,)))] + [
        (name, NodeResult(run, 0.0, (PastResult(name, of_stage, "", 1.0, 1.0, "GB/s"),)))
        for run, of_stage, names in ((1, "links", "abcd"), (2, stage, measured))
        for name in names
    ]
    monkeypatch.setattr(
        board, "reading", lambda _: nullcontext(SimpleNamespace(recent_node_results=lambda: results))
    )
    runs = SimpleNamespace(results_revision=0, ended={}, open={}, live=list)
    ledger = SimpleNamespace(revision=0, open_alerts=list, maintenance={})

    async def first_update():
        return await anext(board.Board(None, fleet, runs, ledger).watch())

    update = asyncio.run(first_update())
    assert ("switch:r1" in [each.subject for each in update.findings]) is shown
    assert [node.name for node in update.nodes] == [*"abcd"]


def test_paths_are_declared_again_under_plain_names():
    paths = {"a": ("leaf1", "spine[1-2]"), "b": ("leaf2", "spine[1-2]"), "c": ()}

    assert paths_of(checked(switches_of(paths))) == {"a": ("leaf1", "spine_1-2"), "b": ("leaf2", "spine_1-2")}
