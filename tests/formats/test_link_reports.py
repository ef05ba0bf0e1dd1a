import json
from dataclasses import replace
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.findings import State
from seatrial_analysis.links.grid import badness, grid_of, link_state, short_rate, suspects
from seatrial_analysis.links.results import Link, LinkMatrix
from seatrial_formats.reports import csv_report, html_report, json_report
from seatrial_formats.reports.link_charts import sweep_chart
from tests.formats.runs import copies, linked, pairs
from tests.formats.test_reports import markdown, page, problems, rows


def with_links(*matrices):
    detail = linked()
    stage = detail.judgement.stages[1]
    stage = replace(stage, groups=(replace(stage.groups[0], links=matrices),))
    return replace(detail, judgement=replace(detail.judgement, stages=(stage,)))


@given(st.integers(2, 200), st.integers(1, 40), st.data())
def test_a_grid_fits_and_hides_no_slow_pair(size, most_rows, data):
    ends, end = tuple(map(str, range(size))), st.integers(0, size - 1)
    states = data.draw(
        st.dictionaries(st.frozensets(end, min_size=2, max_size=2), st.sampled_from([None, *State]))
    )
    links = tuple(Link(*map(str, pair), 1.0, state) for pair, state in states.items())
    grid = grid_of(LinkMatrix("", ends, links), most_rows)
    assert len(grid.labels) <= most_rows
    for link in links:
        row, column = (int(end) // grid.ends_per_row for end in (link.source, link.target))
        assert badness(grid.cells[row, column]) == badness(grid.cells[column, row]) <= badness(link)


def test_a_cell_has_its_pairs_last_test_and_the_table_the_slow_one_too():
    matrix = LinkMatrix(
        "t", ("a", "b"), (Link("b", "a", 9.0, round=3), Link("a", "b", 4.0, State.WARNING, round=1))
    )
    assert grid_of(matrix, 2).cells[0, 1].gb_s == 9
    assert "a ↔ b▲ slow41" in page(with_links(matrix)).text


def test_a_link_with_no_figure_is_never_ok():
    assert {link_state(Link("a", "b", rate)) for rate in (None, float("nan"))} == {State.UNTESTED}


def test_suspects_come_with_the_partners_that_tell_them_apart():
    assert suspects(pairs(2048)).ends == ("n0004", "n0005", "n2046", "n2047")


@given(st.floats(0, 9999))
def test_a_rate_fits_its_cell(rate):
    assert len(short_rate(rate)) <= 4
    assert float(short_rate(rate)) == pytest.approx(rate, rel=0.06, abs=0.0006)


@pytest.mark.parametrize("read", [page, markdown])
def test_a_reader_gets_the_retest_first_then_causes_facts_the_sweep_and_each_slow_link(read):
    text = read(linked(2048)).text
    in_order = [
        *("Retest of run 6: 1 remains, 1 cleared", "is as slow as before", "passed this time"),
        *("Slow results by cause: heat 1", "check cooling", "switch:r1"),
        *("Each sum was exact.", "1 GiB", "461.4"),
        *(
            "56 tests: 14 slow",
            "▲185",
            "1,026 tests in 2 rounds: 2 slow",
            "▲190",
            "n0005 ↔ n2046",
            "48 48 6",
        ),
    ]
    for part in in_order:
        text = text[text.index(part) :]


def test_sound_nodes_are_counted_and_not_drawn():
    text = page(with_links(copies(), copies("well"), copies("ill", "gpu1"))).text
    assert ("ill: " in text, "well: " in text, "1 node with no slow link" in text) == (True, False, True)


def test_links_that_are_slow_everywhere_give_a_small_page_that_says_what_it_leaves_out():
    ends = tuple(f"n{number}" for number in range(256))
    scan = LinkMatrix("t", ends, tuple(Link(a, b, 1.0, State.WARNING) for a, b in combinations(ends, 2)))
    text = html_report.render(with_links(scan, *(copies(end, "gpu1") for end in ends)), "1.0")
    assert len(text.encode()) < 300_000
    assert "32,440 more pairs" in text
    assert "233 more link tables" in text


def test_the_sweeps_sizes_are_on_a_log_axis_and_its_rates_start_at_zero():
    chart = sweep_chart(linked().judgement.stages[0].groups[0].sweep)
    assert [x for x, _ in chart.curves["all_gather"]] == [0, 20, 40, 60, 80, 100]
    assert chart.curves["all_gather"][-1][1] == pytest.approx(100 * (1 - 360 / 470), abs=0.01)


def test_csv_keeps_its_released_columns_in_place_and_has_every_link():
    table = rows(linked())
    assert csv_report.COLUMNS.index("release") + 1 == csv_report.COLUMNS.index("cause")
    links = [row for row in table if row["record"] == "link"]
    slow = [(row["subject"], row["target"], row["round"]) for row in links if row["state"] != "ok"]
    assert (len(links), slow[0], slow[-1]) == (122, ("n0002/gpu0", "n0002/gpu3", ""), ("n0005", "n0014", "2"))
    assert json.loads(links[-1]["rails"])[-1] == 6
    first = {row["record"]: row for row in reversed(table)}
    assert (first["finding"]["cause"], first["follow_up"]["resolution"]) == ("heat", "cleared")
    assert (first["sweep"]["size_bytes"], first["fact"]["text"]) == ("1024", "Each sum was exact.")
    assert json.loads(first["unit"]["figures"]) == {"coverage": 0.93}


def test_json_and_junit_carry_the_retest_and_a_switch_is_a_case_of_its_own():
    document = json.loads(json_report.render(linked(), "1.0"))
    assert (document["retest_of"], document["causes"]) == (6, {"heat": 1})
    assert document["follow_ups"][0]["earlier"]["subject"] == "n0003/gpu1"
    assert set(problems(linked())) == {
        *(("retest of run 6", "n0001/gpu0"), ("run", "n0001/gpu0"), ("inside", "n0002")),
        *(("between", "n0005"), ("between", "switch:r1")),
    }
