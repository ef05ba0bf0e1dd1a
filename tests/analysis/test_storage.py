import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seatrial_analysis.findings import Verdict
from seatrial_analysis.outcomes import RAISED, Ending
from seatrial_analysis.results import Resolution
from seatrial_analysis.retests.coverage import measured_by_stage, outstanding
from seatrial_analysis.retests.storage import of_client
from seatrial_analysis.stats.outliers import Rule
from seatrial_analysis.storage import judge as storage
from seatrial_analysis.storage import readings as names
from seatrial_analysis.storage.evidence import CHECKPOINT, READ, TRAIN, Target
from seatrial_analysis.storage.failures import MAX_SPOILT_TRIALS
from seatrial_analysis.storage.judge import trials_at_first
from seatrial_analysis.storage.readings import Problem
from seatrial_analysis.verdict import judge_run
from tests.analysis.stores import (
    NVME,
    SHARED,
    SWEPT,
    Store,
    evidence_of,
    judged,
    node,
    run_stage,
    setup_of,
    with_outcome,
)

OTHER = Target("other", "s3://bucket/prefix")
WORKLOADS = (READ, CHECKPOINT, TRAIN)


def found(judgement):
    return [(each.subject, each.state, each.kind, each.action) for each in judgement.findings]


def notes(judgement):
    return "\n".join(f"{each.subject} {each.text}" for each in judgement.notes)


def result(judgement):
    return judgement.stages[0].storage[0]


def failing(failure, *numbers, target=None):
    """On those nodes, or on all."""
    nodes = {node(number) for number in numbers}
    return Store(
        fails=lambda trial, name: (
            failure if (name in nodes or not nodes) and target in (None, trial.target) else None
        )
    )


def first_times(times, failure, number):
    left = [failure] * times
    return Store(fails=lambda trial, name: left.pop() if left and name == node(number) else None)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_sound_storage_passes_with_the_trials_planned_at_first(workload):
    setup = setup_of(6, workload, (SHARED, OTHER), reference=NVME if workload == TRAIN else None)
    judgement, trials = judged(setup, Store())
    assert (judgement.verdict, trials) == (Verdict.PASS, trials_at_first(setup))
    assert [each.target for each in judgement.stages[0].storage] == ["shared", "other"]


def test_reads_give_totals_a_sweep_and_each_nodes_figures():
    judgement, trials = judged(setup_of(6), Store())
    assert [(len(each.nodes), each.sweep) for each in trials] == [
        (1, True),
        (2, False),
        (4, False),
        (6, True),
    ]
    reads = result(judgement)
    assert [each.total_gb_s for each in reads.totals] == pytest.approx([10, 20, 40, 60], rel=0.03)
    assert reads.totals[-1].total_iops == pytest.approx(60e9 / 2**20, rel=0.03)
    assert (reads.totals[0].latency_p99_s, reads.totals[0].latency_p95_s) == (0.004, None)
    swept = [(each.nodes, each.cached, each.total_gb_s) for each in reads.sweep]
    assert swept == [(1, False, 5), (1, True, 5), (6, False, 30), (6, True, 30)]
    assert reads.engine == "python"
    assert "lustre" in reads.facts[0]
    assert any("48 GiB" in each for each in reads.facts)
    (group,) = judgement.stages[0].groups
    assert [unit.figures["gb_s"] for unit in group.units] == pytest.approx([10] * 6, rel=0.05)


@pytest.mark.parametrize(
    ("nodes", "total_gb_s", "rule"),
    [(3, 1e6, "robust"), (32, 1e6, "sigma"), (64, 40, "robust"), (8, 10, "robust"), (256, 400, "robust")],
)
def test_a_slow_client_is_accused_after_it_ran_alone_even_where_saturation_hides_it(nodes, total_gb_s, rule):
    judgement, trials = judged(setup_of(nodes), Store(total_gb_s, {node(2): 0.5}), Rule(rule))
    assert found(judgement) == [(node(2), "warning", "slow", "check_node")]
    (finding,) = judgement.findings
    assert (finding.part, finding.measured / finding.expected) == ("shared", pytest.approx(0.5, abs=0.03))
    assert (node(2),) in [each.nodes for each in trials if each.confirms]
    assert sum(each.confirms for each in trials) <= 16 + 4


