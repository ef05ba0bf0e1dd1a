"""`seatrial profile`, its pages, and comparisons of two profiles."""

import json
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial_analysis.errors import InputError
from seatrial_analysis.findings import Verdict
from seatrial_analysis.profile.amounts import amount, mark
from seatrial_analysis.profile.comparison import compare_profiles
from seatrial_analysis.profile.report import Basis, Better, Chart, Column, Figure, Profile, Section, Table
from seatrial_cli.profile_options import gpu_named, moment_at
from seatrial_formats.baselines import read_baseline, render_profile
from seatrial_formats.reports import profile_report
from tests.formats.test_reports import Page
from tests.rig import model_plan, named

SECTIONS = "bottlenecks sensitivity sizing topology jobs compute memory communication storage efficiency"
JOBS = "gpus,duration,submit\n" + "".join(f"{2 ** (n % 4)},{600 + n},{60 * n}\n" for n in range(40))


def operations(path, *compute_s):
    """Ranks that compute for so long, and then all-reduce."""
    rows = ["rank,step,optype,start_ts,duration"]
    for step in range(12):
        begin_s = step * (max(compute_s) + 0.1)
        for rank, seconds in enumerate(compute_s):
            rows.append(f"{rank},{step},forward-compute,{begin_s},{seconds}")
            rows.append(
                f"{rank},{step},grads-all-reduce,{begin_s + seconds},{max(compute_s) - seconds + 0.1}"
            )
    path.write_text("\n".join(rows) + "\n")
    return path


def figures(document, section):
    (found,) = (each for each in document["sections"] if each["key"] == section)
    return {each["key"]: each["value"] for each in found["figures"]}


def test_traces_and_jobs_give_one_report_that_answers_what_was_asked(rig):
    (rig.folder / "jobs.csv").write_text(JOBS)
    trace = operations(rig.folder / "ops.csv", 1, 1, 1, 1)
    asked = ("--samples-per-step", 110, "--target-throughput", 400, "--target-wait", "1m", "--rails", 4)

    result = rig.json("profile", trace, "--jobs", "jobs.csv", *asked, "-o", "p.html", "-o", "p.json")

    assert (result["verdict"], [each["key"] for each in result["sections"]]) == ("pass", SECTIONS.split())
    assert figures(result, "bottlenecks")["step_s"] == pytest.approx(1.1, rel=0.01)
    assert figures(result, "jobs")["jobs"] == 40
    assert figures(result, "sizing")["queue_gpus"] >= 8
    for section in result["sections"]:
        assert section["figures"] or section["tables"] or section["to_collect"]
        marked = section["figures"] + section["tables"]
        assert all(each["assumptions"] for each in marked if each["basis"] == "modelled")
    assert json.loads((rig.folder / "p.json").read_text()) == result
    assert "The first bottleneck is compute" in Page((rig.folder / "p.html").read_text()).text


def test_a_later_profile_with_a_straggler_is_a_regression(rig):
    rig.seatrial("profile", operations(rig.folder / "a.csv", 1, 1, 1, 1), "-o", "a.json")
    later = rig.json("profile", operations(rig.folder / "b.csv", 1, 1, 1.5, 1), "-o", "b.json")

    assert named(later) == {"rank2": ("warning", "straggler")}
    worse = rig.json("compare", "a.json", "b.json")
    assert named(worse) == {"rank2": ("warning", "straggler"), "fleet": ("warning", "regression")}
    assert worse["findings"][0]["measured"] == pytest.approx(1.6, rel=0.01)
    better = rig.seatrial("compare", "b.json", "a.json")
    assert (better.returncode, "improvement" in better.stdout) == (0, True)
    assert "not with a run" in rig.refused("compare", "a.json")


def test_a_simulated_run_is_profiled_and_marked(rig):
    plan = rig.plan(model_plan("resnet-50", gpus=[8, 16], iteration_seconds=1.0))
    rig.seatrial("simulate", "--nodes", 2, "--plan", plan)

    result = rig.json("profile", "--run", "last", "-o", "p.html")

    assert result["simulated"]
    assert figures(result, "efficiency")
    assert "simulated" in Page((rig.folder / "p.html").read_text()).text


def test_a_question_without_the_input_for_it_is_incomplete(rig):
    result = rig.json("profile", operations(rig.folder / "a.csv", 1, 1), "--target-wait", "1h")

    assert named(result) == {"fleet": ("untested", "no_data")}


