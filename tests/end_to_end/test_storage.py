"""Storage stages: real agents on a folder and on an S3 server, and simulated fleets."""

from contextlib import closing

import pytest

from tests.faults.network import Namespaces
from tests.object_store import ObjectStore
from tests.rig import fault_options, named, wait_ended, wait_for

READS = """
[[stages]]
name = "reads"
workload = "storage-read"
[stages.parameters]
data_mib = 8
blocks_kib = [128]
threads = [2]
patterns = ["sequential"]
setting_seconds = 0.2
iterations = 6
iteration_seconds = 0.1
warmup_seconds = 0.1
"""
CHECKPOINTS = """
[[stages]]
name = "checkpoints"
workload = "checkpoint"
parameters = { rank_mib = 2, ranks_per_node = 2, repeats = 1 }
"""
TRAINING = """
[[stages]]
name = "training"
workload = "storage-train"
parameters = { iterations = 6, iteration_seconds = 1.0, warmup_seconds = 1.0, modes = ["buffered"] }
"""
BATCH, IMAGE_KIB, STEP_S = 1, 256, 0.4
EMULATED = f"""
[[stages]]
workload = "storage-train"
gpus = [1, 4, 6]
[stages.parameters]
emulated_step_seconds = {STEP_S}
emulated_per_node = 3
batch_size = {BATCH}
image_kib = {IMAGE_KIB}
images = 2
loaders = 1
iterations = 10
iteration_seconds = 0.4
"""


def simulate(rig, plan, *faults, nodes=4):
    return rig.json(
        "simulate", "--nodes", nodes, "--speed", 1000, "--plan", rig.plan(plan), *fault_options(*faults)
    )


def test_this_machine_tests_the_folder_that_it_is_told_and_leaves_it_as_it_was(rig):
    (folder := rig.folder / "their data").mkdir()
    (folder / "theirs").write_text("kept")

    result = rig.json("run", "--plan", rig.plan(READS + CHECKPOINTS), "--target", "disk=their data")

    reads, checkpoints = (stage["storage"][0] for stage in result["stages"])
    assert (reads["target"], reads["location"], reads["engine"]) == ("disk", str(folder), "python")
    assert {point["mode"] for point in reads["sweep"] if point["cached"]} >= {"buffered", "mmap"}
    assert reads["totals"][0]["total_gb_s"] > 0
    assert [point["volume_bytes"] for point in checkpoints["checkpoints"]] == [4 << 20]
    assert [(each.name, each.read_text()) for each in folder.iterdir()] == [("theirs", "kept")]


def test_a_plan_cannot_send_an_agent_where_it_is_not_allowed(rig):
    for name in ("allowed", "other"):
        (rig.folder / name).mkdir()
    rig.collector()
    agent = rig.agent("a", "--allow-storage", rig.folder / "allowed")
    rig.wait_online("a")

    result = rig.json("run", "--plan", rig.plan(CHECKPOINTS), "--target", rig.folder / "other")

    assert named(result) == {"storage:shared": ("untested", "setup")}
    assert "--allow-storage" in str(result["findings"])
    assert not list((rig.folder / "other").iterdir())
    assert agent.poll() is None


@pytest.mark.timeout(600)
def test_the_knee_of_a_real_object_store_is_where_its_limited_link_puts_it(rig):
    fed_gpus = 4.4
    # Of each 1,514 bytes on the wire, 1,448 are data.
    mbit_s = round(fed_gpus * BATCH * IMAGE_KIB * 1024 * 8 / STEP_S / 1e6 * 1514 / 1448)
    with closing(Namespaces(["head", "s3"], foremost=True)) as network:
        if not network.real:
            pytest.skip("needs root, for network namespaces")
        with ObjectStore(network, "s3") as server:
            network.limit("s3", mbit_s)
            rig.collector()
            for name in "ab":
                options = {"prefix": network.prefix("head"), "environment": server.environment}
                rig.agent(name, "--allow-storage", server.location, torch=True, **options)
            rig.wait_online("a", "b")

            run = rig.json(
                "run",
                "--plan",
                rig.plan(EMULATED),
                "--target",
                server.location,
                "--storage-nodes",
                1,
                "--detach",
            )
            list(rig.client().watch(run["run"]["id"]))
            assert server.keys() == []

    result = rig.json("show", run["run"]["id"])
    (storage,) = result["stages"][0]["storage"]
    print(storage["knee"])
    assert abs(storage["knee"]["max_gpus"] - int(fed_gpus)) <= 1
    assert storage["emulated_step_s"] == STEP_S
    assert named(result) == {"storage:shared": ("warning", "starved")}


