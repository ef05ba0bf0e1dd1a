"""Links between nodes: with real agents and real traffic, and on simulated fleets."""

import os
from contextlib import closing

import pytest

from tests.faults.network import Namespaces
from tests.rig import fault_options, model_plan, named, wait_ended, wait_for

CORES = sorted(os.sched_getaffinity(0))
LINKS = '[[stages]]\nworkload = "links"\nhang_timeout_seconds = 20\n'


def simulate(rig, nodes, plan, *faults, options=()):
    return rig.json(
        "simulate", "--nodes", nodes, "--gpus", 2, "--plan", rig.plan(plan), *fault_options(*faults), *options
    )


@pytest.mark.timeout(600)
def test_of_four_real_agents_the_one_with_a_limited_link_alone_is_named(rig):
    with closing(Namespaces(["head", *"abcd"], foremost=True)) as network:
        if not network.real:
            pytest.skip("needs root, for network namespaces")
        rig.collector("--listen", "0.0.0.0", prefix=network.prefix("head"))
        for number, name in enumerate("abcd"):
            prefix = (*network.prefix(name), "taskset", "-c", str(CORES[number % len(CORES)]))
            rig.agent(name, "--join", rig.state / "join.toml", prefix=prefix, torch=True)
        rig.wait_online(*"abcd")
        # Unlimited links would run at the pace of the cores, which other tests share.
        for name in "abcd":
            network.limit(name, mbit_s=16 if name == "c" else 80)

        result = rig.json("run", "--plan", rig.plan('[[stages]]\nworkload = "links"'))

    assert named(result) == {"c": ("warning", "link")}
    # Of two ranks' all-reduce, the bus bandwidth is what each sends.
    assert 0.4 * 16e-3 / 8 < result["findings"][0]["measured"] < 1.1 * 16e-3 / 8
    (matrix,) = result["stages"][0]["groups"][0]["links"]
    assert max(link["round"] for link in matrix["links"]) <= 3


def test_nodes_rails_and_switches_are_told_apart(rig):
    faults = ("link:sim0005=0.5", "link:sim0010/gpu1", "link:sim0021=1", "link:leaf03", "crash:sim0016/gpu0")

    result = simulate(rig, 24, LINKS, *faults, "offline:sim0002", options=("--nodes-per-switch", 4))

    assert named(result) == {
        "sim0005": ("warning", "link"),
        "sim0010": ("warning", "link"),
        "sim0021": ("faulty", "link"),
        "switch:leaf03": ("warning", "link"),
        "sim0016": ("faulty", "crash"),
        "sim0002": ("untested", "offline"),
    }
    assert [each["part"] for each in result["findings"] if each["subject"] == "sim0010"] == ["rail 1"]


def test_a_scan_meets_every_pair(rig):
    result = simulate(rig, 6, LINKS + 'pairs = "all"')

    (matrix,) = result["stages"][0]["groups"][0]["links"]
    assert (result["verdict"], len(matrix["links"]), matrix["links"][-1]["round"]) == ("pass", 15, 5)


def test_a_lone_device_has_no_links_to_fail(rig):
    plan = LINKS + '[[stages]]\nworkload = "collectives"\n[[stages]]\nworkload = "matmul"'

    result = rig.json("simulate", "--nodes", 1, "--gpus", 1, "--plan", rig.plan(plan))

    assert result["verdict"] == "pass"
    assert sum("does not apply" in note["text"] for note in result["notes"]) == 2


def test_a_stopped_link_stage_is_incomplete_and_accuses_nobody(rig):
    rig.collector()
    rig.fleet("--nodes", 4, "--gpus", 2, "--speed", 5, "--fault", "link:sim0001")
    client = rig.client()
    run = client.start_run(LINKS).id
    wait_for(lambda: "round 2" in client.runs()[0].stages[0].activity, "the second round")

    client.stop_run(run)

    judgement = wait_ended(client, run).judgement
    assert [(each.subject, each.kind) for each in judgement.findings] == [("fleet", "stopped")]


def test_a_job_that_fails_with_no_rank_to_blame_is_bisected(rig):
    plan = model_plan("resnet-50", gpus=[16], stage="hang_timeout_seconds = 10")

    result = simulate(rig, 8, plan, "link:sim0005=1")

    assert named(result) == {"sim0005": ("faulty", "hang"), "fleet": ("untested", "too_few_nodes")}
    assert "bisection" in result["findings"][0]["evidence"][0]
    assert [point["gpus"] for point in result["stages"][0]["models"][0]["points"]] == [14]