@pytest.mark.parametrize(("nodes", "total_gb_s"), [(8, 30), (64, 15), (100, 60)])
def test_a_saturated_target_that_shares_unevenly_gets_no_client_accused(nodes, total_gb_s):
    judgement, trials = judged(setup_of(nodes), Store(total_gb_s, unfairness=0.4))
    assert judgement.verdict is Verdict.PASS
    assert sum(each.confirms for each in trials) <= 16 + 16 + 3
    assert ("could have passed" in result(judgement).facts[-1]) == (nodes > 16)  # else each ran alone


def test_many_slow_clients_are_confirmed_in_batches_that_the_target_carries():
    slow = {node(number): 0.6 for number in range(5, 256, 6)}
    judgement, trials = judged(setup_of(256), Store(slow=slow))
    assert {each.subject for each in judgement.findings} == set(slow)
    assert sum(each.confirms for each in trials) <= 16 + 3


def test_suspects_past_the_bound_are_untested_where_others_proved_slow():
    slow = {node(number): 0.1 for number in range(70, 90)}
    judgement, _ = judged(setup_of(100), Store(20, slow))
    assert [each.kind for each in judgement.findings] == ["slow"] * 16 + ["no_data"]


@pytest.mark.parametrize(("total_gb_s", "share"), [(1e6, 0.3), (10, 0.45)])
def test_totals_that_a_slow_first_node_spoilt_are_measured_again(total_gb_s, share):
    judgement, _ = judged(setup_of(8), Store(total_gb_s, {node(0): share}))
    assert [each.subject for each in judgement.findings] == [node(0)]
    totals = [each.total_gb_s for each in result(judgement).totals[:3]]
    assert totals == pytest.approx([min(total_gb_s, each) for each in (10, 20, 40)], rel=0.03)
    assert result(judgement).sweep[0].total_gb_s == pytest.approx(5)


def test_a_total_under_the_minimum_is_the_targets_after_a_second_trial():
    judgement, trials = judged(setup_of(8, minimum_gb_s=50), Store(40))
    assert found(judgement) == [("storage:shared", "warning", "below_floor", "check_storage")]
    assert judgement.findings[0].measured == pytest.approx(40, rel=0.02)
    assert sum(len(each.nodes) == 8 for each in trials) == 2
    assert judged(setup_of(8, minimum_gb_s=35), Store(40))[0].verdict is Verdict.PASS


def test_a_target_is_not_blamed_for_a_total_that_slow_or_absent_clients_lowered():
    setup = setup_of(4, minimum_gb_s=37)
    judgement, _ = judged(setup, Store(slow={node(3): 0.3}))
    assert [each.subject for each in judgement.findings] == [node(3)]
    assert "which its slow clients explain" in notes(judgement)
    assert judged(setup, failing(Ending.OFFLINE, 3))[0].verdict is Verdict.INCOMPLETE


def test_cached_reads_are_never_the_storages_speed():
    store = Store(alter=lambda client: with_outcome(client, {names.CACHED: "it is on tmpfs"}))
    judgement, _ = judged(setup_of(4, minimum_gb_s=1000), store)
    assert found(judgement) == [("storage:shared", "untested", "unsupported", "fix_configuration")]
    assert "tmpfs" in judgement.findings[0].reason
    assert all(each.cached for each in result(judgement).totals)
    assert all(unit.median is None for unit in judgement.stages[0].groups[0].units)


def test_a_refused_direct_read_says_how_to_go_on():
    def refused_on(*nodes):
        refusal = {names.DIRECT_REFUSED: "EINVAL"}
        store = Store(alter=lambda each: with_outcome(each, refusal) if each.node in nodes else each)
        return judged(setup_of(3), store)[0]

    everywhere = refused_on(*map(node, range(3)))
    assert found(everywhere) == [("storage:shared", "untested", "unsupported", "fix_configuration")]
    assert 'modes = ["buffered", "mmap"]' in everywhere.findings[0].evidence[-1]
    assert [(each.subject, each.part) for each in refused_on(node(1)).findings] == [(node(1), "shared")]