def test_wrong_usage_gets_one_line_and_costs_no_file(rig):
    trace = operations(rig.folder / "a.csv", 1, 1)
    (rig.folder / "rank0.json").write_text('{"traceEvents": []}')
    for arguments, words in (
        ((), "give traces, --jobs"),
        ((trace, "--nodes", "a"), "add --since"),
        ((trace, "--gpus", 512), "give --target-gpus"),
        ((trace, "--target-throughput", "nan"), "a positive number"),
        ((trace, "-o", "p.pdf"), "use .html or .json"),
        ((trace, "-o", "rank0.json"), "is no profile"),
    ):
        assert words in rig.refused("profile", *arguments)
    assert (rig.folder / "rank0.json").read_text() == '{"traceEvents": []}'


def test_times_and_cards_are_read_as_people_write_them():
    assert moment_at("7d", "--since") == pytest.approx(time.time() - 7 * 86_400, abs=60)
    assert moment_at("2026-03-01T00:00Z", "--since") == moment_at("2026-03-01 01:00+01:00", "--since")
    assert gpu_named("h100 sxm") == gpu_named("NVIDIA H100 80GB HBM3") == "NVIDIA H100 80GB HBM3"
    assert gpu_named("H200") == "NVIDIA H200"
    with pytest.raises(InputError, match="several cards"):
        gpu_named("A100")
    with pytest.raises(InputError, match="how long ago"):
        moment_at("7", "--since")


def test_values_and_assumptions_are_written_briefly():
    written = [amount(*each) for each in ((0.25, "share"), (0.0021, "s"), (3e12, "FLOP/s"), (None, "B"))]
    assert written == ["25.0%", "2.1 ms", "3 TFLOP/s", "unknown"]
    assert mark("modelled", "abce", "abcde") == "modelled [1-3, 5]"


def profile_of(*own, tables=()):
    return Profile(Verdict.PASS, "", (), (Section("s", "S", (), tuple(own), tuple(tables)),))


STEP = Figure("step_s", "Step", 1.0, "s", Basis.MEASURED, "trace", (), Better.LOWER)


@pytest.mark.parametrize(
    ("before", "value", "direction"),
    [
        (STEP, 1.04, "same"),
        (STEP, 1.06, "regression"),
        (STEP, 0.9, "improvement"),
        (replace(STEP, noise=0.05), 1.2, "same"),
        (replace(STEP, key="stall_s", value=0.001), 0.01, "same"),
        (replace(STEP, key="waiting", unit="share", value=0.001), 0.01, "same"),
        (replace(STEP, key="guess_s", basis=Basis.MODELLED), 2.0, "changed"),
    ],
)
def test_only_a_measured_figure_beyond_its_noise_is_a_regression(before, value, direction):
    comparison = compare_profiles(profile_of(STEP, before), profile_of(STEP, replace(before, value=value)))
    assert comparison.figures[-1].direction == direction
    assert comparison.verdict == ("abnormal" if direction == "regression" else "pass")


def test_profiles_with_nothing_in_common_do_not_pass():
    assert compare_profiles(profile_of(STEP), profile_of(replace(STEP, source="run"))).verdict == "incomplete"
    assert (
        compare_profiles(profile_of(STEP), replace(profile_of(STEP), simulated=True)).verdict == "incomplete"
    )


NAME = "<script>alert(1)</script>"
CELLS = st.none() | st.integers(-5, 10**12) | st.floats(-1e20, 1e20).filter(lambda x: not 0 < abs(x) < 1e-20)


@given(st.sampled_from(Chart), st.lists(st.tuples(CELLS | st.just(NAME), CELLS, CELLS), max_size=6))
def test_any_table_is_drawn_and_saved_and_its_text_stays_text(tmp_path_factory, chart, rows):
    columns = (Column("x", NAME), Column("intensity", "a", "s", True), Column("flop_s", "b", "s", True))
    peaks = (replace(STEP, key="peak_flop_s", value=1e15), replace(STEP, key="peak_b_s", value=3e12))
    profile = profile_of(
        *peaks, tables=[Table("t", NAME, columns, tuple(rows), Basis.MEASURED, (NAME,), chart)]
    )

    page = Page(profile_report.render(profile, "1.0"))
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(render_profile(profile, "1.0"))

    assert NAME in page.text
    assert "script" not in {tag for tag, _ in page.tags}
    assert read_baseline(str(path)) == profile


def test_a_table_of_operations_takes_a_decimal_mark_and_a_job_history_is_sent_to_its_option(rig):
    rows = [f'0,{step},forward,{2 * step},"1,250"' for step in range(6)]
    (rig.folder / "steps.csv").write_text("\n".join(["rank,step,optype,start_ts,duration", *rows]))
    (rig.folder / "jobs.csv").write_text(JOBS)

    assert "--decimal" in rig.refused("profile", "steps.csv")
    assert rig.json("profile", "steps.csv", "--decimal", "comma")["sections"]
    assert "--jobs" in rig.refused("profile", "jobs.csv")
