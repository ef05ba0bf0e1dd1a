"""The NVML child's life: hangs, crashes, cancellation, and the death of its parent."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from seatrial_analysis.inventory import DriverProblem
from tests.fake_nvml import Code

# A busy test machine may miss the short deadline too, so healthy answers are waited for.
IMPATIENT = {"poll_timeout_s": 0.2, "start_timeout_s": 60}

AGENT = """
import asyncio, sys
from pathlib import Path
from seatrial_agent.probes.machine import Machine

async def main():
    machine = Machine(system_root=Path(sys.argv[1]), poll_timeout_s=float(sys.argv[2]), start_timeout_s=60)
    try:
        print((await machine.sample()).error, flush=True)
    finally:
        await machine.close()

try:
    asyncio.run(main())
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.fixture
def stuck_agent(fake, until):
    """Starts a process whose NVML child is stuck in a call, and gives both."""
    started = []

    def start(poll_timeout_s=60):
        fake.fail(Code.HANG, "nvmlDeviceGetPowerUsage")
        command = [sys.executable, "-c", AGENT, fake.system_root, str(poll_timeout_s)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, start_new_session=True, **pipes))
        return started[-1], psutil.Process(until(fake.hung_pids)[0])

    yield start
    for agent in started:
        with agent:
            agent.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def hang_entered(fake):
    while not fake.hung_pids():
        await asyncio.sleep(0.01)


def test_a_hung_poll_is_reported_and_ends_when_the_driver_recovers(fake, probe, until, nvml_children):
    machine = probe(fake, **IMPATIENT)
    until(lambda: machine.inventory().devices)
    fake.fail(Code.HANG, gpu=2)
    frame = machine.sample()
    assert frame.error.startswith("NVML hung for 0.2 s while reading GPU")
    assert (frame.devices, frame.host is None) == ((), False)
    for _ in range(3):
        inventory = machine.inventory()
        assert (inventory.devices, inventory.driver_problem) == ((), DriverProblem.HUNG)
        assert len(nvml_children()) <= 1
    fake.heal()
    until(lambda: len(machine.sample().devices) == 4)
    until(lambda: len(machine.inventory().devices) == 4)


def test_a_hung_start_is_reported_and_samples_alone_recover(fake, probe, until):
    fake.fail(Code.HANG, "nvmlInit")
    machine = probe(fake, poll_timeout_s=0.2, start_timeout_s=1.5)
    assert machine.inventory().driver_problem is DriverProblem.HUNG
    fake.heal()
    until(lambda: len(machine.sample().devices) == 4)


def test_a_slow_start_is_no_hang(fake, probe):
    fake.fail(Code.HANG, "nvmlInit")
    machine = probe(fake, poll_timeout_s=0.01, start_timeout_s=60)

    async def scenario():
        looking = asyncio.create_task(machine.machine.inventory())
        await hang_entered(fake)
        done, _ = await asyncio.wait([looking], timeout=0.1)
        looking.cancel()
        return done

    assert not machine.run(scenario())


def test_concurrent_calls_share_one_child_and_one_hang(fake, probe, until, nvml_children):
    patient = probe(fake)

    async def together(machine, methods):
        return await asyncio.gather(*(getattr(machine.machine, method)() for method in methods))

    answers = patient.run(together(patient, ["sample", "inventory", "busy_devices"] * 4))
    assert [len(answer.devices) for answer in answers[0::3] + answers[1::3]] == [4] * 8
    assert (answers[2::3], len(nvml_children())) == ([{}] * 4, 1)

    hasty = probe(fake, **IMPATIENT)
    until(lambda: hasty.inventory().devices)
    fake.fail(Code.HANG, gpu=0)
    answers = hasty.run(together(hasty, ["inventory"] * 4 + ["sample"] * 4))
    assert all(each.driver_problem for each in answers[:4]) and all(each.error for each in answers[4:])
    assert len(fake.hung_pids()) <= 1


