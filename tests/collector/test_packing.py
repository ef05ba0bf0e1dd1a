import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_collector.packing import Want, pack
from seatrial_collector.waves.models import device_counts

NODES = [f"n{index:02}" for index in range(12)]
LLM = [8, 16, 32, 64, 128, 256, 512]


def started(wants, slow=(), nodes=NODES):
    return dict(pack(wants, nodes, slow, one_at_a_time=False))


@pytest.mark.parametrize(
    ("asked", "size", "counts"),
    [
        (LLM, 100, [8, 16, 32, 64]),
        (LLM, 8, [8]),
        (LLM, 7, [1, 2, 4]),
        (LLM, 2, [1, 2]),
        (None, 40, [8, 16, 32]),
        ([3, 2, 3], 4, [2, 3]),
        ([64], 32, []),
    ],
)
def test_counts(asked, size, counts):
    assert device_counts(asked, size) == counts


def test_a_later_job_goes_ahead_only_on_nodes_that_the_first_in_line_can_spare():
    assert set(started([Want(8), Want(8), Want(4), Want(1)])) == {0, 2}
    assert set(started([Want(2, NODES[:2]), Want(12), Want(1)])) == set()


def test_only_a_job_too_large_for_the_others_gets_a_slow_node():
    assert started([Want(11), Want(1)], slow={"n00"}) == {0: NODES[1:]}
    assert started([Want(12)], slow={"n00"}) == {0: NODES}


@given(st.lists(st.integers(1, 12), min_size=1, max_size=12), st.sets(st.sampled_from(NODES)), st.randoms())
def test_nodes_are_never_shared_and_no_job_waits_for_later_ones(sizes, slow, random):
    wants = [Want(size) for size in sizes]
    while wants:
        for index, nodes in started(wants, slow).items():
            assert len(nodes) == wants[index].node_count
            wants[index] = Want(len(nodes), nodes)
        held = [node for want in wants for node in want.held]
        assert len(held) == len(set(held))
        assert wants[0].held, "all before it have ended, so it must run"
        wants.remove(random.choice([want for want in wants if want.held]))
