from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import State
from seatrial_collector.outlets.drain_plan import (
    GRACE_S,
    DrainLimit,
    Situation,
    SlurmNode,
    plan_drains,
    slurm_names,
)
from seatrial_collector.outlets.scontrol import parse_nodes
from tests.collector.outlets.stand_ins import alert

NAMES = [f"n{number}" for number in range(40)]


def plan(*alerts, slurm=(), records=None, limit="100%", offline=(), maintenance=(), now=100.0):
    nodes = {name: SlurmNode(name, name, frozenset({"IDLE"})) for name in NAMES}
    situation = Situation(alerts, NAMES, set(NAMES) - set(offline), maintenance, now)
    return plan_drains(situation, nodes | {n.name: n for n in slurm}, records or {}, DrainLimit.parse(limit))


def drained(*states):
    """n1, as this outlet left it."""
    record = replace(plan(alert(1, "n1")).drain["n1"], confirmed=True)
    node = SlurmNode("n1", "n1", frozenset({"DRAIN", *states}), record.reason)
    return {"slurm": [node], "records": {"n1": record}}


def test_only_real_faults_of_nodes_in_service_drain():
    made = plan(
        alert(1, "n1", State.WARNING),
        alert(2, "n2", State.UNTESTED),
        alert(3, "n3", simulated=True),
        alert(4, "n4"),
        alert(5, "fleet"),
        alert(6, "n6", acknowledged_at=1.0),
        maintenance=["n4"],
    )

    assert (list(made.drain), made.held_back, made.unmatched) == (["n6"], [], [])


def test_a_fault_of_the_whole_fleet_drains_the_oldest_up_to_the_limit():
    by_script = SlurmNode("n0", "n0", frozenset({"DRAIN"}), "seatrial check: gpu0 is lost")
    by_hand = SlurmNode("n1", "n1", frozenset({"DRAIN"}), "new cables")
    alerts = [alert(100 - number, name) for number, name in enumerate(NAMES)]

    made = plan(*alerts, slurm=[by_script, by_hand], limit="10%")

    assert (made.limit, list(made.drain), len(made.held_back)) == (4, ["n39", "n38", "n37"], 35)


def test_a_fault_that_is_out_of_sight_is_not_mended():
    assert plan(alert(2, "n1", State.UNTESTED), **drained()).resume == ["n1"]
    for made in (
        plan(alert(2, "n1"), **drained()),
        plan(alert(2, "n1", State.UNTESTED, opened_at=101.0), **drained()),
        plan(offline=["n1"], **drained()),
        plan(maintenance=["n1"], **drained()),
        plan(**drained("DOWN")),
        plan(**drained("REBOOT_REQUESTED")),
    ):
        assert (made.resume, list(made.records)) == ([], ["n1"])


def test_whoever_resumes_a_node_is_not_fought_at_once():
    first = plan(alert(1, "n1"), records=drained()["records"])
    records = first.records

    assert not first.drain and "resumed by someone else" in first.remarks["n1"]
    assert not plan(alert(1, "n1"), records=records, now=99 + GRACE_S).drain
    assert plan(alert(1, "n1"), records=records, now=101 + GRACE_S).drain
    assert plan(alert(1, "n1"), alert(2, "n1"), records=records).drain
    assert not plan(records=records).records


def test_a_drain_that_never_reached_slurm_is_made_again():
    assert list(plan(alert(1, "n1"), records=plan(alert(1, "n1")).drain).drain) == ["n1"]


def test_names_are_matched_only_where_there_is_no_doubt():
    hosts = {"a": "a", "b": "Host-B.x.org", "c.x.org": "c.x.org", "d1": "d.x.org", "d2": "d.y.org"}
    hosts |= {"e": "f", "f": "g"}
    slurm = [SlurmNode(name, host, frozenset()) for name, host in hosts.items()]

    names = slurm_names(["a.x.org", "host-b", "c", "c.y.org", "d", "d.y.org", "f", "g", "ALL"], slurm)

    assert names == {"a.x.org": "a", "host-b": "b", "c": "c.x.org", "d.y.org": "d2", "g": "f"}


@pytest.mark.parametrize(
    ("text", "nodes", "limit"),
    [("5%", 2048, 102), ("5%", 4, 1), ("0.5 %", 1000, 5), ("29%", 100, 29), ("0%", 9, 0), ("0", 9, 0)],
)
def test_the_limit_is_a_number_or_a_share(text, nodes, limit):
    assert DrainLimit.parse(text).of(nodes) == limit


@given(st.text())
def test_any_reason_is_one_plain_line_that_reads_back(text):
    reason = plan(alert(1, "n1", reason=text)).drain["n1"].reason
    shown = f"NodeName=n1 Arch=x86_64\n   State=IDLE+DRAIN\n   Reason={reason} [root@2026-01-01T00:00:00]\n"

    assert reason.isascii() and reason.isprintable() and len(reason) < 250
    assert parse_nodes(f"{shown}   Comment=Reason=other\n\n")["n1"].reason == reason


@pytest.mark.parametrize("text", ["", "-1", "1.5", "101%", "nan%", "five", "5%%", "\u0665"])
def test_a_bad_limit_is_refused(text):
    with pytest.raises(InputError, match="--slurm-drain-limit takes"):
        DrainLimit.parse(text)
