import json
import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings

from seatrial_analysis.models.results import Interval
from seatrial_analysis.results import GroupResult, UnitResult
from seatrial_analysis.storage.results import RatioPoint, StorageResult
from seatrial_analysis.storage.wording import answers
from seatrial_formats.reports import csv_report, html_report, json_report
from seatrial_formats.reports.storage_charts import plots
from seatrial_formats.reports.text import visible
from tests.formats.runs import run_of
from tests.formats.storage_runs import CACHED_GB_S, checkpoints, read_point, reads, stage_of, stored, training
from tests.formats.test_reports import hostile, junit, markdown, page, problems, rows
from tests.strategies import instances_of


def showing(result):
    return run_of(stage_of("s", "GB/s", result))


def records(detail, name):
    return [row for row in rows(detail) if row["record"] == name]


@pytest.mark.parametrize("read", [page, markdown])
def test_a_reader_gets_each_targets_method_and_answers_before_its_tables(read):
    text = read(stored(simulated=True)).text
    assert "No results" not in text
    in_order = [
        *("scratch at /mnt/scratch, 3 storage nodes (simulated; engine: fio)", "reach 7.5 GB/s on 4 nodes"),
        *("scratch is Lustre.", "as nodes are added", "mmap random 128 KiB", "not the storage's speed"),
        *("77.77", "Reads from scratch", "IOPS", "1,812", "8.7", "21.3"),
        *("32 GiB from 32 ranks", "emulated accelerators, 100 ms a step", "It feeds 21 GPUs."),
        *("cache is needed, first at 4 nodes", "63.3% (62.3% to 64.3%) of its rate from nvme"),
        *("97.5% (96.5% to 98.5%)", "not needed (unsure)", "yes, the knee", "34.7%"),
    ]
    for part in in_order:
        text = text[text.index(part) :]


@pytest.mark.parametrize(
    ("needed", "certain", "said"),
    [
        (True, True, "A local cache is needed"),
        (True, False, "A local cache may be needed"),
        (False, False, "No local cache seems needed, up to 2 nodes"),
        (False, True, "No local cache is needed, up to 2 nodes"),
    ],
)
def test_the_answer_on_a_cache_is_as_sure_as_its_intervals(needed, certain, said):
    ratio = RatioPoint("mmap", 2, 16, Interval(0.97), needed, certain)
    assert answers(StorageResult("t", "/t", ratios=(ratio,)))[0].startswith(said)


@pytest.mark.parametrize("read", [page, markdown])
def test_each_targets_answers_stand_above_the_findings(read):
    top = read(stored()).text.partition("Findings")[0]
    for part in (
        "nvme at",
        "scratch at",
        "Cold reads reach",
        "A checkpoint of",
        "It feeds 21",
        "cache is needed",
    ):
        top = top[top.index(part) :]


def test_a_doubted_ratio_is_no_advice_in_a_chart_or_a_spreadsheet():
    ratio = RatioPoint("mmap", 1, 8, Interval(0.917, 0.0, 3.235), True, False, "the rates are too noisy")
    result = StorageResult("t", "/t", ratios=(ratio,))
    (row,) = records(showing(result), "ratio")
    assert (row["doubt"], row["cache_needed"]) == (ratio.doubt, "")
    assert not plots(result, "GPU")[0].curves["mmap"][0].short


def test_training_that_memory_fed_clears_no_storage():
    result = training(feeds=33)
    result = replace(result, feeding=tuple(replace(point, cached=True) for point in result.feeding))
    assert "the storage may do worse" in answers(result)[-1]
    assert {row["gb_s"] for row in records(showing(result), "feeding")} == {""}


def test_a_cached_total_is_no_answer_and_is_never_drawn():
    result = replace(reads(), totals=tuple(read_point(n, CACHED_GB_S, cached=True) for n in (1, 2)))
    assert "cold reads is unknown" in answers(result)[0]
    assert plots(result, "GPU") == []
    cold, _, _ = page(showing(result)).text.partition("Cached reads")
    assert str(CACHED_GB_S) not in cold


def test_a_checkpoint_read_from_memory_shows_no_time():
    unit = UnitResult("n0", 2.0, 3, figures={"write_s": 4.321, "read_s": 0.123})
    detail = run_of(stage_of("s", "GB/s", checkpoints(), groups=(GroupResult("t", "h", 1, units=(unit,)),)))
    text = page(detail).text
    assert ("4.5cachedcached" in text, "4.321" in text, "0.123" in text) == (True, True, False)


