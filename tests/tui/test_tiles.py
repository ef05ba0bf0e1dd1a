import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.live import NodeView
from seatrial_tui.tiles import Metric, lay_out

OK, FAULTY = 5, 0


def fleet(nodes, devices):
    return [
        NodeView(f"n{n:04}", healths=bytes([OK] * devices), temperature_c=bytes([40] * devices))
        for n in range(nodes)
    ]


@given(st.integers(1, 2048), st.integers(1, 16), st.integers(20, 250), st.integers(1, 60))
def test_every_device_is_in_one_tile_and_every_tile_is_in_view(nodes, devices, width, height):
    layout = lay_out(fleet(nodes, devices), width, height)

    tiles = [tile for row in layout.rows for tile in row]
    assert sum((t.stop - t.first) * (devices if t.device is None else 1) for t in tiles) == nodes * devices
    assert len({(tile.first, tile.device) for tile in tiles}) == len(tiles)
    assert len(layout.rows) <= height and all(tile.column + layout.tile_width <= width for tile in tiles)


@pytest.mark.parametrize(("metric", "worst"), [(Metric.HEALTH, FAULTY), (Metric.TEMPERATURE, 93)])
def test_one_bad_card_in_16384_shows_on_a_small_terminal(metric, worst):
    nodes = fleet(2048, 8)
    nodes[1337] = NodeView("n1337", healths=bytes([OK] * 7 + [FAULTY]), temperature_c=bytes([255] * 7 + [93]))

    (tile,) = (
        tile for row in lay_out(nodes, 78, 11).rows for tile in row if tile.value(nodes, metric) == worst
    )
    assert tile.worst_member(nodes, metric) == (nodes[1337], 7)
