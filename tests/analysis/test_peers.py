import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.health.clocks import judge_clocks
from seatrial_analysis.health.peers import Peer, judge_peers
from seatrial_analysis.health.records import Port
from seatrial_analysis.inventory import Device, DeviceKind, Inventory


def peer(number, *, model="H100", cluster="", driver="580", limits=(700, 700), rates=(400, 400, 0), first=0):
    cards = tuple(
        Device(f"GPU-{number}-{i}", DeviceKind.GPU, model, f"gpu{i}", power_limit_w=limit)
        for i, limit in enumerate(limits)
    )
    ports = [
        Port(f"mlx5_{i}", "InfiniBand", bool(rate), "ACTIVE" if rate else "DOWN", rate or None)
        for i, rate in enumerate(rates, first)
    ]
    return Peer(f"n{number}", cluster, Inventory(cards, versions={"driver": driver}), ports)


def found(*odd, healthy=4):
    peers = [*odd, *map(peer, range(100, 100 + healthy))]
    return {(finding.subject, finding.kind) for finding in judge_peers(peers)}


@pytest.mark.parametrize(
    ("changes", "findings"),
    [
        ({}, set()),
        ({"driver": "570"}, {("n0", "drift")}),
        ({"driver": "570", "model": "A100"}, set()),
        ({"driver": "570", "cluster": "other"}, set()),
        ({"limits": (700, 500)}, {("n0/gpu1", "drift")}),
        ({"limits": (500, 500)}, {("n0", "drift")}),
        ({"rates": (400, 0, 0)}, {("n0/mlx5_1", "port_down")}),
        ({"rates": (400,)}, {("n0/mlx5_1", "port_down")}),
        ({"rates": (200, 400, 0)}, {("n0/mlx5_0", "port_slow")}),
        ({"rates": (0, 400, 400)}, set()),  # cabled another way
        ({"rates": (400, 400, 100)}, set()),
        ({"first": 5}, set()),  # named another way
        ({"first": 5, "rates": (400,)}, {("n0", "port_down")}),
    ],
)
def test_what_sets_a_node_apart(changes, findings):
    assert found(peer(0, **changes)) == findings


def test_a_rollout_or_a_tie_is_one_finding_that_accuses_no_node():
    assert found(*(peer(n, driver="590") for n in range(10)), healthy=30) == {("fleet", "drift")}
    assert found(peer(0, driver="590"), healthy=1) == {("fleet", "drift")}


@given(st.lists(st.sampled_from([None, 0, 1, 2, 3]), min_size=3, max_size=12), st.integers(0, 12))
def test_dead_ports_are_named_exactly_while_most_nodes_are_whole(dead, more):
    dead = dead + [None] * (len(dead) + 1 + more)
    peers = [peer(n, rates=[400 * (i != port) for i in range(4)]) for n, port in enumerate(dead)]

    expected = {(f"n{n}/mlx5_{port}", "port_down") for n, port in enumerate(dead) if port is not None}
    assert found(*peers, healthy=0) == expected


@pytest.mark.parametrize(
    ("offsets_s", "subjects"),
    [
        ([[0.1] * 3, [-0.2] * 3], []),
        ([[0.1] * 3, [-20] * 3], ["n1"]),
        ([[0.1] * 3, [-22, -21, -20]], []),  # messages that were held up
        ([[60] * 3] * 3, ["fleet"]),
        ([[60] * 3] * 3 + [[0] * 3], ["fleet", "n3"]),
    ],
)
def test_whose_clock_is_wrong(offsets_s, subjects):
    readings = {f"n{number}": each for number, each in enumerate(offsets_s)}

    assert [finding.subject for finding in judge_clocks(readings)] == subjects