def test_a_checkpoint_takes_as_long_as_its_slowest_node():
    judgement, trials = judged(setup_of(4, CHECKPOINT), Store(slow={node(1): 0.25}))
    (point,) = result(judgement).checkpoints
    assert (len(trials), point.repeats, point.ranks, point.volume_bytes) == (3, 3, 8, 8e9)
    assert (point.write_s, point.write_gb_s, point.read_gb_s) == pytest.approx((0.8, 10, 80))
    assert judgement.verdict is Verdict.PASS
    assert f"{node(1)} held up all 3 checkpoints to shared, at no more than 25%" in notes(judgement)


def test_checkpoints_are_held_to_the_minimum_unless_they_went_to_memory():
    setup = setup_of(4, CHECKPOINT, minimum_gb_s=30)
    assert found(judged(setup, Store(20))[0]) == [
        ("storage:shared", "warning", "below_floor", "check_storage")
    ]
    in_memory = {names.FILE_SYSTEM: "tmpfs", names.CACHED: "it is on tmpfs"}
    judgement, _ = judged(setup, Store(20, alter=lambda client: with_outcome(client, in_memory)))
    assert found(judgement) == [("storage:shared", "untested", "unsupported", "fix_configuration")]
    assert result(judgement).checkpoints[0].read_gb_s is None


@pytest.mark.parametrize(
    ("nodes", "minimum", "store", "expected"),
    [
        (64, 400, Store(slow={node(1): 0.3}), (node(1), "warning", "slow", "check_node")),
        (64, 400, Store(slow={node(1): 0.55}), (node(1), "warning", "slow", "check_node")),
        (4, 35, Store(slow={node(1): 0.3}), ("storage:shared", "untested", "no_data", "retest")),
        (8, 50, Store(40, {node(1): 0.1}), ("storage:shared", "warning", "below_floor", "check_storage")),
    ],
)
def test_a_missed_checkpoint_minimum_is_the_lagging_nodes_if_the_rest_meet_it(
    nodes, minimum, store, expected
):
    assert found(judged(setup_of(nodes, CHECKPOINT, minimum_gb_s=minimum), store)[0]) == [expected]


def test_a_retest_without_the_minimum_does_not_clear_a_node_that_still_lags():
    slow, fewer = Store(slow={node(1): 0.3}), setup_of(4, CHECKPOINT)
    (earlier,) = judged(setup_of(8, CHECKPOINT, minimum_gb_s=50), slow)[0].findings
    for store, resolution in ((slow, Resolution.UNTESTED), (Store(), Resolution.CLEARED)):
        evidence = evidence_of(fewer, run_stage(fewer, store))
        assert of_client(earlier, evidence, judge_run(evidence))[0] is resolution


def mounted(file_system, numbers):
    odd = {node(number) for number in numbers}
    return lambda each: with_outcome(each, {names.FILE_SYSTEM: file_system}) if each.node in odd else each


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize(
    ("nodes", "file_system", "numbers"),
    [(8, "ext4", range(5, 8)), (8, "xfs", range(6)), (40, "ext4", range(1, 37)), (8, "nfs4", [0])],
)
def test_nodes_without_the_mount_are_dropped(workload, nodes, file_system, numbers):
    judgement, trials = judged(setup_of(nodes, workload), Store(alter=mounted(file_system, numbers)))
    assert sorted(found(judgement)) == [(node(n), "untested", "setup", "fix_configuration") for n in numbers]
    figures = result(judgement)
    most = max(point.nodes for point in (*figures.totals, *figures.checkpoints, *figures.feeding))
    assert most == nodes - len(numbers)
    assert len(trials) < 16


def test_a_shared_target_that_is_local_everywhere_is_said_to_be():
    def noted(setup):
        judgement, _ = judged(setup, Store(alter=mounted("ext4", range(4))))
        assert judgement.verdict is Verdict.PASS
        return "is on a local file system (ext4)" in notes(judgement)

    assert [noted(each) for each in (setup_of(4), setup_of(1), setup_of(4, targets=[NVME]))] == [1, 0, 0]


