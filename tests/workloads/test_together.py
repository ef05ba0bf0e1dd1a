"""Real ranks that meet over TCP, on the loopback interface, and train over gloo."""

import socket
import statistics
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
import pytest

from seatrial_analysis.outcomes import Ending
from seatrial_workloads.catalogue import SCALING
from seatrial_workloads.direct import WorkerFailed, job_specs, run_job
from seatrial_workloads.protocol import Finished, Go, Hosting, Imported, Loaded, Meet, Pulse, Warm
from tests.rig import slowed
from tests.workloads.examples import CONFIGS, REFERENCE_MODELS
from tests.workloads.forked import BRIEF, DEVICES, ForkedWorker

DDP, FSDP = {"model": "bert-base"}, {"model": "llama-7b"}
# Reports from inside a worker, as it finishes.
REPORT = """
import os
from seatrial_workloads.training import Training
figures = Training.figures
def report(job):
    shards = [weight.to_local() for weight in job.module.parameters() if hasattr(weight, "to_local")]
    print("interfaces", os.environ["GLOO_SOCKET_IFNAME"], os.environ["NCCL_SOCKET_IFNAME"])
    held = {"held": sum(s.numel() for s in shards), "sum": sum(s.double().sum().item() for s in shards)}
    return figures(job) | held
Training.figures = report
"""
QUICK_PULSE = "from seatrial_workloads import worker; worker._PULSE_SECONDS = 0.1"
# The last block never returns from its sixth forward or backward pass.
STUCK = """
import itertools, threading
from seatrial_workloads import protocol, training, worker
passes, links, Worker = itertools.count(1), [], worker.Worker
worker.Worker = lambda link: links.append(link) or Worker(link)
def stick(*_):
    if next(passes) == 6:
        links[0].send(protocol.Hosting(0, "stuck"))
        threading.Event().wait()
def wrap_blocks(blocks, settings):
    layer = list(blocks[-1].children())[1]
    layer.register_forward_hook(lambda _, __, out: {how})
training.wrap_blocks = wrap_blocks
"""


def specs(parameters, ranks=2, **changes):
    settings = SCALING.resolve(BRIEF | parameters, DEVICES[:ranks])
    plain = job_specs("scaling", settings, DEVICES[:ranks], Path("/"))
    return [replace(spec, rendezvous="tcp", **changes) for spec in plain]


@contextmanager
def pair(parameters, preludes=("", ""), env=None, **changes):
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ForkedWorker(spec, env=env, prelude=prelude))
            for spec, prelude in zip(
                specs(parameters, **({"interface": "lo"} | changes)), preludes, strict=True
            )
        ]
        port = workers[0].until(Hosting).port
        for worker in workers:
            worker.send(Meet("127.0.0.1", port))
        yield workers


def finish(workers, steps):
    for worker in workers:
        worker.send(Go(steps))
    return [worker.until(Finished) for worker in workers]


@pytest.mark.parametrize(
    "parameters",
    [
        *({"model": model} for model in REFERENCE_MODELS),
        {"model": "resnet-50", "parallelism": "fsdp", "activation_checkpointing": True},
        {"config": CONFIGS["qwen2"], "parallelism": "fsdp", "dtype": "bf16"},
        {"config": CONFIGS["gpt2"], "parallelism": "fsdp", "dtype": "fp16", "batch_size": 2},
    ],
    ids=[*REFERENCE_MODELS, "sharded resnet", "tied weights in bf16", "tied weights in fp16"],
)
def test_a_model_trains_over_two_ranks_and_its_loss_falls(parameters):
    with pair(parameters) as workers:
        endings = finish(workers, 3)
    facts = SCALING.describe(specs(parameters)[0].settings)
    for worker, finished in zip(workers, endings, strict=True):
        figures = finished.figures
        assert figures["last_loss"] < figures["first_loss"] - 0.1
        assert figures["parameters"] == facts.parameters
        assert 0 < figures["step_p50_s"] <= figures["step_p95_s"] <= figures["step_p99_s"]
        for iteration in worker.iterations():
            assert iteration.value * iteration.seconds == pytest.approx(3 * 2 * facts.batch_size)
            assert 0 < iteration.compute_seconds < iteration.seconds
    assert endings[0].figures["first_loss"] != endings[1].figures["first_loss"]  # each has its own data


