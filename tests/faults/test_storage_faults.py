"""Real agents and workers, on targets that are forbidden, full or hung, and through stops and kills."""

import json
import re
import signal
import time

import psutil
import pytest

from seatrial_collector.store.reader import reading
from tests.fake_nvml import FakeNvml
from tests.faults.network import FreezingDisk, SmallDisk
from tests.object_store import ObjectStore
from tests.rig import kill, wait_ended, wait_for, workers_of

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
    kill(agent)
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
    refusal = re.search(r"killed (\d+) s ago, and still waits", reasons(rig, freezing.folder, impatient))
    assert refusal and int(refusal[1]) >= 10  # the agent waited so long for it
    assert len(ledger(rig)) == 1
    freezing.thaw()
    wait_for(lambda: not ledger(rig), "the stuck worker's place to go")
    assert [path.name for path in freezing.folder.iterdir()] == ["lost+found"]
    assert agent.poll() is None


def test_a_node_keeps_its_data_while_another_measures_and_a_trial_with_a_late_node_is_repeated(rig, tmp_path):
    (target := tmp_path / "target").mkdir()
    rig.collector()
    a, b = (rig.agent(name, "--cpu-devices", 1, "--allow-storage", target) for name in "ab")
    rig.wait_online("a", "b")
    client = rig.client()
    run = client.start_run(plan(rig, target, CHECKPOINT % 1).read_text()).id

    def tasks():
        with reading(rig.state / "seatrial.db") as reader:
            return reader.run(run).tasks

    wait_for(lambda: workers_of(b))[0].suspend()
    wait_for(lambda: any(each.assignments[0].step_seconds for each in tasks()[-2:]), "a to be warm")
    a.send_signal(signal.SIGSTOP)
    workers_of(b)[0].resume()
    wait_for(lambda: (second := tasks()[-1]).assignments[0].outcomes and second, "b's outcome")
    time.sleep(1.2)  # what makes the other late
    assert list(target.glob("seatrial-b-*/*.seatrial"))
    spoilt = tasks()[-1].wave
    a.send_signal(signal.SIGCONT)

    assert wait_ended(client, run).judgement.verdict == "pass"
    assert [each.assignments[0].node for each in tasks() if each.wave == spoilt + 1] == ["a", "b"]
    assert list(target.iterdir()) == []


def test_a_busy_card_does_not_keep_its_node_from_testing_storage(rig, tmp_path):
    (target := tmp_path / "target").mkdir()
    fake = FakeNvml(tmp_path / "nvml", gpus=1)
    fake.update(0, compute_processes={4242: 1 << 30})
    rig.collector()
    rig.agent("a", "--allow-storage", target, fake=fake)
    rig.wait_online("a")

    result = rig.json("run", "--plan", plan(rig, target, CHECKPOINT % 1))

    assert (result["verdict"], result["findings"]) == ("pass", [])


def test_a_bucket_is_used_with_the_nodes_own_profile_and_left_empty(rig, tmp_path):
    with ObjectStore() as server:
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
