import math

from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.inventory import DeviceKind
from seatrial_analysis.results import Purpose, RunState, TaskState
from seatrial_collector.plans import parse_plan
from seatrial_collector.scheduling import BARRIER_PATIENCE_S, Abandon, Go, Place, Presence, Start, step
from seatrial_collector.state import Assignment, PeerGroup, Run, Stage, Task, Worker

PLAN = parse_plan('[[stages]]\nworkload = "matmul"', "test")
LEASE_S = 60
ONLINE = Presence(True, 0)


def decide(runs, quiet_s=0, **presences):
    return step(runs, lambda node: presences.get(node, ONLINE), {run.id: quiet_s for run in runs}, LEASE_S)


def queued(number, nodes):
    return Run(number, PLAN, "", sorted(nodes), None, 0)


def running(state=TaskState.RUNNING, **step_seconds):
    """A task for each node. A step time of None means not yet warm."""
    run = queued(1, step_seconds)
    run.state, run.started_at = RunState.RUNNING, 0
    group = PeerGroup("H100", DeviceKind.GPU, "MatMul", {"iteration_seconds": 1.0}, None, "")
    run.stages = [Stage([group], wave=1)]
    for number, (node, seconds) in enumerate(step_seconds.items(), 1):
        assignment = Assignment(number, node, [Worker(0, node, 0)], step_seconds=seconds and {0: seconds})
        run.tasks.append(Task(number, 0, 1, Purpose.MEASURE, [assignment], state))
    return run


@given(st.lists(st.sets(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=8), st.randoms())
def test_no_node_is_in_two_runs_and_none_overtakes_or_starves(node_sets, random):
    runs = [queued(number, nodes) for number, nodes in enumerate(node_sets)]
    while runs:
        for decision in decide(runs):
            if isinstance(decision, Start):
                decision.run.state, decision.run.started_at = RunState.RUNNING, 0
        for index, run in enumerate(runs):
            overlaps_an_older = any(set(run.node_names) & set(older.node_names) for older in runs[:index])
            assert (run.state is RunState.QUEUED) == overlaps_an_older
        runs.remove(random.choice([run for run in runs if run.state is RunState.RUNNING]))


def test_a_run_waits_for_a_node_that_is_reconnecting_but_not_for_an_absent_one():
    run = queued(1, "ab")

    assert decide([run], b=Presence(False, 1)) == []
    assert decide([run], b=Presence(False, math.inf)) == [Start(run)]


def test_a_stages_tasks_are_placed_together():
    run = running(TaskState.PENDING, a=None, b=None)

    assert decide([run]) == [Place(run, task) for task in run.tasks]


def test_measuring_starts_once_all_are_warm_with_one_count_for_all_peers():
    assert decide([running(a=0.01, b=None)]) == []
    run = running(a=0.01, b=0.01, c=0.5)
    assert decide([run]) == [Go(run, run.tasks, {0: 100})]


def test_a_node_that_never_warms_does_not_hold_the_others_for_ever():
    run = running(a=0.01, b=None)

    assert decide([run], BARRIER_PATIENCE_S + 1) == [Go(run, run.tasks[:1], {0: 100})]


@given(st.floats(0, 10 * LEASE_S))
def test_work_is_given_up_only_after_its_lease_has_surely_lapsed(silent_s):
    decisions = decide([running(a=None)], a=Presence(False, silent_s))

    given_up = any(isinstance(decision, Abandon) for decision in decisions)
    assert silent_s > LEASE_S if given_up else silent_s < 2 * LEASE_S
