"""Real worker processes, with real torch."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from seatrial_analysis.outcomes import Ending
from seatrial_workloads.catalogue import WORKLOADS
from seatrial_workloads.direct import WorkerFailed, WorkerProcess, job_specs, run_job
from seatrial_workloads.protocol import Alive, Failed, Finished, Go, Iteration, Loaded, Release, Warm
from tests.workloads.forked import BRIEF, DEVICES, ForkedWorker


def specs(workload, ranks, folder, **parameters):
    devices = DEVICES[:ranks]
    return job_specs(workload, WORKLOADS[workload].resolve(BRIEF | parameters, devices), devices, folder)


@pytest.fixture
def matmul(tmp_path):
    return specs("matmul", 1, tmp_path, size=128)[0]


@pytest.fixture
def with_torch(tmp_path):
    """An environment in which `import torch` runs the given code."""

    def environment(code):
        (tmp_path / "torch.py").write_text(code)
        paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
        return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}

    return environment


def failure(worker):
    with pytest.raises(WorkerFailed) as raised:
        worker.until(Finished)
    assert isinstance(worker.events[-1], Failed)
    assert worker.process.wait(60) == 1
    return raised.value.failed


def test_a_worker_follows_the_protocol_and_holds_its_load_at_both_ends(matmul):
    # Its peers on the node are not its team: there is no one to meet.
    with WorkerProcess(replace(matmul, world_size=8, rank=3)) as worker:
        assert worker.until(Warm).step_seconds > 0
        worker.until(Alive)
        assert not worker.iterations()
        threads = Path(f"/proc/{worker.process.pid}/task").iterdir()
        assert all(os.sched_getaffinity(int(thread.name)) == set(matmul.cores) for thread in threads)
        worker.process.send_signal(signal.SIGINT)
        go_s = time.monotonic()
        worker.send(Go(40))
        finished = worker.until(Finished)
        worker.until(Alive)
        worker.send(Release())
        assert worker.process.wait(60) == 0
    kinds = [type(event) for event in worker.events if not isinstance(event, Alive)]
    assert kinds == [Loaded, Warm, Iteration, Iteration, Iteration, Finished]
    for iteration in worker.iterations():
        assert iteration.value * iteration.seconds == pytest.approx(40 * 2 * 128**3 / 1e12)
        assert go_s < iteration.ended_at_s - iteration.seconds < time.monotonic()
    assert finished.details.keys() == {"torch", "threads", "answer", "answer_basis"}
    assert (finished.details["torch"], finished.details["threads"]) == (torch.__version__, "1")
    assert finished.figures["warmup_seconds"] >= 0.1


def test_two_ranks_train_together_once_both_are_told_to(tmp_path):
    first, second = specs("train", 2, tmp_path)
    env = {"GLOO_SOCKET_IFNAME": "absent0"}  # one node needs no network
    with ForkedWorker(first, env=env) as early, ForkedWorker(second, env=env) as late:
        assert early.until(Warm) == late.until(Warm)
        early.send(Go(5))
        early.until(Alive)
        assert not early.iterations()
        late.send(Go(5))
        for worker in (early, late):
            finished = worker.until(Finished)
            assert [it.value * it.seconds for it in worker.iterations()] == pytest.approx([5 * 8 * 2] * 3)
            assert finished.figures["last_loss"] < finished.figures["first_loss"] - 0.1
            assert finished.details["collectives"] == "gloo"
            worker.send(Release())
            assert worker.process.wait(60) == 0


def test_a_rank_whose_peer_is_killed_does_not_take_the_blame(tmp_path):
    first, second = specs("train", 2, tmp_path)
    with ForkedWorker(first) as survivor, ForkedWorker(second) as victim:
        survivor.until(Warm)
        victim.process.kill()
        assert failure(survivor).ending == Ending.PEER_FAILED


def test_one_device_trains_on_its_own():
    settings = WORKLOADS["train"].resolve(BRIEF, DEVICES[:1])
    ((iterations, finished),) = run_job("train", settings, DEVICES[:1], start=ForkedWorker)
    assert len(iterations) == 3
    assert all(0.5 * it.seconds < it.compute_seconds <= it.seconds for it in iterations)
    assert {"torch", "transformers"} <= set(finished.details)
    assert finished.figures["peak_memory_bytes"] > 4 * finished.figures["parameters"] > 0


def test_a_worker_that_is_stuck_ends_when_its_input_closes(matmul, with_torch):
    with WorkerProcess(matmul, env=with_torch("import threading; threading.Event().wait()")) as worker:
        worker.input.close()
        assert worker.process.wait(60) == 0


def test_a_broken_torch_is_set_up_and_what_it_prints_stays_off_the_event_stream(matmul, with_torch):
    code = """
import os
print("from Python")
os.write(1, b"from C\\n")
raise ImportError("sees " + os.environ["CUDA_VISIBLE_DEVICES"])
"""
    spec = replace(matmul, device_kind="gpu", device_uuid="GPU-42", local_uuids=[])
    with WorkerProcess(spec, env=with_torch(code)) as worker:
        assert failure(worker) == Failed(Ending.SETUP, "ImportError: sees GPU-42")
        assert worker.log().startswith("from Python\nfrom C\nTraceback")


def test_a_rank_sees_the_jobs_cards_and_the_plans_variables(matmul, with_torch):
    code = 'from os import environ as e; raise ImportError(e["CUDA_VISIBLE_DEVICES"] + " " + e["NCCL_ALGO"])'
    cards = {"device_kind": "gpu", "device_uuid": "GPU-2", "local_uuids": ["GPU-1", "GPU-2"]}
    spec = replace(matmul, environment={"NCCL_ALGO": "Ring"}, **cards)
    with WorkerProcess(spec, env=with_torch(code)) as worker:
        assert failure(worker).message == "ImportError: GPU-1,GPU-2 Ring"


def test_a_gpu_that_torch_cannot_open_is_set_up_and_never_the_cpu(matmul):
    with ForkedWorker(replace(matmul, device_kind="gpu", device_uuid="GPU-absent", local_uuids=[])) as worker:
        failed = failure(worker)
    assert failed.ending == Ending.SETUP
    assert "CUDA" in failed.message or "NVIDIA" in failed.message


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"workload": "mine"}, "no workload 'mine'; this node has matmul"),
        ({"settings": {"iterations": -1}}, "iterations should be greater"),
        ({"cores": []}, "cannot run on cores []"),
        ({"device_kind": "tpu"}, "tpu"),
        ({"environment": {"NCCL_NET_PLUGIN": "mine"}}, "set it in the agent's own environment"),
        ({"rendezvous": "tcp", "interface": "absent0"}, "no interface 'absent0' with an address; it has "),
        ({"device_kind": "gpu", "local_uuids": ["GPU-1"]}, "not among the job's cards"),
    ],
)
def test_a_bad_spec_is_set_up(matmul, changes, message):
    with WorkerProcess(replace(matmul, **changes)) as worker:
        failed = failure(worker)
    assert failed.ending == Ending.SETUP
    assert message in failed.message


def test_a_bad_command_is_set_up(matmul):
    with WorkerProcess(matmul) as worker:
        worker.send(Go(0))
        assert failure(worker) == Failed(Ending.SETUP, "unexpected message: Go(steps_per_iteration=0)")
