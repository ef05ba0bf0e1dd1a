import csv
import gzip
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from seatrial_analysis.errors import InputError
from seatrial_analysis.stats.outliers import Rule
from seatrial_cli.choices import RuleChoice
from seatrial_cli.main import app

HEALTHY = "unit,value\na,100\nb,101\nc,99\nd,100\n"


def analyze(*arguments):
    result = CliRunner().invoke(
        app, ["analyze", "outliers", "--json", *map(str, arguments)], catch_exceptions=False
    )
    document = json.loads(result.stdout)
    assert result.exit_code == {"pass": 0, "abnormal": 1, "incomplete": 3}[document["verdict"]]
    return document


def named(document):
    return {finding["subject"]: (finding["state"], finding["kind"]) for finding in document["findings"]}


@pytest.fixture
def table(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture
def real_fleet(shared_data):
    def judge(name):
        path = shared_data / "fleets" / f"{name}-agg.csv"
        return analyze(path, "--unit", "uuid", "--value", "perf", "--lower-is-better")

    return judge


def test_longhorn_has_one_card_that_must_be_named(real_fleet):
    document = real_fleet("sgemm-longhorn")
    assert document["units"] == 392
    assert document["findings"][0]["subject"].startswith("GPU-87570fdd")
    assert all(finding["measured"] > 1.05 * finding["expected"] for finding in document["findings"])


def test_lonestar_has_two_nodes_at_half_speed(real_fleet):
    subjects = set(named(real_fleet("resnet-ls6")))
    required = {f"{node}-{card}" for node in ("c316-8", "c317-12") for card in range(3)}
    assert required <= subjects <= required | {"c316-2-0", "c316-3-0"}


def test_frontera_has_two_slow_nodes_under_bert_and_none_under_pagerank(real_fleet, shared_data):
    subjects = named(real_fleet("frontera-bert"))
    with (shared_data / "fleets" / "frontera-bert-agg.csv").open() as file:
        nodes = {(row["cabinet"], row["node"]) for row in csv.DictReader(file) if row["uuid"] in subjects}
    assert (len(subjects), len(nodes)) == (8, 2)
    clean = real_fleet("frontera-pagerank")
    assert (clean["verdict"], clean["units"]) == ("pass", 248)


def test_a_finding_gives_the_measurement_the_expectation_and_an_action(table):
    (finding,) = analyze(table(HEALTHY + "e,50\n"))["findings"]
    expected = {"subject": "e", "state": "warning", "kind": "slow", "action": "retest"}
    assert finding.items() >= (expected | {"measured": 50, "expected": 100}).items()
    assert finding["reason"] == "50.0% below the median of 4 peers"


def test_repeats_count_by_their_median_and_iterations_one_by_one(table):
    rows = "".join(f"{u},{i},{60 if u == 'a' and i < 4 else 100}\n" for u in "abcd" for i in range(20))
    path = table("unit,step,value\n" + rows)
    assert analyze(path)["verdict"] == "pass"
    assert named(analyze(path, "--iteration", "step")) == {"a": ("warning", "slow")}


def test_a_fast_unit_is_a_note_under_robust_and_a_warning_under_sigma(table):
    path = table("unit,value\nfast,150\n" + "".join(f"u{n},100\n" for n in range(30)))
    document = analyze(path)
    assert (document["verdict"], [note["subject"] for note in document["notes"]]) == ("pass", ["fast"])
    assert named(analyze(path, "--rule", "sigma")) == {"fast": ("warning", "fast")}


@pytest.mark.parametrize(
    ("cell", "flags"), [("", []), ("n/a", []), ("-1", []), ("1.7e308", []), ("0", ["--lower-is-better"])]
)
def test_a_unit_with_no_usable_value_is_untested(table, cell, flags):
    document = analyze(table(f"{HEALTHY}e,{cell}\na,{cell}\n"), *flags)
    assert (document["verdict"], document["units"]) == ("incomplete", 5)
    assert named(document) == {"e": ("untested", "no_data")}
    assert [note["text"] for note in document["notes"]] == ["no usable value in 1 of its 2 rows"]


def test_zero_throughput_is_slow_and_abnormal_outranks_incomplete(table):
    document = analyze(table(HEALTHY + "e,0\nf,\n"))
    assert document["verdict"] == "abnormal"
    assert named(document) == {"e": ("warning", "slow"), "f": ("untested", "no_data")}


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("unit,value\na,1\nb,100\n", []),
        ("unit,value\na,0\nb,0\nc,0\n", []),
        ("unit,iteration,value\na,,\nb,,\nc,,\n", []),
        ("unit,iteration,value\na,1,5\nb,2,5\nc,3,5\n", ["--rule", "sigma"]),
    ],
)
def test_where_nothing_can_be_compared_nothing_passes(table, text, flags):
    document = analyze(table(text), *flags)
    assert document["verdict"] == "incomplete"
    assert len(document["findings"]) == document["units"]


