"""The faults. Each strikes a run under way, is mended, and returns the nodes that it may leave untested.

Sleeps here are the length of a fault, not waits for a result.
"""

import signal
import sys
import time
from pathlib import Path

from tests.faults.site import HEAD, ITERATION_S, ITERATIONS, LEASE_S, NODES
from tests.rig import is_alive, wait_ended, wait_for


def kill_collector(site, draws):
    site.kill(HEAD)
    time.sleep(draws.choice([0, 0, 1.5 * LEASE_S]))
    site.start(HEAD)


def freeze_collector(site, draws):
    _freeze(site.processes[HEAD], draws.uniform(0.2, 2) * LEASE_S)


def kill_agent(site, draws):
    node = draws.choice(NODES)
    workers = site.workers(node)
    site.kill(node)
    wait_for(lambda: not any(map(is_alive, workers)), "the orphans to end", 30)
    time.sleep(draws.choice([0, 0, 4 * LEASE_S]))
    site.start(node)
    return [node]


def short_partition(site, draws):
    site.network.cut(node := draws.choice(NODES))
    time.sleep(draws.uniform(0.1, 0.5) * LEASE_S)
    site.network.mend(node)


def long_partition(site, draws):
    site.network.cut(node := draws.choice(NODES))
    time.sleep(draws.uniform(1.5, 4) * LEASE_S)
    wait_for(lambda: not site.workers(node), "the load to stop", 30)
    site.network.mend(node)
    return [node]


def freeze_agent(site, draws):
    node, seconds = draws.choice(NODES), draws.uniform(0.2, 3) * LEASE_S

    def check():
        if seconds > LEASE_S:
            wait_for(lambda: not any(map(is_alive, site.workers(node))), "the warden to stop the load", 30)

    _freeze(site.processes[node], seconds, check)
    return [node] if seconds > LEASE_S else []


def fill_collectors_disk(site, draws):
    _fill(site, HEAD, site.store, draws)


def fill_agents_disk(site, draws):
    node = draws.choice(NODES)
    _fill(site, node, site.spool(node), draws)


def set_clock_off(site, draws):
    """It stays wrong for the faults that follow."""
    site.clocks[draws.choice([HEAD, *NODES])].write_text(
        str(draws.choice([-1, 1]) * draws.uniform(2, 30) * 3600)
    )


def send_nonsense(site, draws):
    """The rogue has been in the run from its start."""
    assert site.rogue.wait(120) == 0 and "refused" in site.rogue.out.read_text(), site.rogue.log.read_text()
    return ["rogue"]


def reconnect_all(site, draws):
    for node in NODES:
        site.processes[node].send_signal(signal.SIGSTOP)
    site.processes[HEAD].terminate()
    site.processes[HEAD].wait()
    site.start(HEAD)
    for node in NODES:
        site.processes[node].send_signal(signal.SIGCONT)


FAULTS = (
    kill_collector,
    freeze_collector,
    kill_agent,
    short_partition,
    long_partition,
    freeze_agent,
    fill_collectors_disk,
    fill_agents_disk,
    set_clock_off,
    send_nonsense,
    reconnect_all,
)


def is_possible(site, fault):
    if fault in (short_partition, long_partition):
        return site.network.real
    return site.disks[HEAD].real or fault not in (fill_collectors_disk, fill_agents_disk)


def try_fault(site, fault, draws, latest_share=2.2):
    """Returns whether the run still tested every card.

    The fault comes up to `latest_share` measurements after the start; the second is the slow card's retest.
    """
    nodes = list(NODES)
    if fault is send_nonsense:
        nodes.append("rogue")
        arguments = (
            Path(__file__).with_name("rogue.py"),
            site.rig.state / "join.toml",
            site.store,
            draws.random(),
        )
        site.rogue = site.rig.start(
            *arguments, command=[sys.executable, "-P"], prefix=site.network.prefix("n1")
        )
    run = site.start_run(nodes)
    wait_for(lambda: site.workers(*NODES), "the workers")
    time.sleep(draws.uniform(0, latest_share) * ITERATIONS * ITERATION_S)
    stored_before = site.stored_iterations(run)
    excused = fault(site, draws) or []
    with site.rig.client() as client:
        detail = wait_ended(client, run)
        complete = site.verify(detail, excused, stored_before)
        assert client.run(run, rule="robust").judgement.findings == detail.judgement.findings
        client.nodes()
    return complete


def _freeze(process, seconds, check=lambda: None):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    check()
    process.send_signal(signal.SIGCONT)


def _fill(site, machine, database, draws):
    """SQLite reuses its log's space, so that is taken from it too."""
    process = site.processes[machine]
    complaints = process.log.read_text().count("cannot write")
    deadline_s = time.monotonic() + draws.uniform(0.5, 2) * LEASE_S
    while time.monotonic() < deadline_s:
        if process.log.read_text().count("cannot write") == complaints:
            site.truncate_log(database)
        site.disks[machine].fill()
        time.sleep(0.1)
    site.disks[machine].free()
