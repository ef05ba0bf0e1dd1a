import csv
import io
import json
import math
import re
from dataclasses import fields, replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from seatrial_analysis.findings import Action, Finding, Kind, State, Verdict
from seatrial_analysis.models.results import Interval, ScalePoint
from seatrial_analysis.outcomes import Scope
from seatrial_analysis.results import (
    GroupResult,
    RunDetail,
    RunState,
    StageProgress,
    StageResult,
    StageState,
    UnitResult,
)
from seatrial_formats.reports import csv_report, html_report, json_report, junit_report, markdown_report
from seatrial_formats.reports.axes import axis_over
from seatrial_formats.reports.model_charts import bar_charts, score_chart
from seatrial_formats.reports.model_tables import figure_rows, settings_of
from seatrial_formats.reports.text import visible
from seatrial_formats.reports.unit_chart import MAX_ROWS, unit_chart
from tests.formats.runs import fleet, model, model_stage, point, run_of, saying
from tests.strategies import instances_of

PIECES = [
    *("<b>", "</pre>", "</title>", "<script>", "]]>", "<!--", "&amp;", '" x="', "{{ 7 }}", "|", "\\", "\n"),
    *("\r", "\t", " ", "[a](b)", "![a](b)", "<http://a.b>", "```", "`", "**", "_", "~~", "#", "1. ", "---"),
    *("> ", "=", "+", "-", "@", ",", "\x00", "\x1b[2J", "\u202e", "\uffff", "\ud800", "a", "é"),
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), min_size=1, max_size=6).map("".join)
hostile = hostile.filter(str.strip)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, data):
        self.text += data


def page(detail):
    return Page(html_report.render(detail, "1.0"))


def markdown(detail):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    return Page(parser.render(markdown_report.render(detail, "1.0")))


def rows(detail):
    return list(csv.DictReader(io.StringIO(csv_report.render(detail, "1.0"), newline="")))


def junit(detail):
    return ElementTree.fromstring(junit_report.render(detail, "1.0").encode())


def problems(detail):
    return {
        (case.get("classname"), case.get("name")): child.tag
        for case in junit(detail).iter("testcase")
        for child in case
        if child.tag != "system-out"
    }


def finding(subject, state, stage=None):
    return Finding(subject, state, Kind.CRASH, "why", Action.RETEST, stage)


def stage_of(*units, scope=Scope.DEVICE, verdict=Verdict.ABNORMAL):
    return StageResult("s", scope, "TFLOPS", verdict, (GroupResult("t", "h", len(units), units=units),))


@given(hostile)
def test_text_adds_nothing_to_the_page_but_text(text):
    result = page(saying(text))
    assert result.tags == page(saying("a")).tags
    assert visible(text) in result.text


@given(hostile)
@example("1. a")
@example("---")
@example("a\\|b")
def test_text_adds_nothing_to_markdown_but_text(text):
    result = markdown(saying(text))
    assert result.tags == markdown(saying("a")).tags
    assert " ".join(visible(text).split()) in result.text


def test_markdown_makes_no_link_or_mention_of_bare_text():
    text = markdown_report.render(saying("http://a.b www.a.b @all #1"), "1.0")
    assert r"http\://a.b www\.a.b \@all \#1" in text


@given(hostile)
def test_text_leaves_junit_well_formed(text):
    root = junit(saying(text))
    assert [each.tag for each in root.iter()] == [each.tag for each in junit(saying("a")).iter()]
    assert root.find(".//testcase").get("name") == visible(text)


@given(hostile)
@example(" =1")
@example("\uff1d1")
@example("-1")
def test_text_is_never_a_formula(text):
    table = rows(saying(text))
    assert len(table) == len(rows(saying("a")))
    assert table[1]["subject"] in (visible(text), f"'{visible(text)}")
    for cell in (cell for row in table for name, cell in row.items() if name != "score_low"):
        assert not re.match(r"[\t\r]|\s*[-=+@\uff1d]", cell)


