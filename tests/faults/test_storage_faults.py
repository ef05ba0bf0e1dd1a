"""Real agents and workers, on targets that are forbidden, full or hung, and through stops and kills."""

import json

import psutil
import pytest

from tests.faults.network import FreezingDisk, SmallDisk
from tests.object_store import ObjectStore
from tests.rig import wait_ended, wait_for, workers_of

CHECKPOINT = 'workload = "checkpoint"\nparameters = { rank_mib = %d, ranks_per_node = 1, repeats = 1 }'
ENDLESS = 'workload = "storage-read"\nparameters = { data_mib = 4, blocks_kib = [128], iterations = 1000 }'


def plan(rig, location, stage):
    return rig.plan(f'[targets.data]\nlocation = "{location}"\n[[stages]]\n{stage}\n')


def start_agent(rig, *allowed, **options):
    arguments = [word for location in allowed for word in ("--allow-storage", location)]
    agent = rig.agent(
        "node1", "--cpu-devices", min(2, len(psutil.Process().cpu_affinity())), *arguments, **options
    )
    rig.wait_online("node1")
    return agent


def reasons(rig, location, stage):
    findings = rig.json("run", "--plan", plan(rig, location, stage))["findings"]
    return " ".join(finding["reason"] for finding in findings)


def ledger(rig):
    return list(rig.state.glob("agents/node1/storage/*"))


def test_data_is_removed_however_the_work_ends(rig, tmp_path):
    (target := tmp_path / "target").mkdir()
    (target / "theirs.txt").write_text("theirs")
    rig.collector()
    agent, client = start_agent(rig, target), rig.client()

    def load():
        assert rig.seatrial("run", "--plan", plan(rig, target, ENDLESS), "--detach").returncode == 0
        wait_for(lambda: list(target.glob("seatrial-node1-*/*.seatrial")), "its data")
        return max(run.id for run in client.runs())

    def left():
        return [path.name for path in target.iterdir()] + ledger(rig)

    run = load()
    (worker,) = workers_of(agent)
    assert worker.cpu_affinity() == psutil.Process().cpu_affinity()
    assert not any("libtorch" in mapping.path for mapping in worker.memory_maps())
    (crashed,) = target.glob("seatrial-*")
    worker.kill()
    wait_for(lambda: not crashed.exists(), "the crashed worker's data to go")
    rig.seatrial("stop", run)
    wait_ended(client, run)
    wait_for(lambda: left() == ["theirs.txt"], "the stopped run's data to go")

    run = load()
    agent.kill()
    agent.wait()
    rig.seatrial("stop", run)
    assert len(left()) == 3
    agent = start_agent(rig, environment={"SEATRIAL_ALLOW_STORAGE": f"/elsewhere {target}"})
    wait_for(lambda: left() == ["theirs.txt"], "the killed agent's data to go")

    load()
    agent.terminate()
    assert agent.wait() == 0
    assert left() == ["theirs.txt"] and (target / "theirs.txt").read_text() == "theirs"


def test_an_agent_outlives_targets_that_are_forbidden_full_or_hung(rig, tmp_path, request):
    small, freezing = SmallDisk(tmp_path / "small"), FreezingDisk(tmp_path / "freezing")
    for disk in (small, freezing):
        request.addfinalizer(disk.close)
    if not (small.real and freezing.real):
        pytest.skip("mounting disks takes root")
    rig.collector()
    agent = start_agent(rig, small.folder, freezing.folder)

    assert f"--allow-storage {tmp_path}" in reasons(rig, tmp_path, CHECKPOINT % 1)
    assert "too little space" in reasons(rig, small.folder, CHECKPOINT % 200)
    assert list(small.folder.iterdir()) == ledger(rig) == []

    freezing.freeze()
    impatient = CHECKPOINT % 1 + "\nhang_timeout_seconds = 1"
    assert "progress" in reasons(rig, freezing.folder, impatient)
    assert "still waits" in reasons(rig, freezing.folder, impatient)
    assert len(ledger(rig)) == 1
    freezing.thaw()
    wait_for(lambda: not ledger(rig), "the stuck worker's place to go")
    assert [path.name for path in freezing.folder.iterdir()] == ["lost+found"]
    assert agent.poll() is None


def test_a_bucket_is_used_with_the_nodes_own_profile_and_left_empty(rig, tmp_path):
    with ObjectStore(tmp_path / "s3") as server:
        environment = server.environment | {"AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials")}
        key, secret = environment.pop("AWS_ACCESS_KEY_ID"), environment.pop("AWS_SECRET_ACCESS_KEY")
        keys = f"[site]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
        (tmp_path / "credentials").write_text(keys)
        rig.collector()
        start_agent(rig, f"{server.location}/tests?profile=site", environment=environment)

        document = rig.json("run", "--plan", plan(rig, f"{server.location}/tests", CHECKPOINT % 9))

        assert document["verdict"] == "pass"
        assert server.keys() == ledger(rig) == []
        assert secret not in json.dumps(document) + rig.logs()
