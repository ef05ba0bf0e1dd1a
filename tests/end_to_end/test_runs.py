"""Real collectors and agents, over fake cards."""

import json
import signal
import socket

import psutil
import pytest

from tests.fake_nvml import Code, FakeNvml
from tests.rig import is_alive, kill, named, plan_text, wait_ended, wait_for, wait_measuring, workers_of

SHORT = plan_text("matmul")
ENDLESS = plan_text("matmul", iterations=10_000)


@pytest.fixture
def fleet(rig, tmp_path):
    """Starts a collector and agents with these numbers of cards. Gives their fakes and their processes."""

    def start(**cards):
        rig.running_collector = rig.collector()
        fakes = {name: FakeNvml(tmp_path / name, gpus=number) for name, number in cards.items()}
        agents = {name: rig.agent(name, fake=fake, pretend=True) for name, fake in fakes.items()}
        rig.wait_online(*cards)
        return fakes, agents

    return start


def test_nodes_show_their_inventory_and_live_telemetry(rig, fleet):
    fakes, _ = fleet(a=2)
    fakes["a"].update(1, temperature_c=77)
    client = rig.client()
    wait_for(lambda: (frame := client.nodes()[0].frame) and frame.devices[1].temperature_c == 77)

    (node,) = rig.json("nodes")["nodes"]
    identities = [(d["label"], d["uuid"], d["serial"], d["pci"]) for d in node["inventory"]["devices"]]
    assert identities == [(f"gpu{i}", g.uuid, g.serial, g.pci) for i, g in enumerate(fakes["a"].gpus)]
    assert node["inventory"]["versions"]["driver"] == fakes["a"].driver_version
    assert "77 C" in rig.seatrial("nodes", "--devices").stdout


def test_a_short_delivery_cannot_pass(rig, fleet):
    fleet(n1=2, n2=1)
    rig.seatrial("cluster", "set", "hall", "--hosts", "n[1-3]", "--gpu-model", "H100", "--gpus-per-node", 2)

    result = rig.json("run", "--cluster", "hall", "--plan", rig.plan(SHORT))

    assert named(result) == {"n2": ("faulty", "missing"), "n3": ("untested", "offline")}
    checks = rig.json("doctor", "--cluster", "hall")["checks"]
    assert ("n3", "node-absent") in {(check["subject"], check["code"]) for check in checks}


def test_a_busy_card_is_untested_and_a_lost_one_is_faulty(rig, fleet):
    fakes, _ = fleet(a=3)
    fakes["a"].update(0, compute_processes={4242: 1 << 30})
    fakes["a"].fail(Code.GPU_IS_LOST, gpu=2)

    result = rig.json("run", "--plan", rig.plan(SHORT))

    assert named(result) == {"a/gpu0": ("untested", "busy"), "a/gpu2": ("faulty", "device_error")}
    assert result["findings"][0]["serial"] == fakes["a"].gpus[2].serial


@pytest.mark.cold
def test_a_frozen_worker_is_a_hang_and_its_log_is_kept(rig, fleet):
    _, agents = fleet(a=2)
    client = rig.client()
    run = client.start_run(plan_text("matmul", iterations=80, stage="hang_timeout_seconds = 2")).id
    wait_measuring(client, run)
    frozen = workers_of(agents["a"])[1]
    assert frozen.environ()["TRITON_CACHE_DIR"].startswith(str(rig.state))
    frozen.suspend()
    wait_ended(client, run)

    assert named(rig.json("show", run)) == {"a/gpu1": ("faulty", "hang")}
    assert "pretending" in rig.seatrial("show", run, "--task", 1).stdout
    assert not is_alive(frozen)


