"""Real processes, real gRPC, real torch."""

import os
import time
from contextlib import suppress

import psutil
import pytest

from tests.fake_nvml import FakeNvml
from tests.rig import named, plan_text, throttled, wait_ended, wait_for, wait_measuring, workers_of

CORES = sorted(os.sched_getaffinity(0))[:2]


def third_of_a_worker(agent):
    """Of its share of a core. A fixed one is too mild under load, or takes minutes without."""
    worker, began_s, share = wait_for(lambda: workers_of(agent))[0], time.monotonic(), 0.1

    def third():
        nonlocal share
        with suppress(psutil.Error):  # the last stands for the retest
            share = sum(worker.cpu_times()[:2]) / (time.monotonic() - began_s) / 3
        return min(max(share, 0.015), 0.15)

    return third


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
def test_a_killed_worker_is_faulty_and_a_slowed_one_is_a_warning(rig):
    rig.collector()
    pinned = ("taskset", "-c", ",".join(map(str, CORES)))
    agents = {name: rig.agent(name, "--cpu-devices", 2, prefix=pinned, torch=True) for name in "abc"}
    rig.wait_online(*agents)
    client = rig.client()
    plan = plan_text("matmul", iterations=10, iteration_seconds=0.25) + plan_text(
        "train", iteration_seconds=0.2
    )
    run = client.start_run(plan).id

    with throttled(agents["c"], CORES[1], third_of_a_worker(agents["b"])):
        wait_measuring(client, run)
        workers_of(agents["a"])[0].kill()
        wait_for(lambda: client.runs()[0].stages[1].state != "pending", "the first stage", 200)
    wait_ended(client, run)

    result = rig.json("show", "last")
    assert named(result) == {"a/cpu0": ("faulty", "crash"), "c/cpu1": ("warning", "slow")}
    assert "confirmed by a retest" in " ".join(result["findings"][1]["evidence"])
    (trained,) = result["stages"][1]["groups"]
    assert "small CPU configuration" in trained["title"]
    assert [(unit["subject"], unit["iterations"]) for unit in trained["units"]] == [("b", 10), ("c", 10)]
    assert all(unit["median"] > 0 for unit in trained["units"])
    assert not any(workers_of(agent) for agent in agents.values())
    assert client.preview_run(plan).learned


@pytest.mark.cold
def test_run_needs_no_set_up_and_leaves_nothing_running(rig):
    result = rig.json("run", "--plan", rig.plan(plan_text("matmul", iteration_seconds=0.2)))

    assert (result["verdict"], result["simulated"]) == ("pass", False)
    assert result["run"]["cpu_devices"] == len(result["stages"][0]["groups"][0]["units"]) > 0
    wait_for(lambda: not rig.processes(), "the automatic daemons to exit")
    assert rig.json("show", "last") == result


def test_gpus_with_a_torch_that_cannot_use_them_are_untested(rig, tmp_path):
    rig.collector()
    rig.agent("a", fake=FakeNvml(tmp_path / "a", gpus=1), torch=True)
    rig.wait_online("a")

    result = rig.json("run", "--plan", rig.plan(plan_text("matmul")))

    assert named(result) == {"a": ("untested", "setup")}
