import pytest

from seatrial_analysis.results import StageProgress, StageState
from seatrial_tui.link_lines import grid_lines
from seatrial_tui.stage_lines import progress_lines
from tests.formats.runs import copies, linked, pairs
from tests.rig import plan_text
from tests.tui.driving import drive, start_fleet

PLAN = plan_text("matmul", "collectives", "links", iterations=6, iteration_seconds=0.5)
FAULTS = ("slow:sim0001/gpu0", "nvlink:sim0002/gpu3", "link:sim0000=0.5", "link:leaf03")


@pytest.mark.parametrize("size", [(80, 15), (160, 36), (40, 3)])
@pytest.mark.parametrize("nodes", [8, 12, 16, 2048])
def test_a_matrix_of_any_size_fits_and_its_slow_pairs_show_without_colour(nodes, size):
    *lines, _legend = (each.plain for each in grid_lines(pairs(nodes), *size))
    assert len(lines) < size[1]
    assert max(map(len, lines)) <= size[0]
    assert "!" in "".join(lines)


def test_a_nodes_matrix_has_its_figures():
    lines = [each.plain.split() for each in grid_lines(copies("n", "gpu3"), 80, 15)]
    assert lines[1] == ["gpu0", "·", "370", "370", "!185", "370", "370", "370", "370"]
    assert lines[4].count("!185") == 7


@pytest.mark.parametrize("current", [0, 20, 39])
def test_of_more_stages_than_fit_the_one_under_way_shows(current):
    states = [StageState.COMPLETED] * current + [StageState.RUNNING] + [StageState.PENDING] * (39 - current)
    lines = progress_lines([StageProgress(f"s{n}-", "w", state) for n, state in enumerate(states)], {}, 80, 7)
    assert len(lines) == 7
    assert any(f"s{current}-" in each.plain for each in lines)


def test_from_a_finding_to_its_cause_its_matrix_and_its_switch(rig, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    client = start_fleet(rig, 32, FAULTS, PLAN, options=("--gpus", 4, "--nodes-per-switch", 4))
    series = client.series(1, "links", "sim0000")
    assert max(series.values + series.retest) < 0.6 * series.medians[0]

    async def script(top):
        await top.sees("findings: 4  unexplained 1", "sim0001/gpu0 (unexplained)", "switch:leaf03")
        await top.press("end", "enter")
        await top.sees("fleet > finding", "switch:leaf03", "Action: ")
        await top.press("2")
        await top.sees("abnormal")
        await top.press("enter")
        await top.sees("unexplained 1", "switch:leaf03", "q quit")
        await top.press("m")
        await top.sees("Between nodes", "suspects: 7 of 32", "! slow #2 sim0000")
        await top.press("enter")
        await top.sees("rail 3: ")
        await top.press("escape", "z")
        await top.sees("the worst of 4 by 4", no=["suspects: "])
        await top.press("right")
        await top.sees("Between switches", "switch:leaf03")
        await top.press("escape", "down", "enter")
        await top.sees("Cause: unexplained  Action: ")
        await top.press("enter", "down", "c")
        await top.sees("Copies inside sim0002", "→ gpu3")
        await top.press("escape", "down", "o", "r")
        await top.sees("runs > 1 > results", "copies between devices", "all_reduce")
        await top.press("escape")
        top.app.screen._take(linked())
        await top.sees("Retest of run 6: 1 remains, 1 cleared", "X remains  n0001/gpu0", "n0001/gpu0 (heat)")

    drive(rig, script)
