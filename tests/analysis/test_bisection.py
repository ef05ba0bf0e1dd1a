import math

from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.inventory import Device, DeviceKind
from seatrial_analysis.models.bisection import bisection_of
from seatrial_analysis.models.evidence import Job, Rank
from seatrial_analysis.outcomes import PULSE_AGE_S, Ending, Outcome
from seatrial_analysis.results import TaskState

CARD = Device("GPU-0", DeviceKind.GPU, "H100", "gpu0")


def bisect(size, fails, least_nodes=1):
    """The culprits, and how many rounds it took."""
    nodes, jobs = [f"n{n:03}" for n in range(size)], []
    sets, rounds = [nodes, nodes], -1
    while sets:
        for each in sets:
            assert len(each) >= least_nodes
            ending, state = Ending.FINISHED, TaskState.SUCCEEDED
            if len(jobs) < 2 or fails({int(node[1:]) for node in each}):
                ending, state = Ending.HUNG, TaskState.FAILED
            ranks = [Rank(node, CARD, Outcome(0, ending, figures={PULSE_AGE_S: 0})) for node in each]
            jobs.append(Job(len(jobs) + 1, state, len(each), ranks=ranks))
        bisection, rounds = bisection_of(jobs), rounds + 1
        sets = bisection.next_sets(nodes, range(least_nodes, size + 1))
        assert rounds < 30
    return {int(node[1:]) for node in bisection.culprits}, rounds


@given(st.integers(3, 130), st.data())
def test_one_bad_node_is_found_in_about_log_n_rounds(size, data):
    bad = data.draw(st.integers(0, size - 1))

    culprits, rounds = bisect(size, lambda nodes: bad in nodes)

    assert culprits == {bad}
    assert rounds <= math.log2(size) + 3


@given(st.sets(st.integers(0, 31), min_size=2, max_size=3))
def test_several_are_found_together(bad):
    assert bisect(32, bad.intersection)[0] == bad


def test_a_model_that_needs_several_nodes_is_filled_up_with_good_ones():
    assert bisect(16, lambda nodes: 11 in nodes, least_nodes=4)[0] == {11}


def test_nobody_is_blamed_for_a_job_that_is_broken_or_only_fails_at_scale_or_across_a_switch():
    assert bisect(64, lambda _: True) == (set(), 2)
    assert bisect(64, lambda nodes: len(nodes) > 20)[0] == set()
    assert bisect(64, lambda nodes: min(nodes) < 16 <= max(nodes))[0] == set()
    assert bisect(2, lambda nodes: 0 in nodes)[0] == set()


@given(st.integers(6, 40), st.data())
def test_a_path_that_fails_between_two_groups_condemns_no_node(size, data):
    first = data.draw(st.integers(0, size - 2))
    group = set(range(first, first + data.draw(st.integers(2, min(size - 2, size - first)))))

    assert bisect(size, lambda nodes: nodes & group and nodes - group)[0] == set()
    assert bisect(8, lambda nodes: min(nodes) < 5 <= max(nodes))[0] == set()