def test_neighbours_hold_a_copy_between_them_and_the_copies_stay_equal():
    settings = SCALING.plan_counts(BRIEF | FSDP | {"batch_size": 1}, DEVICES[0], 2, [4])[4]
    results = run_job(
        "scaling", settings, DEVICES, over_tcp=True, start=partial(ForkedWorker, prelude=REPORT)
    )
    figures = [finished.figures for _, finished in results]
    assert [each["held"] for each in figures] == [SCALING.describe(settings).parameters / 2] * 4
    assert figures[0]["sum"] == figures[2]["sum"] != figures[1]["sum"] == figures[3]["sum"]


@pytest.mark.parametrize(
    ("changes", "nccl_interface"),
    [
        ({"interface": ""}, "agent0"),
        ({"interface": "lo"}, "=lo"),
        ({"interface": "lo", "environment": {"NCCL_SOCKET_IFNAME": "plan0"}}, "plan0"),
    ],
)
def test_ranks_meet_in_order_on_the_right_interface(changes, nccl_interface):
    env = {"GLOO_SOCKET_IFNAME": "absent0", "NCCL_SOCKET_IFNAME": "agent0"}
    with pair({"config": CONFIGS["bert"]}, (REPORT, REPORT), env, **changes) as workers:
        finish(workers, 1)
        assert all(f"interfaces lo {nccl_interface}\n" in worker.log() for worker in workers)
        (hosting,) = (event for event in workers[0].events if isinstance(event, Hosting))
        listening = {c.laddr for c in psutil.Process(workers[0].process.pid).net_connections() if not c.raddr}
    assert hosting.address == ("127.0.0.1" if changes["interface"] else "")
    assert (("127.0.0.1", hosting.port) in listening) == bool(changes["interface"])
    kinds = [[type(event) for event in worker.events] for worker in workers]
    assert kinds[0][0] == kinds[1][0] == Imported
    assert [kind for kind in kinds[0] if kind in (Hosting, Loaded, Warm)] == [Hosting, Loaded, Warm]
    assert Hosting not in kinds[1]


@pytest.mark.parametrize("silent", [False, True], ids=["refused", "silent"])
def test_an_unreachable_host_is_not_this_ranks_fault(silent):
    with socket.socket() as server, ExitStack() as stack:
        server.bind(("127.0.0.1", 0))
        if silent:  # with its queue full, it drops what comes, as a firewall does
            server.listen(0)
            stack.enter_context(socket.create_connection(server.getsockname()))
        worker = stack.enter_context(ForkedWorker(specs(DDP, stall_timeout_s=1)[1]))
        worker.send(Meet(*server.getsockname()))
        with pytest.raises(WorkerFailed) as raised:
            worker.until(Loaded)
    assert raised.value.failed.ending == Ending.PEER_FAILED
    assert raised.value.failed.message.startswith("cannot reach rank 0 at 127.0.0.1 port")
    assert raised.value.failed.message.endswith("no answer within 0.5 s" if silent else "Connection refused")


@pytest.mark.parametrize("parameters", [DDP, FSDP], ids=["ddp", "fsdp"])
def test_a_slowed_rank_has_the_same_step_time_and_the_larger_compute(parameters):
    with pair(parameters | {"iterations": 5}) as workers:
        workers[1].until(Warm)
        with slowed(lambda: [psutil.Process(workers[1].process.pid)], running_share=lambda: 0.2):
            finish(workers, 2)
    seconds = [sum(it.seconds for it in worker.iterations()) for worker in workers]
    compute_s = [statistics.median(it.compute_seconds for it in worker.iterations()) for worker in workers]
    assert seconds[0] == pytest.approx(seconds[1], rel=0.25)
    assert compute_s[1] > 1.5 * compute_s[0]


@pytest.mark.parametrize("parameters", [DDP, FSDP], ids=["ddp", "fsdp"])
@pytest.mark.parametrize("how", ["stick()", "out.register_hook(stick) and None"], ids=["forward", "backward"])
def test_a_rank_stuck_in_its_compute_falls_behind_the_one_that_waits_for_it(parameters, how):
    with pair(parameters, (QUICK_PULSE, QUICK_PULSE + STUCK.format(how=how))) as (waiting, stuck):
        stuck.until(Hosting)  # the prelude's sign
        stuck.until(Pulse)  # it may have been taken just before
        pulse = stuck.until(Pulse)
        position = pulse.position
        assert pulse.computing
        # If it never got ahead, its deadline would end this.
        while (ahead := waiting.until(Pulse).position) <= position:
            pass
        assert 0 < position < ahead <= position + 4