def test_the_facts_say_what_the_sweep_left_out():
    def late(client):
        if client.node == node(2) and client.outcome.figures.pop(f"{SWEPT[0]}/{names.GB_S}", None):
            client.outcome.figures[names.UNSWEPT_SETTINGS] = 1.0
        return client

    facts = "\n".join(result(judged(setup_of(4), Store(alter=late))[0]).facts)
    assert "on 4 nodes leaves out 1 setting (cold direct random 128 KiB, 8 threads)" in facts
    assert f"lacks up to 1 setting on {node(2)}, which had no time" in facts
    assert "sweep on 1 node" not in facts


MEANINGS = [
    (Ending.HUNG, "faulty", "hang", "check_storage"),
    (Problem.FULL, "untested", "disk", "free_space"),
    (Problem.NOT_ALLOWED, "untested", "setup", "fix_configuration"),
    (Problem.MISSING, "untested", "setup", "fix_configuration"),
    (Problem.DENIED, "untested", "setup", "fix_configuration"),
    (Problem.UNREACHABLE, "untested", "unreachable", "check_network"),
    (Problem.IO_ERROR, "faulty", "disk", "check_storage"),
    (Problem.CORRUPT, "faulty", "corrupt", "check_storage"),
    (Ending.FINISHED, "untested", "no_data", "retest"),
]


@pytest.mark.parametrize("workload", [READ, CHECKPOINT])
@pytest.mark.parametrize(("failure", "state", "kind", "action"), MEANINGS)
def test_a_failure_is_reported_once_at_its_own_level(workload, failure, state, kind, action):
    setup = setup_of(8, workload, (SHARED, OTHER))
    judgement, trials = judged(setup, failing(failure, target="shared"))
    assert found(judgement) == [("storage:shared", state, kind, action)]
    assert sum(each.target == "shared" for each in trials) <= 4
    assert [each for each in trials if each.target == "other"] == trials_at_first(
        replace(setup, targets=[OTHER])
    )

    judgement, trials = judged(setup, failing(failure, 0, target="shared"))
    assert found(judgement) == [(node(0), state, kind, action)]
    assert judgement.findings[0].part == "shared"
    assert max(point.nodes for point in result(judgement).totals or result(judgement).checkpoints) == 7
    assert len(trials[-1].nodes) == 8


def test_a_first_rack_without_the_mount_does_not_condemn_the_target():
    judgement, trials = judged(setup_of(128), failing(Problem.MISSING, *range(32)))
    assert [each.subject for each in judgement.findings] == [node(number) for number in range(32)]
    assert result(judgement).totals[-1].nodes == 96
    assert len(trials) <= 5 + len(result(judgement).totals)


def test_a_target_that_fails_on_most_nodes_is_the_one_to_blame():
    judgement, _ = judged(setup_of(16), failing(Problem.IO_ERROR, *range(2, 14)))
    assert found(judgement) == [("storage:shared", "faulty", "disk", "check_storage")]


def test_a_target_that_dies_while_one_node_reads_is_not_taken_for_that_node():
    store = Store(10, fails=lambda trial, name: Ending.HUNG if trial.confirms else None)
    judgement, _ = judged(setup_of(8), store)
    assert found(judgement) == [("storage:shared", "faulty", "hang", "check_storage")]
    assert len(result(judgement).totals) == 4


def test_shared_space_that_runs_out_on_a_few_nodes_is_the_targets():
    judgement, _ = judged(setup_of(8, CHECKPOINT), failing(Problem.FULL, 6, 7))
    assert found(judgement) == [("storage:shared", "untested", "disk", "free_space")]


def test_a_local_targets_fault_is_its_nodes_but_a_wrong_location_is_one_finding():
    setup = setup_of(4, targets=(NVME,))
    assert [each.subject for each in judged(setup, failing(Problem.IO_ERROR))[0].findings] == [
        *setup.ranks_by_node
    ]
    assert [each.subject for each in judged(setup, failing(Problem.MISSING))[0].findings] == ["storage:nvme"]