def test_sound_simulated_storage_passes_and_needs_no_cache(rig):
    result = simulate(rig, READS + CHECKPOINTS + TRAINING, nodes=2)

    (training,) = result["stages"][2]["storage"]
    assert result["verdict"] == "pass"
    assert (training["knee"]["max_gpus"], training["knee"]["at_least_gpus"]) == (None, 16)
    assert [(each["nodes"], each["cache_needed"]) for each in training["ratios"]] == [(1, False), (2, False)]


def test_a_hung_mount_is_its_nodes_and_hung_servers_are_the_targets(rig):
    plan = CHECKPOINTS.replace("parameters", "hang_timeout_seconds = 5\nparameters")

    assert named(simulate(rig, plan, "storage:sim0002=1")) == {"sim0002": ("faulty", "hang")}
    assert named(simulate(rig, plan, "storage:shared=1")) == {"storage:shared": ("faulty", "hang")}


def test_a_starved_target_and_a_slow_client_are_retested_and_compared(rig):
    plan = rig.plan(READS.replace("[128]", "[16384]").replace("[2]", "[16]") + TRAINING)
    rig.collector()

    def with_fleet(faults, *run):
        fleet = rig.fleet("--nodes", 4, "--speed", 1000, *fault_options(*faults))
        result = rig.json("run", *run)
        fleet.terminate()
        fleet.wait()
        return result

    faults = ("storage:shared=0.6", "storage:sim0001=0.75")
    first = with_fleet(faults, "--plan", plan, "--cluster", "sim", "--target", "/mnt/shared")
    assert named(first) == {"storage:shared": ("warning", "starved"), "sim0001": ("warning", "slow")}
    assert first["stages"][1]["storage"][0]["knee"]["max_gpus"] in (22, 23)  # 6.4 GB/s, at 0.287 each

    again = with_fleet((), "--retest", 1)
    assert again["verdict"] == "pass"
    assert [each["resolution"] for each in again["follow_ups"]] == ["cleared", "cleared"]

    regressions = [each for each in rig.json("compare", 2, 1)["fleet"] if each["direction"] == "regression"]
    assert {each["subject"] for each in regressions} == {"storage:shared"}


def test_a_stopped_storage_stage_is_incomplete_and_accuses_nobody(rig):
    rig.collector()
    rig.fleet("--nodes", 2, "--speed", 5)
    client = rig.client()
    run = client.start_run(TRAINING + '[targets.t]\nlocation = "/mnt/t"').id
    wait_for(lambda: "trial 2" in client.runs()[0].stages[0].activity, "the second trial")

    client.stop_run(run)

    assert client.runs()[0].stages[0].activity in ("stopping", "")
    detail = wait_ended(client, run)
    assert detail.run.stages[0].state == "stopped"
    assert [(each.subject, each.kind) for each in detail.judgement.findings] == [("fleet", "stopped")]


def test_training_adds_a_slow_client_last(rig):
    plan = READS.replace("[128]", "[16384]").replace("[2]", "[16]") + TRAINING + "gpus = [8, 24]"

    result = simulate(rig, plan, "storage:sim0000=0.9")

    (training,) = result["stages"][1]["storage"]
    assert [each["subject"] for each in result["findings"]] == ["sim0000"]
    assert (training["measured_nodes"], training["knee"]["at_least_gpus"]) == ("sim[0001-0003]", 24)


def test_a_hung_client_is_one_finding_and_the_rest_go_on(rig):
    plan = CHECKPOINTS.replace("parameters", "hang_timeout_seconds = 5\nparameters")

    result = simulate(rig, plan + TRAINING, "storage:sim0000=1", nodes=2)

    assert len(result["findings"]) == 1 and named(result) == {"sim0000": ("faulty", "hang")}
    assert result["stages"][1]["verdict"] == "incomplete"
    assert result["stages"][1]["storage"][0]["measured_nodes"] == "sim0001"
