"""Hosts that lack cores get neither the storage nor a client accused, and busy ones hide no slow storage."""

from types import SimpleNamespace

import pytest

from seatrial_analysis.findings import Kind, State
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN
from seatrial_analysis.storage.readings import (
    CORE_WAIT_SHARE,
    HOST_BUSY_SHARE,
    READING_SHARE,
    UTILIZATION,
    WAITING_SHARE,
)
from seatrial_analysis.storage.wording import answers_by_target
from tests.analysis.stores import Store, judged, node, setup_of, with_outcome

UNTESTED = (State.UNTESTED, Kind.CONFIGURATION)
STARVED = (State.WARNING, Kind.STARVED)


def reporting(figures, nodes=None):
    return lambda client: (
        with_outcome(client, figures=figures) if client.node in (nodes or [client.node]) else client
    )


def found(judgement):
    return {each.subject: (each.state, each.kind) for each in judgement.findings}


@pytest.mark.parametrize("total_gb_s", [1e6, 12], ids=["scales, but waits", "has a knee"])
@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ({HOST_BUSY_SHARE: 1.0, CORE_WAIT_SHARE: 0.6}, UNTESTED),
        ({HOST_BUSY_SHARE: 1.0}, UNTESTED),
        ({HOST_BUSY_SHARE: 0.1, CORE_WAIT_SHARE: 0.6}, UNTESTED),  # as under a cgroup's quota
        ({HOST_BUSY_SHARE: 0.8}, STARVED),
        ({HOST_BUSY_SHARE: 0.95, CORE_WAIT_SHARE: 0.05}, STARVED),
    ],
)
def test_long_reads_are_the_storages_unless_the_loaders_lacked_cores(host, expected, total_gb_s):
    def alter(client):
        fed = client.values.mean() / (5000 * client.ranks) * (0.4 if total_gb_s > 100 else 1)
        return with_outcome(
            client, figures=host | {READING_SHARE: 0.8, UTILIZATION: fed, WAITING_SHARE: 1 - fed}
        )

    judgement, _ = judged(setup_of(2, TRAIN), Store(total_gb_s, alter=alter))

    assert found(judgement) == {"storage:shared": expected}
    assert ("were overloaded" in judgement.findings[0].reason) == (expected == UNTESTED)


def test_a_stage_that_found_the_hosts_to_be_the_limit_says_so_in_its_answer():
    figures = {CORE_WAIT_SHARE: 0.6, READING_SHARE: 0.8, WAITING_SHARE: 0.6}
    judgement, _ = judged(setup_of(1, TRAIN), Store(5, alter=reporting(figures)))
    run = SimpleNamespace(simulated=False, cpu_devices=0, gpus=2)

    ((answer,),) = answers_by_target(SimpleNamespace(judgement=judgement, run=run)).values()

    assert answer.startswith("io (untested): No answer: the hosts, not the storage, fall short at 2 GPUs")


@pytest.mark.parametrize("workload", [READ, CHECKPOINT])
@pytest.mark.parametrize(
    ("total_gb_s", "wait", "excused"),
    [(10, 0.6, True), (28, 0.15, True), (10, 0.15, False), (29, 0.05, False)],
)
def test_a_missed_minimum_is_untested_where_waits_for_a_core_may_explain_it(
    workload, total_gb_s, wait, excused
):
    store = Store(total_gb_s, alter=reporting({CORE_WAIT_SHARE: wait}))

    judgement, _ = judged(setup_of(4, workload, minimum_gb_s=30), store)

    assert found(judgement) == {"storage:shared": UNTESTED if excused else (State.WARNING, Kind.BELOW_FLOOR)}
    assert ("overloaded cores may explain" in judgement.findings[0].reason) == excused


@pytest.mark.parametrize(("workload", "minimum_gb_s"), [(READ, None), (CHECKPOINT, 40)])
def test_an_overloaded_client_is_untested_and_a_slow_one_beside_it_is_named(workload, minimum_gb_s):
    store = Store(slow={node(2): 0.3, node(5): 0.3}, alter=reporting({CORE_WAIT_SHARE: 0.6}, [node(2)]))

    judgement, _ = judged(setup_of(8, workload, minimum_gb_s=minimum_gb_s), store)

    assert found(judgement) == {node(2): UNTESTED, node(5): (State.WARNING, Kind.SLOW)}


@pytest.mark.parametrize("workload", [READ, CHECKPOINT])
def test_one_overloaded_client_does_not_excuse_a_target_that_is_far_too_slow(workload):
    store = Store(10, alter=reporting({CORE_WAIT_SHARE: 0.6}, [node(2)]))

    judgement, _ = judged(setup_of(8, workload, minimum_gb_s=30), store)

    assert found(judgement) == {"storage:shared": (State.WARNING, Kind.BELOW_FLOOR)}