def test_files_make_one_fleet_and_merged_names_are_reported(table):
    document = analyze(table(HEALTHY), table("Value;Unit\n50,5;e\n100;A\n", "more.csv"))
    assert (document["units"], list(named(document))) == (5, ["e"])
    assert ["taken as one unit" in n["text"] or "the same units" in n["text"] for n in document["notes"]] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("texts", "flags", "message"),
    [
        (
            ["unit,iteration,value\na,1,5\na,1.0,6\n"],
            [],
            "line 3: 'a' has another value for iteration '1' .* line 2",
        ),
        (["unit,iteration,value\na,1,5\n", "unit,iteration,value\na,1,6\n"], [], r"1\.csv, line 2: .*0\.csv"),
        (["unit,iteration,value\na,1,5\na,,6\n"], [], "line 3: column 'iteration' is empty"),
        (["unit,value\na,1\n,2\n"], [], "line 3: column 'unit' is empty"),
        (["unit,iteration,value\na,1,5\n", HEALTHY], [], r"1\.csv: no column 'iteration'"),
        ([HEALTHY], ["--iteration", "step"], "no column 'step'"),
        ([HEALTHY], ["--unit", "value"], "two roles"),
        ([], ["-", "-"], "named twice"),
        (["unit,value (ms)\na,900\n", "unit,value\nb,0.9 s\n"], [], "is in 's', but in 'ms' in"),
        (["unit,value\na,1234\n", "unit;value\nb;1.234\n"], [], "1.csv: .*--decimal"),
    ],
)
def test_input_that_cannot_be_judged_is_refused(table, texts, flags, message):
    with pytest.raises(InputError, match=message):
        analyze(*(table(text, f"{n}.csv") for n, text in enumerate(texts)), *flags)


def test_the_flags_offer_every_choice():
    assert list(RuleChoice) == list(Rule)


@pytest.mark.parametrize(
    ("data", "status", "output"),
    [
        (gzip.compress((HEALTHY + "e,50\n").encode("utf-16")), 1, "WARNING  e  50.0% below"),
        (
            b"unit,value\na,1\nb,2\n",
            3,
            "Verdict: INCOMPLETE. Units: 2, warned: 0, untested: 2. Nothing was compared",
        ),
        (b"unit,value\na,x\n", 2, "seatrial: standard input, line 2: 'x' in column 'value' is not a number"),
    ],
    ids=["abnormal", "incomplete", "bad-input"],
)
def test_the_real_command_on_standard_input(data, status, output):
    command = [sys.executable, "-m", "seatrial_cli", "analyze", "outliers", "-"]
    result = subprocess.run(command, input=data, capture_output=True, check=False)
    assert result.returncode == status
    assert output in (result.stderr if status == 2 else result.stdout).decode()
    assert b"Traceback" not in result.stderr