@settings(max_examples=25)
@given(instances_of(RunDetail))
def test_any_run_renders_and_only_a_pass_is_green(detail):
    verdict = detail.judgement.verdict
    assert verdict.capitalize() in page(detail).text
    assert verdict.upper() in markdown(detail).text
    assert rows(detail)[0]["state"] == verdict
    assert json.loads(json_report.render(detail, "1.0"))["verdict"] == verdict
    assert problems(detail) or verdict is Verdict.PASS


@pytest.mark.parametrize(
    ("changes", "mark", "column", "cell"),
    [
        ({"simulated": True}, "simulated", "simulated", "true"),
        ({"gpus": 0, "cpu_devices": 2}, "CPU devices", "device_kind", "cpu"),
        ({"state": RunState.RUNNING}, "not ended", "run_state", "running"),
    ],
)
def test_every_format_marks_what_is_not_a_finished_gpu_run(changes, mark, column, cell):
    detail = fleet(4, **changes)
    for renderer in (html_report, markdown_report, junit_report):
        assert f"Seatrial run 7 ({mark})" in renderer.render(detail, "1.0")
        assert mark not in renderer.render(fleet(4), "1.0")
    assert all(mark in suite.get("name") for suite in junit(detail))
    assert {row[column] for row in rows(detail)} == {cell}
    assert changes.items() <= json_report.document(detail)["run"].items()


def test_cpu_devices_are_never_called_gpus():
    text = page(run_of(model_stage(model()), gpus=0, cpu_devices=4)).text
    assert "64 CPU devices" in text
    assert "64 GPUs" not in text


def test_findings_come_first_with_all_that_a_vendor_needs():
    measured = f"{fleet(4).judgement.findings[0].measured:.4g} TFLOPS"
    for text in (page(fleet(4)).text, markdown(fleet(4)).text):
        findings = text[text.index("Findings") : text.index("Stage matmul")]
        for fact in (measured, "700 TFLOPS", "confirmed by", "1650000000001", "GPU-0", "0000:9b:00.0"):
            assert fact in findings


def test_the_page_fetches_nothing_and_runs_nothing():
    text = html_report.render(fleet(40), "1.0")
    assert not re.search(r'<script|<link|<img|src=|url\(|@import|href="[^#]', text)


def test_a_fleet_that_fails_everywhere_gives_a_small_page_that_says_what_it_leaves_out():
    text = html_report.render(fleet(16_384, slow=range(16_384)), "1.0")
    assert len(text.encode()) < 2_000_000
    assert "14,384 more findings" in text


@pytest.mark.parametrize("value", [None, Interval(math.nan)])
def test_unknown_is_never_zero(value):
    unknown = model(mfu=value)
    detail = run_of(model_stage(unknown))
    assert {str(cell) for cell in figure_rows(unknown)["MFU"]} == {"unknown"}
    assert bar_charts(unknown)[1].marks == []
    assert {row["mfu"] for row in rows(detail)} == {""}
    assert "MFU: unknown" in junit_report.render(detail, "1.0")


def test_one_unknown_bar_is_a_word_and_bars_start_at_zero():
    points = (point(64, 10, mfu=Interval(0.2)), point(128, 18, mfu=None), point(256, 35, mfu=Interval(0.4)))
    marks = bar_charts(replace(model(), points=points))[1].marks
    assert [(mark.text, mark.y) for mark in marks] == [("20.0", 50), ("unknown", None), ("40.0", 0)]


def test_scores_lie_under_the_ideal_within_their_intervals():
    marks = score_chart(model()).marks
    assert [mark.text for mark in marks] == ["0.00", "0.85", "1.81", "2.79", "3.78"]
    assert all(mark.whisker[0] > mark.y > mark.whisker[1] > mark.ideal_y for mark in marks[1:])


def test_settings_are_split_into_shared_and_differing():
    shared, differing = settings_of(model())
    assert shared == {"precision": "bf16"}
    assert list(map(str, differing["global_batch"])) == ["128", "256", "512", "1024", "2048"]