def test_runs_that_overlap_queue_and_others_go_ahead(rig, fleet):
    fleet(a=1, b=1)
    client = rig.client()
    first = client.start_run(ENDLESS, nodes=["a"]).id
    second = client.start_run(SHORT, nodes=["a"]).id
    third = client.start_run(SHORT, nodes=["b"]).id

    assert wait_ended(client, third).judgement.verdict == "pass"
    assert client.run(second).run.waiting_for.startswith(f"run {first}")
    assert "has not ended" in rig.refused("delete", first)
    assert rig.json("stop", first)["run"]["state"] == "stopped"
    later = wait_ended(client, second)
    assert later.judgement.verdict == "pass"
    assert later.run.started_at >= client.run(first).run.ended_at
    rig.seatrial("delete", "last")
    assert [run["id"] for run in rig.json("runs")["runs"]] == [first, second]
    assert client.start_run(SHORT).id == third + 1


def test_ctrl_c_stops_the_work_and_keeps_the_results(rig, fleet):
    _, agents = fleet(a=2)
    client = rig.client()
    command = rig.start("run", "--json", "--plan", rig.plan(ENDLESS))
    wait_for(client.runs)
    wait_measuring(client, 1)
    command.send_signal(signal.SIGINT)

    assert command.wait(60) == 3
    result = json.loads(command.out.read_text())
    assert named(result) == {"fleet": ("untested", "stopped")}
    assert all(unit["iterations"] > 0 for unit in result["stages"][0]["groups"][0]["units"])
    assert not workers_of(agents["a"])


def test_losing_the_terminal_stops_nothing(rig, fleet):
    fleet(a=1)
    client = rig.client()
    command = rig.start("run", "--plan", rig.plan(plan_text("matmul", iterations=60)))
    wait_for(client.runs)
    command.send_signal(signal.SIGHUP)
    command.wait()

    assert rig.json("show", "--wait")["verdict"] == "pass"


@pytest.mark.cold
def test_a_killed_agent_leaves_no_orphan_even_if_its_worker_is_stuck(rig, fleet):
    _, agents = fleet(a=2)
    client = rig.client()
    wait_measuring(client, client.start_run(ENDLESS).id)
    children = psutil.Process(agents["a"].pid).children(recursive=True)
    workers_of(agents["a"])[0].suspend()

    agents["a"].kill()

    assert len(children) == 4  # two workers, their warden and the NVML poll
    wait_for(lambda: not any(map(is_alive, children)), "the children to end")


def test_a_run_and_its_watcher_outlive_the_collector(rig, fleet):
    fleet(a=3)
    client = rig.client()
    command = rig.start("run", "--json", "--plan", rig.plan(plan_text("matmul", iterations=100)))
    wait_for(client.runs)
    wait_measuring(client, 1)
    kill(rig.running_collector)
    rig.collector()

    assert command.wait(120) == 0
    result = json.loads(command.out.read_text())
    assert [unit["iterations"] for unit in result["stages"][0]["groups"][0]["units"]] == [100] * 3
    assert len(result["tasks"]) == 1


def test_an_idle_automatic_collector_gives_way_to_the_operators(rig):
    rig.seatrial("cluster", "set", "hall", "--hosts", "a")
    rig.collector()

    assert [cluster.name for cluster in rig.client().clusters()] == ["hall"]
    assert "another collector" in rig.refused("collector")


def test_wrong_input_gets_one_line(rig, fleet):
    fleet(a=1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{unused.getsockname()[1]}"

        assert "[refused]" in rig.refused("run", "--collector", nobody)
        assert "[refused]" in rig.refused("nodes", environment={"SEATRIAL_COLLECTOR": nobody})
    assert "unknown node x[1-2]" in rig.refused("run", "--nodes", "a,x[1-2]")
    assert "unknown cluster" in rig.refused("run", "--cluster", "hall")
    assert "no workload 'matmull'" in rig.refused("run", "--plan", rig.plan(plan_text("matmull")))
    assert "asks for 2 nodes" in rig.refused(
        "run", "--plan", rig.plan(plan_text("matmul", stage="nodes = 2"))
    )
    assert "no runs yet" in rig.refused("show", "last")
    assert "already running" in rig.refused("agent", "--name", "a")
