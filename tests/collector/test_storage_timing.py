from collections import deque
from types import SimpleNamespace

import pytest

from seatrial_collector.evidence.storage import began_together
from seatrial_collector.intake import _by_our_clock


@pytest.mark.parametrize(
    ("nodes", "skew_s", "measured_s", "together"),
    [(2, 0.9, 1, True), (2, 1.1, 15, False), (2, 2.9, 60, True), (2, 3.1, 60, False), (2048, 3, 15, True)],
)
def test_nodes_are_together_within_a_share_of_the_trial(nodes, skew_s, measured_s, together):
    assert began_together([0.0] * (nodes - 1) + [skew_s], measured_s) is together


def test_a_simulated_fleet_may_take_its_turns():
    began_at = [0.0] * 2047 + [8.0]
    assert began_together(began_at, 2, simulated=True) and not began_together(began_at, 2)


def test_neither_a_wrong_clock_nor_a_delayed_report_makes_a_node_late():
    node = SimpleNamespace(last_seen_at=1007.0)
    connection = SimpleNamespace(node=node, clock_offsets_s=deque([300.0, 299.5, 293.0]))

    assert _by_our_clock(1300.0, connection) == 1000