def test_real_training_does_not_blame_storage_for_what_a_card_may_have_done():
    setup = setup_of(4, TRAIN, (SHARED, OTHER))
    assert found(judged(setup, failing(Ending.HUNG, 1))[0]) == [(node(1), "faulty", "hang", "check_node")]
    (finding,) = judged(setup, failing(Ending.DEVICE_ERROR, 1))[0].findings
    assert (finding.subject, finding.kind, finding.uuid) == ("n0001/gpu0", "device_error", "GPU-n0001-0")
    everywhere, _ = judged(setup, failing(Ending.HUNG, target="shared"))
    assert found(everywhere) == [("storage:shared", "faulty", "hang", "check_storage")]


def test_one_exception_on_every_node_is_the_softwares():
    store = replace(failing(Ending.CRASHED), alter=lambda client: with_outcome(client, {RAISED: "KeyError"}))
    assert found(judged(setup_of(4), store)[0]) == [
        ("storage:shared", "untested", "setup", "fix_configuration")
    ]


def test_targets_are_still_measured_when_their_reference_fails():
    setup = setup_of(4, TRAIN, (SHARED, OTHER), reference=NVME)
    judgement, _ = judged(setup, failing(Problem.NOT_ALLOWED, target="nvme"))
    assert found(judgement) == [("storage:nvme", "untested", "setup", "fix_configuration")]
    assert [(each.knee.against, each.knee.at_least_gpus) for each in judgement.stages[0].storage] == [
        ("", 8)
    ] * 2


@pytest.mark.parametrize(("ending", "kind"), [(Ending.OFFLINE, "offline"), (Ending.STOPPED, "stopped")])
def test_a_node_that_is_offline_or_stopped_is_not_asked_again(ending, kind):
    setup = setup_of(4, targets=(SHARED, OTHER))
    tried = run_stage(setup, first_times(1, ending, 1))
    evidence = evidence_of(setup, tried)
    judgement = judge_run(evidence)
    assert [each[:3] for each in found(judgement)] == [(node(1), "untested", kind)]
    assert sum(node(1) in each.trial.nodes for each in tried) == 1
    assert [each.totals[-1].nodes for each in judgement.stages[0].storage] == [3, 3]
    assert outstanding(evidence, measured_by_stage(evidence, judgement)) == {"io": {node(1)}}


def test_a_node_is_owed_until_it_has_taken_every_target():
    setup = setup_of(4, targets=(SHARED, OTHER))
    evidence = evidence_of(setup, run_stage(setup, failing(Problem.DENIED, 2, target="other")))
    assert outstanding(evidence, measured_by_stage(evidence, judge_run(evidence))) == {"io": {node(2)}}


def test_an_interrupted_node_gets_three_tries():
    judgement, _ = judged(setup_of(4), first_times(2, Ending.INTERRUPTED, 1))
    assert judgement.verdict is Verdict.PASS
    assert f"{node(1)} lost 2 trials of shared" in notes(judgement)
    judgement, _ = judged(setup_of(4), first_times(3, Ending.INTERRUPTED, 1))
    assert found(judgement) == [(node(1), "untested", "interrupted", "retest")]


def test_nodes_that_never_start_together_give_no_total():
    judgement, trials = judged(setup_of(4), Store(together=lambda trial: len(trial.nodes) < 4))
    assert found(judgement) == [("storage:shared", "untested", "no_data", "retest")]
    assert [len(each.nodes) for each in trials] == [1, 2, 4, 4, 4]
    assert [each.nodes for each in result(judgement).totals] == [1, 2]


def test_a_stopped_run_is_cut_short_and_one_in_progress_does_not_pass():
    setup = setup_of(4)
    tried = run_stage(setup, failing(Ending.STOPPED, 1), at_most=2)
    assert found(judge_run(evidence_of(setup, tried, stopped=True))) == [
        ("fleet", "untested", "stopped", "retest")
    ]
    (stage,) = judge_run(evidence_of(setup, tried[:1], in_progress=True)).stages
    assert (stage.verdict, list(stage.next_trials)) == (Verdict.INCOMPLETE, trials_at_first(setup)[1:])


