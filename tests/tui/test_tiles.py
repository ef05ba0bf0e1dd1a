import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.live import NodeView
from seatrial_tui.tiles import Metric, lay_out, values_of
from seatrial_tui.widgets.heatmap import HeatMap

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

    tiles = [tile for row in lay_out(nodes, 78, 11).rows for tile in row]
    values = values_of(tiles, nodes, metric)
    assert values.count(worst) == 1
    assert tiles[values.index(worst)].worst_member(nodes, metric) == (nodes[1337], 7)


def test_tiles_of_one_style_share_a_segment_but_no_gap_is_reversed():
    nodes = fleet(2048, 8)
    nodes[7] = NodeView("n0007", healths=bytes([OK] * 7 + [FAULTY]))
    heat_map = HeatMap()
    heat_map.tiles, heat_map._nodes_shown = lay_out(nodes, 24, 128), nodes

    drawn = [(each.text, bool(each.style.reverse)) for each in heat_map._segments(0)]
    assert drawn == [("n0000 ", False), ("▪" * 7, False), ("X", True), (" ", False), ("▪" * 8, False)]
