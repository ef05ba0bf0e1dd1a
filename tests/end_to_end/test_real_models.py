"""Real training across two real agents, over gloo. As root, each is in a network namespace of its own."""

import os
from contextlib import closing

import pytest

from tests.faults.network import Namespaces
from tests.rig import model_plan, named, throttled, wait_ended, wait_for, wait_measuring, workers_of

CORES = sorted(os.sched_getaffinity(0))[:2]
MODELS = ("bert-base", "llama-7b", "swin", "stable-diffusion", "resnet-50")
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


@pytest.fixture
def pair(rig):
    """Node a shares the collector's machine, and reaches it by its private socket."""
    with closing(Namespaces(["a", "b"])) as network:
        rig.collector("--listen", "0.0.0.0" if network.real else "127.0.0.1:0", prefix=network.prefix("a"))
        joins = {"a": (), "b": ("--join", rig.state / "join.toml")}
        agents = {
            name: rig.agent(
                name, *joins[name], prefix=(*network.prefix(name), "taskset", "-c", str(core)), torch=True
            )
            for name, core in zip("ab", CORES, strict=True)
        }
        rig.wait_online("a", "b")
        rig.network = network
        yield agents


@pytest.mark.timeout(600)
def test_each_model_trains_across_two_agents_and_its_loss_falls(rig, pair):
    client = rig.client()
    detail = wait_ended(client, client.start_run(model_plan(*MODELS, gpus=[2], iterations=25)).id)

    models = detail.judgement.stages[0].models
    assert len(models) == len(MODELS), detail.judgement.findings
    for model in models:
        (point,) = model.points
        assert (point.nodes, point.transport, point.mfu) == ("a,b", "gloo", None)
        assert point.last_loss < point.first_loss, model.model
        assert point.throughput.value > 0 and point.peak_memory_bytes > 0
    assert "FSDP" in models[1].configuration


def test_a_slowed_rank_is_named_with_its_cost(rig, pair):
    with throttled(pair["b"], CORES[1], running_share=lambda: 0.15):
        result = rig.json("run", "--plan", rig.plan(model_plan("resnet-50", gpus=[2], iterations=8)))

    assert named(result) == {"b/cpu0": ("warning", "straggler")}
    assert "confirmed" in result["findings"][0]["evidence"][0]
    assert result["stages"][0]["models"][0]["points"][0]["straggler_cost"] > 0.2


@pytest.mark.parametrize(("strike", "culprit", "kind"), [("kill", "b", "crash"), ("suspend", "a", "hang")])
def test_a_dead_or_hung_rank_ends_the_task_and_only_its_node_is_named(rig, pair, strike, culprit, kind):
    client = rig.client()
    plan = model_plan("resnet-50", gpus=[2], iterations=10_000, stage="hang_timeout_seconds = 8")
    run = client.start_run(plan).id
    wait_measuring(client, run)

    getattr(workers_of(pair[culprit])[0], strike)()

    wait_for(lambda: client.run(run).tasks[-1].devices == 1, "one device to run in place of two")
    client.stop_run(run)
    detail = wait_ended(client, run)
    faulty = [(f.subject, f.kind) for f in detail.judgement.findings if f.state != "untested"]
    assert faulty == [(culprit, kind)]
    assert detail.tasks[0].message.startswith(f"{culprit}/cpu0")
    assert not any(map(workers_of, pair.values()))


def test_a_broken_network_accuses_no_node(rig, pair):
    if not rig.network.real:
        pytest.skip("needs root, for network namespaces")
    client = rig.client()
    run = client.start_run(
        model_plan("resnet-50", gpus=[2], iterations=10_000, stage="hang_timeout_seconds = 6")
    ).id
    wait_measuring(client, run)

    rig.network.cut("b")
    wait_for(lambda: not any(map(workers_of, pair.values())), "both ranks to be given up")
    rig.network.mend("b")

    wait_for(lambda: client.run(run).tasks[0].state == "failed", "the task to end")
    assert {finding.subject for finding in client.run(run).judgement.findings} == {"fleet"}


def test_doctor_says_whether_nodes_reach_each_other(rig, pair):
    def network_checks(*options):
        checks = rig.json("doctor", "--nodes", "a,b", *options)["checks"]
        return [(check["subject"], check["code"]) for check in checks if check["name"] == "network"]

    assert network_checks() == [(None, None)]
    assert {code for _, code in network_checks("--interface", "absent0")} == {"nodes-unreachable"}
    if rig.network.real:  # each namespace has a loopback of its own
        assert sorted(network_checks("--interface", "lo")) == [(node, "nodes-unreachable") for node in "ab"]