def test_a_node_lost_in_every_trial_ends_the_stage():
    store = Store(fails=lambda trial, name: Ending.OFFLINE if name == trial.nodes[-1] else None)
    judgement, trials = judged(setup_of(64, CHECKPOINT), store)
    assert len(trials) == MAX_SPOILT_TRIALS
    assert found(judgement)[-1] == ("storage:shared", "untested", "no_data", "retest")


def test_a_judge_that_always_wants_more_is_cut_off(monkeypatch):
    def insatiable(setup, target, tried, stage, rule):
        return storage.judge_checkpoints(setup, target, [], stage, rule)

    monkeypatch.setitem(storage._JUDGES, CHECKPOINT, insatiable)
    judgement, trials = judged(setup_of(1, CHECKPOINT), Store())
    assert (judgement.verdict, len(trials)) == (Verdict.INCOMPLETE, storage.SPARE_TRIALS + 2 * 3)


def garbled(client, chance):
    """In one way."""
    outcome, junk = client.outcome, chance.choice([0.0, -1.0, math.nan, math.inf, 1e300, 1e-300])
    with np.errstate(over="ignore"):
        values = np.where(np.arange(len(client.values)) < chance.randrange(13), junk, client.values)
        values = values.astype(np.float32)
    return chance.choice(
        [
            replace(client, values=values),
            replace(client, seconds=values),
            replace(client, seconds=client.seconds[1:]),
            replace(client, outcome=replace(outcome, details={}, figures={})),
            with_outcome(client, figures=dict.fromkeys(outcome.figures, junk)),
            with_outcome(client, figures={"a/b/gb_s": 1.0, "direct/random/0/0/cold/gb_s": 1.0}),
            with_outcome(
                client, {names.HEADLINE: chance.choice(["", "a/b/c/d/e", "mmap/random/4096/1/cold"])}
            ),
            with_outcome(client, {names.PROBLEM: "unheard of", names.CACHED: "\x1b[2J"}),
        ]
    )


@settings(max_examples=100)
@given(
    st.sampled_from(WORKLOADS),
    st.integers(1, 12),
    st.sampled_from([(SHARED,), (NVME,), (SHARED, OTHER)]),
    st.sampled_from([0.0, 0.02, 0.2, 0.9]),
    st.sampled_from([0.0, 0.05, 0.6]),
    st.integers(0, 2**32),
)
def test_whatever_fails_the_stage_ends_and_passes_only_if_all_was_measured(
    workload, nodes, targets, failure_rate, garbling_rate, seed
):
    chance = random.Random(seed)
    failures = chance.sample([*Problem, *Ending], chance.choice([1, 4]))
    store = Store(
        chance.choice([15, 1e6]),
        {node(chance.randrange(2 * nodes)): 0.4},
        0.3,
        lambda trial, name: chance.choice(failures) if chance.random() < failure_rate else None,
        lambda client: garbled(client, chance) if chance.random() < garbling_rate else client,
        lambda trial: chance.random() > failure_rate / 2,
        seed,
    )
    reference = NVME if workload == TRAIN and NVME not in targets and chance.random() < 0.5 else None
    setup = setup_of(nodes, workload, targets, reference=reference, minimum_gb_s=chance.choice([None, 30]))
    tried = run_stage(setup, store, at_most=120)
    judgement = judge_run(evidence_of(setup, tried))
    assert not judgement.stages[0].next_trials
    assert all(each.trial.nodes and len(set(each.trial.nodes)) == len(each.trial.nodes) for each in tried)
    assert "reset" not in [each.action for each in judgement.findings if each.kind != "device_error"]
    assert "=nan" not in repr(judgement.stages[0].storage)
    if judgement.verdict is not Verdict.PASS:
        assert judgement.findings
        return
    sound = [each for each in tried if each.together and all(len(c.values) for c in each.clients)]
    for target in targets:
        assert any(each.trial.target == target.name and len(each.trial.nodes) == nodes for each in sound)
    endings = {client.outcome.ending for each in tried for client in each.clients}
    assert endings <= {Ending.FINISHED, Ending.INTERRUPTED, Ending.PEER_FAILED, Ending.BUSY}