def test_a_small_group_labels_all_and_a_large_one_its_worst():
    small = unit_chart(fleet(2).judgement.stages[0].groups[0])
    assert (small.field, [row.state for row in small.rows]) == (None, ["ok", "warning"])
    assert small.floor_percent < small.rows[1].x_percent < small.band_percent[0] < small.rows[0].x_percent

    group = fleet(500, slow=range(20)).judgement.stages[0].groups[0]
    slowest = sorted(group.units, key=lambda unit: unit.median)[:MAX_ROWS]
    large = unit_chart(group)
    assert [row.subject for row in large.rows] == [unit.subject for unit in slowest]
    assert large.unlabelled == 20 - MAX_ROWS


def test_an_excused_unit_below_the_range_is_labelled_too():
    group = fleet(40, slow=()).judgement.stages[0].groups[0]
    chart = unit_chart(replace(group, units=(*group.units, UnitResult("excused", 600.0, 30))))
    assert [(row.subject, row.state) for row in chart.rows] == [("excused", "ok")]


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=4))
def test_an_axis_holds_its_values_and_its_labels_differ(values):
    axis = axis_over(values)
    labels = [label for _, label in axis.ticks()]
    assert all(0 <= axis.percent(value) <= 100 for value in values)
    assert 2 <= len(set(labels)) == len(labels) <= 6


def test_csv_keeps_negative_numbers_and_every_figure_of_a_point():
    row = rows(run_of(model_stage(model(score=Interval(-0.5)))))[-1]
    assert (row["score"], row["score_low"], row["samples_per_s"]) == ("-0.5", "", "137")
    assert {field.name for field in fields(ScalePoint)} - set(row) == {"throughput"}


def test_junit_fails_the_accused_and_never_passes_the_untested():
    states = {"a": None, "b": State.WARNING, "c": State.FAULTY, "d": State.UNTESTED}
    units = [UnitResult(name, 1.0, 1, state) for name, state in states.items()]
    findings = [
        finding("b", State.WARNING, "s"),
        finding("x", State.UNTESTED, "s"),
        finding("y", State.FAULTY),
    ]
    detail = run_of(stage_of(*units, UnitResult("e", None, 0)), findings=findings, verdict=Verdict.ABNORMAL)
    assert problems(detail) == {
        **{("s", name): "failure" for name in "bc"},
        **{("s", name): "error" for name in "dex"},
        ("run", "y"): "failure",
    }
    assert [junit(detail).get(total) for total in ("tests", "failures", "errors")] == ["7", "3", "3"]


def test_junit_gives_a_cards_finding_to_its_node_or_its_point():
    nodes = stage_of(UnitResult("n", 1.0, 1, State.FAULTY), scope=Scope.NODE)
    held_up = replace(model(), points=(point(64, 10), point(128, 18, straggler="n/gpu1")))
    findings = [finding("n/gpu0", State.FAULTY, "s"), finding("n/gpu1", State.WARNING, "models")]
    assert problems(run_of(nodes, model_stage(held_up), findings=findings)) == {
        ("s", "n"): "failure",
        ("models", "llama-7b (bf16) on 128 GPUs"): "failure",
    }


def test_junit_shows_what_is_incomplete_without_a_finding():
    waiting = (StageProgress("later", "bert", StageState.PENDING),)
    stage = stage_of(UnitResult("a", 1.0, 1), verdict=Verdict.INCOMPLETE)
    assert problems(run_of(stage, verdict=Verdict.INCOMPLETE, stages=waiting)) == {
        ("s", "stage"): "error",
        ("later", "stage"): "error",
    }
    assert problems(fleet(4, slow=())) == {}


@pytest.mark.parametrize("report", [html_report, markdown_report])
def test_a_stage_that_did_not_apply_does_not_read_as_a_test_passed(report):
    needless = StageResult("inside-node", Scope.NODE, "GB/s", Verdict.PASS)

    assert "pass (nothing measured)" in re.sub(r"<.*?>|\*", "", report.render(run_of(needless), "1"))
    assert "nothing measured" not in report.render(fleet(4, slow=()), "1")