def test_a_cancelled_call_does_not_give_its_answer_to_the_next(fake, probe):
    machine = probe(fake)
    before = machine.inventory()
    fake.fail(Code.HANG, "nvmlDeviceGetPowerUsage")

    async def cancel_a_sample():
        sampling = asyncio.create_task(machine.machine.sample())
        await hang_entered(fake)
        sampling.cancel()
        await asyncio.wait([sampling])

    machine.run(cancel_a_sample())
    fake.heal()
    assert machine.inventory() == before


def test_closing_does_not_wait_for_a_hang(fake, probe, nvml_children):
    machine = probe(fake, poll_timeout_s=3600)
    fake.fail(Code.HANG, "nvmlDeviceGetPowerUsage")

    async def close_while_sampling():
        sampling = asyncio.create_task(machine.machine.sample())
        await hang_entered(fake)
        await machine.machine.close()
        return await sampling

    assert machine.run(close_while_sampling()).error
    assert machine.inventory().devices == ()
    assert nvml_children() == []


def test_children_that_cannot_be_killed_do_not_pile_up(fake, probe, until, nvml_children, monkeypatch):
    machine = probe(fake, **IMPATIENT)
    until(lambda: machine.inventory().devices)
    # Stands in for a sleep in the kernel: the child ends only once its call returns.
    spared = []
    monkeypatch.setattr(subprocess.Popen, "kill", lambda process: spared.append(process))
    monkeypatch.setattr("seatrial_agent.probes.child._EXIT_POLLS", 1)
    fake.fail(Code.HANG, "nvmlDeviceGetMemoryInfo")
    try:
        until(lambda: "cannot be killed" in machine.inventory().driver_problem_detail)
        assert len(nvml_children()) <= 2
    finally:
        fake.heal()
    until(lambda: machine.inventory().devices)
    monkeypatch.undo()
    for process in spared:
        process.wait()


def test_a_crashed_child_is_reported_and_replaced(fake, probe):
    machine = probe(fake)
    before = machine.inventory()
    fake.fail(Code.CRASH, "nvmlDeviceGetPowerUsage", gpu=1)
    assert (
        machine.sample().error
        == "the NVML process was ended by signal 11 (Segmentation fault): reading GPU 0000:28:00.0"
    )
    fake.heal()
    assert machine.inventory() == before


def test_the_child_is_light_and_stays_the_same(fake, probe, nvml_children):
    machine = probe(fake)
    machine.inventory()
    [child] = nvml_children()
    machine.sample(), machine.inventory(), machine.busy_devices()
    assert nvml_children() == [child]
    mapped = " ".join(region.path for region in child.memory_maps())
    assert [name for name in ("numpy", "torch", "grpc", "pydantic", "_asyncio") if f"/{name}" in mapped] == []


def test_a_stuck_child_dies_with_its_killed_parent(stuck_agent, until):
    agent, child = stuck_agent()
    agent.kill()
    until(lambda: has_ended(child))


def test_ctrl_c_prints_no_traceback(stuck_agent):
    agent, child = stuck_agent()
    os.killpg(agent.pid, signal.SIGINT)
    assert agent.communicate()[0] == "interrupted\n"
    assert has_ended(child)


def test_a_frozen_agent_does_not_take_its_pause_for_a_hang(stuck_agent, fake):
    agent, child = stuck_agent(poll_timeout_s=1.5)
    agent.send_signal(signal.SIGSTOP)
    child.suspend()
    fake.heal()
    with pytest.raises(subprocess.TimeoutExpired):
        agent.wait(timeout=1.6)  # the pause itself, longer than the deadline
    agent.send_signal(signal.SIGCONT)
    with pytest.raises(subprocess.TimeoutExpired):
        agent.wait(timeout=0.1)  # it wakes first, to find no answer yet
    child.resume()
    assert agent.communicate()[0] == "None\n"