def test_the_knees_charts_put_each_point_on_its_side_of_the_band_and_the_mark_on_the_knee():
    for chart in plots(training(), "GPU")[:2]:
        dots = chart.curves["throughput"]
        bottom = chart.band[1][: -len(dots) - 1 : -1]
        assert [dot.y > edge.y for dot, edge in zip(dots, bottom, strict=True)] == [False] * 7 + [True] * 3
        assert [dot.short for dot in dots] == [False] * 7 + [True] * 3
        assert chart.knee == ("knee: 21", dots[6].x)
        assert (dots[6].x, "21") in chart.x_ticks
    assert "utilisation" in chart.curves
    assert plots(training(feeds=33), "GPU")[0].knee is None


def test_the_ratios_chart_has_intervals_by_mode_about_the_line():
    chart = plots(training(), "GPU")[2]
    line_y = chart.guide[1][0].y
    assert (chart.guide[0], list(chart.curves)) == ("97%", ["buffered", "mmap"])
    assert [dot.y > line_y for dot in chart.curves["buffered"]] == [False, False, True]
    low_y, high_y = chart.curves["mmap"][0].whisker
    assert high_y < line_y < low_y


def test_an_unknown_figure_is_a_word_and_no_mark():
    result = training()
    points = (replace(result.knee.points[0], throughput=math.nan, utilization=None), *result.knee.points[1:])
    text = html_report.render(showing(replace(result, knee=replace(result.knee, points=points))), "1.0")
    assert "<td>unknown</td>" in text
    assert not re.search(r"\bnan\b", text)


def test_csv_adds_columns_at_its_end_and_keeps_cached_rates_apart():
    assert csv_report.COLUMNS.index("busbw_gb_s") + 1 == csv_report.COLUMNS.index("location")
    assert len(set(csv_report.COLUMNS)) == len(csv_report.COLUMNS)
    table = rows(stored())
    assert {row["nodes"] + row["target"] for row in table} == {""}
    assert {row["cached_gb_s"] for row in table} == {"", str(CACHED_GB_S)}
    assert str(CACHED_GB_S) not in {row["gb_s"] for row in table}
    first = {row["record"]: row for row in reversed(table)}
    assert (first["knee"]["subject"], first["knee"]["max_gpus"]) == ("storage:scratch", "21")
    assert (first["knee_point"]["measured"], first["knee_point"]["expected"]) == ("2487.5", "2500")
    assert (first["ratio"]["reference"], first["ratio"]["ratio_low"]) == ("nvme", "0.985")
    assert (first["read_total"]["node_count"], first["read_total"]["engine"]) == ("1", "fio")
    assert (first["checkpoint"]["gb_s"], first["checkpoint"]["cached"]) == ("", "true")
    assert (first["feeding"]["samples_per_s"], first["feeding"]["emulated_step_s"]) == ("19900.0", "0.1")


def test_csv_has_each_nodes_figures_in_columns():
    row = records(stored(), "client")[0]
    assert [row[name] for name in ("subject", "gb_s", "iops", "latency_p99_s")] == [
        "n0",
        "1.9",
        "1812.0",
        "0.0213",
    ]


def test_junit_has_a_case_for_each_target_and_fails_a_node_only_where_it_was_slow():
    assert problems(stored()) == {("train", "storage:scratch"): "failure", ("read", "n1 #2"): "failure"}
    case = junit(stored()).find("testsuite[@name='train']/testcase")
    assert "emulated accelerators" in case.find("system-out").text


def test_a_target_with_no_results_is_no_pass():
    detail = showing(StorageResult("t", "/t"))
    assert problems(detail) == {("s", "storage:t"): "error"}
    assert "No results" in page(detail).text


def test_json_carries_the_knee():
    document = json.loads(json_report.render(stored(), "1.0"))
    assert document["stages"][2]["storage"][0]["knee"]["max_gpus"] == 21


def test_the_page_of_a_large_fleet_says_which_nodes_it_leaves_out():
    assert "88 more nodes" in html_report.render(stored(nodes=600), "1.0")


@settings(max_examples=10)
@given(hostile)
def test_a_targets_name_and_location_stay_text(text):
    detail, tame = stored(text, f"z{text}", text), stored("a", "za", "a")
    assert page(detail).tags == page(tame).tags
    assert f"{visible(text)} at /mnt/{visible(text)}" in page(detail).text
    assert markdown(detail).tags == markdown(tame).tags
    assert junit(detail).find(".//testcase").get("name") == f"storage:z{visible(text)}"
    assert not any(re.match(r"\s*[-=+@]", cell) for row in rows(detail) for cell in row.values())


@settings(max_examples=40)
@given(instances_of(StorageResult))
def test_any_result_renders_with_its_marks_inside_its_charts(result):
    detail = showing(result)
    assert "Storage " in page(detail).text
    assert "Storage " in markdown(detail).text
    assert len(records(detail, "storage")) == 1
    for chart in plots(result, "GPU"):
        assert all(0 <= dot.x <= 100 and 0 <= dot.y <= 100 for dots in chart.curves.values() for dot in dots)
